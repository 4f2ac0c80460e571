package api

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/service/files"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

func (a *api) fileRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/files":             uploadFile,
		"GET /v1/files":              read(listFiles),
		"GET /v1/files/{id}":         read(getFile),
		"DELETE /v1/files/{id}":      deleting(files.Delete, "file"),
		"GET /v1/files/{id}/content": a.downloadFile,
	}
}

func uploadFile(w http.ResponseWriter, r *request) error {
	upload := r.store.Upload(r.Context(), r.tenant)
	defer upload.Close()
	var file *wire.File
	var content store.Content
	fields, err := readForm(w, r, wire.MaxFileSize, "file", func(p part) (err error) {
		name := p.filename[strings.LastIndexAny(p.filename, `/\`)+1:]
		if err := wire.CheckFilename(name); err != nil {
			return wire.Invalid("file", "%v", err)
		} else if file != nil {
			return wire.Invalid("file", "appears twice; upload one file at a time")
		}
		body := bufio.NewReader(p)
		start, _ := body.Peek(512) // the next read meets the same error
		file = &wire.File{Filename: name, MediaType: wire.MediaTypeOf(p.mediaType, name, start), Downloadable: true}
		content, err = upload.Add(body, wire.MaxFileSize)
		return err
	}, "expires_in_seconds")
	if err != nil {
		return err
	}
	if file == nil {
		return wire.Invalid("file", "is required")
	}
	if strings.Trim(file.Filename, ".") == "" {
		file.Filename = "unnamed" + wire.ExtensionOf(file.MediaType)
	}
	key, hash, err := idempotency(r, wire.JSON([]any{file, content, fields}), nil)
	if err != nil {
		return err
	}
	file.CreatedAt = resource.Now()
	file.ID = ids.At("file", file.CreatedAt.Time)
	if text, given := fields["expires_in_seconds"]; given {
		seconds, err := strconv.Atoi(text)
		if err != nil || seconds < 3600 || seconds > 90*24*3600 {
			return wire.Invalid("expires_in_seconds", "must be a whole number from 3600 to 7776000, not %s", wire.Quote(text))
		}
		file.ExpiresAt = &wire.Time{Time: file.CreatedAt.Add(time.Duration(seconds) * time.Second)}
	}
	return publish(w, r, key, hash, func(tx *store.Tx) (*wire.File, error) { return file, tx.AddFile(file, upload, content) })
}

// showFile removes the scope, unless the request is for the beta form of the route.
func showFile(r *request, f *wire.File) {
	if r.URL.Query().Get("beta") == "" && r.Header.Get("Anthropic-Beta") == "" && !r.URL.Query().Has("scope_id") {
		f.Scope = nil
	}
}

func listFiles(r *request, q *query) (wire.Page[*wire.File], error) {
	const maxIDs = 100
	scope := q.text("scope_id")
	only := q.list("ids")
	if len(only) > maxIDs || len(only) > 0 && (q.values.Has("page") || q.values.Has("limit")) {
		q.reject("ids[]", "takes at most %d ids, and goes with neither page nor limit", maxIDs)
	}
	p := pager{q.page("file"+scope, true), q.number("limit", max(20, len(only)), 1000)}
	page, err := listFrom(q, p, func(f *wire.File) string { return f.ID }, func(within store.Range) ([]*wire.File, bool, error) {
		return r.view().Files(within, scope, only...)
	}, store.Range{})
	for _, f := range page.Data {
		showFile(r, f)
	}
	return page, err
}

func getFile(r *request, q *query) (*wire.File, error) {
	if err := q.done(); err != nil {
		return nil, err
	}
	f, _, err := files.Get(r.view(), r.id())
	if err == nil {
		showFile(r, f)
	}
	return f, err
}

func (a *api) downloadFile(w http.ResponseWriter, r *request) error {
	if err := parseQuery(r).done(); err != nil {
		return err
	}
	f, content, err := files.Downloadable(r.view(), r.id())
	if err != nil {
		return err
	}
	// Once the headers are out, an outage can only break the connection.
	data := bufio.NewReader(r.view().Open(content))
	if r.Method != http.MethodHead {
		if _, err := data.Peek(1); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
	offerDownload(w, "application/octet-stream", path.Base(f.Filename))
	w.Header().Set("Content-Length", strconv.FormatInt(content.Size, 10))
	if r.Method == http.MethodHead {
		return nil
	}
	if _, err := io.Copy(paced{w, r}, data); err != nil {
		a.abort(w, r, err)
	}
	return nil
}
