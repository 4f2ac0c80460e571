package guest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/internal/format/filetree"
	"github.com/wakeful/wakeful/internal/guest/guard"
	"github.com/wakeful/wakeful/sandbox"
)

// The services for a sandbox's files. Each takes [FileParams], and its stream begins with a [FileReply].
const (
	ListService   = "files.list"   // the reply has the entries
	ReadService   = "files.read"   // the file's bytes follow
	PackService   = "files.pack"   // an archive follows, as package filetree describes
	UnpackService = "files.unpack" // the server then sends an archive, and gets a second reply
)

const (
	maxTransfers = 8 // each can block one of the guest's few threads

	// MaxListing is how many entries one reply may list.
	MaxListing = 1000
	// MaxFileReply has room for that many of the longest names and link targets.
	MaxFileReply = 2 << 20
	maxTarget    = 1000 // a link's target is cut to this many bytes
)

// FileParams names a file or folder.
type FileParams struct {
	Path string `json:"path"` // absolute, or relative to the workdir or to ~

	Name string `json:"name,omitempty"` // of an unpacked copy, if Path is an existing folder

	After []byte `json:"after,omitempty"` // a listing begins after this name
	Limit int    `json:"limit,omitempty"`
}

// A FileReply answers a request about files. Nothing in it is trusted.
type FileReply struct {
	Error   string `json:"error,omitempty"`
	Missing bool   `json:"missing,omitempty"` // the error is that there is no such path

	Size    int64            `json:"size,omitempty"`
	Entries FileEntries      `json:"entries,omitempty"`
	More    bool             `json:"more,omitempty"`
	Written filetree.Summary `json:"written,omitzero"`
}

// A FileEntry describes one name in a folder.
type FileEntry struct {
	Name     []byte      `json:"name"` // which need not be UTF-8
	Mode     fs.FileMode `json:"mode"`
	Size     int64       `json:"size"`
	Modified int64       `json:"modified"` // in seconds since 1970
	Target   []byte      `json:"target,omitempty"`
}

// FileEntries decodes to at most [MaxListing] entries, so that a reply of a million empty ones
// costs its reader no memory.
type FileEntries []FileEntry

// UnmarshalJSON implements [json.Unmarshaler].
func (e *FileEntries) UnmarshalJSON(data []byte) error {
	var bounded [MaxListing]FileEntry
	err := json.Unmarshal(data, &bounded)
	*e = slices.DeleteFunc(bounded[:], func(entry FileEntry) bool { return len(entry.Name) == 0 })
	return err
}

// ReadFileReply reads a reply from the stream of one of the file services.
func ReadFileReply(stream io.Reader) (FileReply, error) {
	var r FileReply
	err := readJSON(stream, MaxFileReply, &r)
	return r, err
}

func writeFileReply(stream io.Writer, r FileReply) error {
	body, _ := json.Marshal(r) // strings and numbers cannot fail
	return writeFrames(stream, body)
}

var transferSlots = make(slots, maxTransfers)

func init() {
	streamServices[ListService] = fileService((*daemon).listFolder)
	streamServices[ReadService] = fileService((*daemon).readFile)
	streamServices[PackService] = fileService((*daemon).pack)
	streamServices[UnpackService] = fileService((*daemon).unpack)
}

// fileService adapts a function that returns an error only where the server expects a reply.
func fileService(serve func(*daemon, net.Conn, FileParams) error) streamService {
	return func(d *daemon, encoded json.RawMessage) (func(net.Conn), error) {
		var params FileParams
		if err := json.Unmarshal(encoded, &params); err != nil {
			return nil, err
		}
		if err := transferSlots.take("transfers"); err != nil {
			return nil, err
		}
		return func(stream net.Conn) {
			defer transferSlots.release()
			if err := serve(d, stream, params); err != nil {
				_ = writeFileReply(stream, FileReply{Error: err.Error(), Missing: errors.Is(err, fs.ErrNotExist)}) // the server may have left
			}
		}, nil
	}
}

// endWritesAtClose makes writes fail as soon as the server closes its side. They would otherwise
// block, and hold a slot, until the server resets the stream.
func endWritesAtClose(stream net.Conn) {
	go func() {
		_, _ = io.Copy(io.Discard, stream)
		_ = stream.SetWriteDeadline(time.Unix(1, 0))
	}()
}

// find resolves a path that must exist.
func (d *daemon) find(name string) (path string, isFolder bool, err error) {
	path, err = d.tools.Resolve(name)
	if err != nil {
		return "", false, err
	}
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return "", false, fmt.Errorf("%.200q in the sandbox: %w", path, syscall.ENOENT)
	}
	return path, err == nil && info.IsDir(), err
}

func (d *daemon) listFolder(stream net.Conn, params FileParams) error {
	path, isFolder, err := d.find(params.Path)
	if err != nil {
		return err
	}
	if !isFolder {
		return fmt.Errorf("%.200q is not a folder; read its content instead", path)
	}
	root, err := d.tools.OpenFolder(path)
	if err != nil {
		return err
	}
	defer root.Close()
	limit := min(max(params.Limit, 1), MaxListing)
	names, err := firstNames(root, string(params.After), limit+1)
	if err != nil {
		return err
	}
	r := FileReply{More: len(names) > limit}
	for _, name := range names[:min(len(names), limit)] {
		r.Entries = append(r.Entries, describeEntry(root, name))
	}
	return writeFileReply(stream, r)
}

// firstNames returns the first n names after one, in order. Its memory does not grow with the folder.
func firstNames(root *os.Root, after string, n int) ([]string, error) {
	folder, err := root.Open(".")
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	var names []string
	for {
		batch, err := folder.Readdirnames(4 * MaxListing)
		if errors.Is(err, io.EOF) {
			return names, nil
		}
		if err != nil {
			return nil, err
		}
		names = append(names, slices.DeleteFunc(batch, func(name string) bool { return name <= after })...)
		slices.Sort(names)
		names = names[:min(len(names), n)]
	}
}

func describeEntry(root *os.Root, name string) FileEntry {
	info, err := root.Lstat(name)
	if err != nil { // it has just gone, or the folder cannot be searched
		return FileEntry{Name: []byte(name), Mode: fs.ModeIrregular}
	}
	entry := FileEntry{Name: []byte(name), Mode: info.Mode(), Modified: info.ModTime().Unix()}
	if info.Mode().IsRegular() {
		entry.Size = info.Size()
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		target, _ := root.Readlink(name) // it may have just gone
		entry.Target = []byte(target[:min(len(target), maxTarget)])
	}
	return entry
}

func (d *daemon) readFile(stream net.Conn, params FileParams) error {
	path, isFolder, err := d.find(params.Path)
	if err != nil {
		return err
	}
	if isFolder {
		return fmt.Errorf("%.200q is a folder; list it instead", path)
	}
	f, size, err := d.tools.OpenFile(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := writeFileReply(stream, FileReply{Size: size}); err != nil {
		return err
	}
	endWritesAtClose(stream)
	_, _ = io.CopyN(stream, f, size) // the server notices if bytes are missing
	return nil
}

func (d *daemon) pack(stream net.Conn, params FileParams) error {
	path, isFolder, err := d.find(params.Path)
	if err != nil {
		return err
	}
	var pack func() error
	if isFolder {
		root, err := d.tools.OpenFolder(path)
		if err != nil {
			return err
		}
		defer root.Close()
		pack = func() error { return filetree.PackFolder(stream, root, nil) }
	} else {
		f, _, err := d.tools.OpenFile(path)
		if err != nil {
			return err
		}
		defer f.Close()
		pack = func() error { return filetree.PackFile(stream, f) }
	}
	if err := writeFileReply(stream, FileReply{}); err != nil {
		return err
	}
	endWritesAtClose(stream)
	_ = pack() // the archive itself tells of a failure
	return nil
}

func (d *daemon) unpack(stream net.Conn, params FileParams) error {
	path, err := d.tools.Resolve(params.Path)
	if err != nil {
		return err
	}
	target := path
	if strings.HasSuffix(params.Path, "/") {
		target += "/"
	}
	to, err := filetree.Locate(target, params.Name, d.tools.OpenFolder)
	if err != nil {
		return err
	}
	defer to.Parent.Close()
	to.Admit = guard.NewIntake(d.workdir.path).Admit
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, to.Name)
	}
	if limit := d.folderLimits.of(path); limit != nil {
		limit.beginCopy()
		defer limit.endCopy()
		to.Quota = limit
	}

	var written filetree.Summary
	result := d.guard.During(context.Background(), guard.Call{Writes: true}, func(context.Context) sandbox.Result {
		err = writeFileReply(stream, FileReply{})
		if err == nil {
			written, err = filetree.Unpack(bufio.NewReaderSize(stream, 64<<10), to)
		}
		return sandbox.Result{}
	})
	if result.IsError {
		return errors.New(guardsNote(result))
	}
	if err != nil {
		return err
	}
	return writeFileReply(stream, FileReply{Written: written})
}
