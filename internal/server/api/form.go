package api

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/service/files"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// maxField bounds the size of a form part that is not a file.
const maxField = 4 << 10

// A part is a field of a multipart form, to be read once.
type part struct {
	io.Reader
	field     string
	filename  string // with its folders
	mediaType string
}

// readForm streams a request's form of at most limit bytes. It passes each part named
// fileField to take, and returns the values of the fields listed in names.
func readForm(w http.ResponseWriter, r *request, limit int64, fileField string, take func(part) error, names ...string) (map[string]string, error) {
	if err := parseQuery(r).done(); err != nil {
		return nil, err
	}
	mediaType, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if mediaType != "multipart/form-data" || params["boundary"] == "" {
		return nil, refusal.Invalid("the body must be multipart/form-data with a part named %s, as curl -F %[1]s=@PATH sends", fileField)
	}
	const framing = 4 << 20
	if r.ContentLength > limit+framing {
		return nil, tooLarge(limit)
	}
	r.Body = http.MaxBytesReader(w, r.Body, limit+framing)
	fields := map[string]string{}
	for form := multipart.NewReader(paced{w, r}, params["boundary"]); ; {
		next, err := form.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a body that is cut short has it wrapped
			return fields, nil
		}
		if err != nil {
			return nil, formError(files.AsSourceError(err), limit)
		}
		_, disposition, _ := mime.ParseMediaType(next.Header.Get("Content-Disposition"))
		p := part{files.Source{Reader: next}, strings.TrimSuffix(disposition["name"], "[]"), formEscapes.Replace(disposition["filename"]), next.Header.Get("Content-Type")}
		switch {
		case p.field == fileField:
			err = take(p)
		case slices.Contains(names, p.field):
			var value []byte
			value, err = io.ReadAll(io.LimitReader(p, maxField+1))
			if len(value) > maxField || !plainText(string(value)) {
				err = wire.Invalid(p.field, "must be text of at most %d bytes", maxField)
			}
			fields[p.field] = string(value)
		default:
			err = refusal.Invalid("unknown part %s; known parts: %s", wire.Quote(p.field), strings.Join(append([]string{fileField}, names...), ", "))
		}
		if err != nil {
			return nil, formError(err, limit)
		}
	}
}

func formError(err error, limit int64) error {
	if _, over := errors.AsType[*http.MaxBytesError](err); over || errors.Is(err, store.ErrTooLarge) {
		return tooLarge(limit)
	}
	if _, broken := errors.AsType[files.SourceError](err); broken {
		return refusal.Invalid("the body could not be read: %v", err)
	}
	return err
}

func tooLarge(limit int64) error {
	return withStatus(http.StatusRequestEntityTooLarge, "the upload exceeds the limit of %s", checkpoint.Size(limit))
}

// formEscapes undoes the way in which browsers, and the SDKs for Python and TypeScript, write a quote in a name.
var formEscapes = strings.NewReplacer("%22", `"`)
