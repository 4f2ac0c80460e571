package api

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/format/filetree"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/wire"
)

const copyBuffer = 64 << 10

// sandboxPath returns the path parameter. Only the guest ever follows it.
func (q *query) sandboxPath() string {
	name := cmp.Or(q.text("path"), ".")
	if len(name) > filetree.MaxPath {
		q.reject("path", "is over the limit of %d bytes", filetree.MaxPath)
	}
	return name
}

// A pacedStream is closed if one read or write takes too long, as it does with a frozen guest.
type pacedStream struct{ net.Conn }

func (s pacedStream) Read(p []byte) (int, error)  { return s.do(s.Conn.Read, p) }
func (s pacedStream) Write(p []byte) (int, error) { return s.do(s.Conn.Write, p) }

func (s pacedStream) do(op func([]byte) (int, error), p []byte) (int, error) {
	timer := time.AfterFunc(transferLimit, func() { s.Close() })
	defer timer.Stop()
	return op(p)
}

// openFiles opens one of the guest's file services, and reads its first reply. The stream is
// closed when the request ends.
func (a *api) openFiles(r *request, service string, params guest.FileParams) (pacedStream, guest.FileReply, error) {
	conn, err := a.openGuestStream(r, service, params)
	if err != nil {
		return pacedStream{}, guest.FileReply{}, err
	}
	stream := pacedStream{conn}
	if service == guest.ListService {
		if err := r.hold.Grow(r.Context(), guest.MaxFileReply); err != nil {
			return stream, guest.FileReply{}, err
		}
	}
	reply, err := readFileReply(stream)
	return stream, reply, err
}

func readFileReply(stream io.Reader) (guest.FileReply, error) {
	reply, err := guest.ReadFileReply(stream)
	switch {
	case err != nil:
		return reply, refusal.Conflict("%v; try again", errSandboxGone)
	case reply.Missing:
		return reply, refusal.NotFound("%.500s", reply.Error)
	case reply.Error != "":
		return reply, refusal.Invalid("%.500s", reply.Error)
	}
	return reply, nil
}

func (a *api) listSandboxFolder(w http.ResponseWriter, r *request) error {
	q := parseQuery(r)
	params := guest.FileParams{Path: q.sandboxPath(), Limit: q.number("limit", guest.MaxListing, guest.MaxListing)}
	place := q.page("folder"+r.id(), false)
	after, err := base64.RawURLEncoding.DecodeString(place.ID)
	if err != nil || len(after) > filetree.MaxPath {
		q.reject("page", "is not a cursor of this list; pass the next_page of an earlier reply")
	}
	if err := q.done(); err != nil {
		return err
	}
	params.After = after
	_, reply, err := a.openFiles(r, guest.ListService, params)
	if err != nil {
		return err
	}
	page := wire.Page[wire.SandboxFile]{Data: []wire.SandboxFile{}}
	for _, entry := range reply.Entries[:min(len(reply.Entries), params.Limit)] {
		page.Data = append(page.Data, showSandboxFile(entry))
		place.ID = base64.RawURLEncoding.EncodeToString(entry.Name)
	}
	if reply.More && len(page.Data) > 0 {
		page.NextPage = place.token()
	}
	writeJSON(w, http.StatusOK, wire.JSON(page))
	return nil
}

var sandboxFileTypes = map[fs.FileMode]string{0: "file", fs.ModeDir: "directory", fs.ModeSymlink: "symlink"}

func showSandboxFile(entry guest.FileEntry) wire.SandboxFile {
	const endOfYear9999 = 253402300799 // JSON's times go no further
	return wire.SandboxFile{
		Type:       cmp.Or(sandboxFileTypes[entry.Mode.Type()], "other"),
		Name:       strings.ToValidUTF8(string(entry.Name), "\uFFFD"),
		SizeBytes:  max(entry.Size, 0),
		Mode:       fmt.Sprintf("%04o", entry.Mode.Perm()),
		ModifiedAt: wire.Time{Time: time.Unix(min(max(entry.Modified, 0), endOfYear9999), 0)},
		Target:     strings.ToValidUTF8(string(entry.Target), "\uFFFD"),
	}
}

func (a *api) downloadSandboxFile(w http.ResponseWriter, r *request) error {
	q := parseQuery(r)
	name := q.sandboxPath()
	if err := q.done(); err != nil {
		return err
	}
	stream, reply, err := a.openFiles(r, guest.ReadService, guest.FileParams{Path: name})
	if err != nil {
		return err
	}
	if reply.Size < 0 || reply.Size > filetree.MaxBytes {
		return refusal.Invalid("the file is over the limit of %d GiB; split it in the sandbox", filetree.MaxBytes>>30)
	}
	offerSandboxDownload(w, "application/octet-stream", path.Base(name))
	w.Header().Set("Content-Length", strconv.FormatInt(reply.Size, 10))
	if r.Method == http.MethodHead {
		return nil
	}
	if _, err := io.CopyN(paced{w, r}, stream, reply.Size); err != nil {
		breakOff(w)
	}
	return nil
}

func (a *api) copyFromSandbox(w http.ResponseWriter, r *request) error {
	q := parseQuery(r)
	name := q.sandboxPath()
	if err := q.done(); err != nil {
		return err
	}
	stream, _, err := a.openFiles(r, guest.PackService, guest.FileParams{Path: name})
	if err != nil {
		return err
	}
	offerSandboxDownload(w, "application/x-tar", "files.tar")
	if r.Method == http.MethodHead {
		return nil
	}
	if err := relayArchive(paced{w, r}, stream); err != nil {
		breakOff(w)
	}
	return nil
}

// relayArchive passes on even an archive that fails, because its last comment says why.
func relayArchive(w io.Writer, r io.Reader) error {
	buffered := bufio.NewWriterSize(w, copyBuffer)
	err := filetree.Relay(buffered, bufio.NewReaderSize(r, copyBuffer))
	return cmp.Or(err, buffered.Flush())
}

func offerSandboxDownload(w http.ResponseWriter, mediaType, filename string) {
	offerDownload(w, mediaType, filename)
	w.Header().Set("Cache-Control", "no-store") // the file may change at any moment
}

// breakOff is [api.abort] for a failure that is the sandbox's or the client's, and so is not logged.
func breakOff(w http.ResponseWriter) {
	_ = http.NewResponseController(w).Flush() // the client may have left
	panic(http.ErrAbortHandler)
}

func (a *api) copyToSandbox(w http.ResponseWriter, r *request) error {
	const maxName = 255
	q := parseQuery(r)
	params := guest.FileParams{Path: q.sandboxPath(), Name: cmp.Or(q.text("name"), ".")}
	if strings.Contains(params.Name, "/") || params.Name == ".." || len(params.Name) > maxName {
		q.reject("name", "must be the name of one file or folder, of at most %d bytes", maxName)
	}
	if err := q.done(); err != nil {
		return err
	}
	stream, _, err := a.openFiles(r, guest.UnpackService, params)
	if err != nil {
		return err
	}

	// The guest answers early if it fails, and then reads no more.
	var reply guest.FileReply
	replied := make(chan error, 1)
	go func() {
		defer stream.Close()
		var err error
		reply, err = readFileReply(stream.Conn)
		replied <- err
	}()
	if err := relayArchive(stream, paced{w, r}); err != nil && len(replied) == 0 {
		return refusal.Invalid("the body is not a whole tar archive within the limits: %v", err)
	}
	giveUp := time.AfterFunc(transferLimit, func() { stream.Close() })
	defer giveUp.Stop()
	if err := <-replied; err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, wire.JSON(map[string]any{"type": "files_copied", "files": reply.Written.Files, "bytes": reply.Written.Bytes}))
	return nil
}
