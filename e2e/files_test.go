//go:build linux

package e2e

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"
)

const awkward = "\ufeffcafé;\r\n名前;\x00\xff\r\n"

func TestAFilesBytesAndNameSurvive(t *testing.T) {
	t.Parallel()
	r := start(t)
	large := make([]byte, 3<<20+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	for name, content := range (texts{`résumé "v2"; 名前.csv`: awkward, "empty": "", "whole.bin": string(large[:1<<20]), "large.bin": string(large)}) {
		id := r.upload(name, content)
		has(t, r.get("/v1/files/"+id), obj{"filename": name, "size_bytes": len(content), "expires_at": nil})
		equal(t, "that the download is the upload", r.download(id) == content, true)
	}
	page, err := r.sdk.Files.Upload(t.Context(), anthropic.FileUploadParams{
		File: anthropic.File(strings.NewReader("<script>alert(1)</script>"), `C:\site\ünsafe.html`, "text/html"), ExpiresInSeconds: anthropic.Int(3600),
	})
	must(t, err)
	equal(t, "the file", list{page.Filename, page.MimeType, page.ExpiresAt.Sub(page.CreatedAt)}, list{"ünsafe.html", "text/html", time.Hour})
	res, err := r.raw(http.MethodGet, "/v1/files/"+page.ID+"/content", nil)
	must(t, err)
	defer res.Body.Close()
	contains(t, fmt.Sprint(res.Header), "application/octet-stream", "attachment; filename*=utf-8''%C3%BCnsafe.html", "sandbox", "nosniff")
	has(t, r.postForm("/v1/files", [3]string{"file", "", "%PDF-1.4"}), obj{"filename": "unnamed.pdf", "mime_type": "application/pdf"})

	all := r.all("/v1/files?limit=2").ids()
	equal(t, "the files", len(all), 6)
	equal(t, "some by id", r.all("/v1/files?ids[]="+all[4]+"&ids[]="+all[1]+"&ids[]=file_none").ids(), []string{all[1], all[4]})
	for _, id := range all {
		r.do("DELETE /v1/files/"+id, nil)
		r.refuses(404, "no file", "GET /v1/files/"+id+"/content", nil)
	}
	r.awaitNothingStored()
}

func TestABadOrBrokenUploadLeavesNothing(t *testing.T) {
	t.Parallel()
	r := start(t)
	file := [3]string{"file", "a.txt", "text"}
	r.refuses(400, "multipart/form-data", "POST /v1/files", obj{})
	r.refusesForm("file: is required", "/v1/files")
	r.refusesForm("appears twice", "/v1/files", file, file)
	r.refusesForm(`unknown part "purpose"`, "/v1/files", file, [3]string{"purpose", "", "x"})
	r.refusesForm("3600", "/v1/files", file, [3]string{"expires_in_seconds", "", "5"})
	r.refusesForm("500 characters", "/v1/files", [3]string{"file", strings.Repeat("n", 501), ""})
	whole, contentType := form(file)
	r.refuses(400, "could not be read", "POST /v1/files", whole[:len(whole)-len(boundary)-8], contentType)

	// begin sends the start of an upload of a stated length.
	begin := func(length, sent int) net.Conn {
		conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		fmt.Fprintf(conn, "POST /v1/files HTTP/1.1\r\nHost: here\r\nX-Api-Key: %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n", r.key, formType, length)
		_, err = io.Copy(conn, io.MultiReader(strings.NewReader(strings.Split(whole, "text\r\n")[0]), io.LimitReader(rand.NewChaCha8([32]byte{}), int64(sent))))
		must(t, err)
		return conn
	}
	refusal, err := http.ReadResponse(bufio.NewReader(begin(2<<30, 0)), nil)
	must(t, err)
	defer refusal.Body.Close()
	equal(t, "the status of too large a one", refusal.StatusCode, http.StatusRequestEntityTooLarge)
	for _, interrupt := range []func(net.Conn){func(c net.Conn) { c.Close() }, func(net.Conn) { r.restart(os.Kill) }} {
		conn := begin(100<<20, 4<<20)
		eventually(t, "its first chunks", func() bool { return r.storedRows("blobs") > 0 })
		interrupt(conn)
		r.awaitNothingStored()
	}

	once := option.WithHeader("Idempotency-Key", "once")
	equal(t, "a repeat", r.post("/v1/files", whole, contentType, once).Raw, r.post("/v1/files", whole, contentType, once).Raw)
	equal(t, "the files", len(r.all("/v1/files")), 1)
}

func TestResourcesAreChecked(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	id, store := r.upload("a.txt", "a"), r.memory("notes")
	s := r.having(mounted(id, "in/a.txt"), obj{"type": "file", "file_id": id}, store.as("read_only"))
	resources := s.path + "/resources"
	all := r.all(resources + "?limit=1")
	equal(t, "the paths", all.each("mount_path"), []string{"/mnt/session/uploads/in/a.txt", "/mnt/session/uploads/" + id, "/mnt/memory/notes"})
	for path, words := range (texts{
		"../out": "outside", "/workspace/../etc/x": "outside", "/etc/passwd": "/etc is the sandbox's own", "/mnt/session/outputs/x": "sandbox's own",
		"/workspace": "is a folder", "dir/": "is a folder", ".": "is a folder", "in": "overlaps", "/in/a.txt": "overlaps", "a\nb": "control", strings.Repeat("n", 256): "255",
	}) {
		r.refuses(400, words, "POST "+resources, mounted(id, path))
	}
	r.refuses(404, "no file", "POST "+resources, mounted("file_none", "b"))
	r.refuses(400, "only a file", "POST "+resources, store.as("read_only"))
	r.refuses(400, "only a repository", "POST "+resources+"/"+all.ids()[0], obj{"authorization_token": "a-token"})
	r.refuses(400, "stays", "DELETE "+resources+"/"+store.id, nil)
	own := "/v1/files/" + all[0].Get("file_id").Str
	has(t, r.get(own+"?beta=true"), obj{"scope.id": s.id, "filename": "a.txt"})
	r.refuses(400, "delete that resource", "DELETE "+own, nil)
	r.refuses(400, "file_not_downloadable", "GET "+own+"/content", nil)

	next := r.get(resources + "?limit=1").Get("next_page").Str
	r.do("DELETE "+resources+"/"+all.ids()[0], nil)
	equal(t, "the page after a deleted one", r.all(resources+"?page="+next).raw(), all[1:].raw())
	r.refuses(404, "no file", "GET "+own, nil)
}

func TestImagesAndDocumentsComeByIDAndURL(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	png, err := base64.StdEncoding.DecodeString(imageBlock(t, 8)["source"].(obj)["data"].(string))
	must(t, err)
	site.HandleFunc("/picture", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(png) })
	site.Handle("/moved", http.RedirectHandler("/picture", http.StatusFound))
	s := r.serve().session()
	by := func(kind, field, value string) obj {
		return obj{"type": kind, "source": obj{"type": strings.TrimSuffix(field, "_id"), field: value}}
	}
	with := func(blocks ...obj) obj { return obj{"type": "user.message", "content": blocks} }
	notes := r.upload("notes.csv", "a,b\r\nthe,figures")
	s.send(with(by("image", "file_id", r.upload("p.png", string(png))), by("image", "url", site.url("cdn", "/moved")), by("document", "file_id", notes)))
	has(t, s.untilIdle("end_turn").of("user.message").last(), obj{"content.1.source.url": site.url("cdn", "/moved"), "content.2.source.file_id": notes})
	first := gjson.GetBytes(r.lastRequest().Body, "messages.0.content.#.source")
	has(t, first, obj{"0.data": base64.StdEncoding.EncodeToString(png), "1.media_type": "image/png", "2.data": "a,b\r\nthe,figures"})

	// The prompt stays as it was, whatever becomes of the file.
	r.do("DELETE /v1/files/"+notes, nil)
	r.restart(os.Kill)
	s.reconnect()
	s.turn("again")
	equal(t, "the sources later", gjson.GetBytes(r.lastRequest().Body, "messages.0.content.#.source").Raw, first.Raw)

	send := "POST " + s.path + "/events"
	r.refuses(404, "no file", send, batch(with(by("document", "file_id", notes))))
	r.refuses(400, "HTTP 404", send, batch(with(by("image", "url", site.url("cdn", "/absent")))))
	r.refuses(400, "not an http", send, batch(with(by("image", "url", "file:///etc/passwd"))))
	r.refuses(400, "PDF or text", send, batch(with(by("document", "file_id", r.upload("a.bin", awkward)))))
	r.refuses(400, "content[0].source", send, batch(with(by("image", "file_id", r.upload("a.png", "no image")))))
	r.refuses(400, "allowed_hosts", "POST "+r.sessionWith(nil, limitedTo(), nil).path+"/events", batch(with(by("image", "url", site.url("cdn", "/picture")))))
	r.post(importPath+r.environment(), s.export())
}
