package filetree

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

// A Destination is where an archive's file or folder goes. The archive has no say in it.
type Destination struct {
	Parent *os.Root
	Name   string // in Parent; "." puts a folder's contents in Parent itself

	// Admit, if set, is asked for room before each entry and each part of a file.
	Admit func(bytes int64) error
	// Quota, if set, keeps count of the files' sizes.
	Quota Quota
	// Skipped, if set, is told of each file that the archive's writer left out.
	Skipped func(note string)
}

// A Quota limits how many bytes a destination holds.
type Quota interface {
	// Take is called before a file is written, while any file that it replaces still exists.
	Take(size int64) error
	// Release is called for a file that was replaced, or that could not be finished.
	Release(size int64)
}

type noQuota struct{}

func (noQuota) Take(int64) error { return nil }
func (noQuota) Release(int64)    {}

// SourceName returns the name that a copy of source gets inside an existing folder. As with
// cp, it is "." if only a folder's contents are to be copied.
func SourceName(source string) string {
	name := path.Base(source)
	if name == ".." || name == "/" || source == "~" {
		return "."
	}
	return name
}

// Locate decides as cp does: if target is a folder, the copy goes inside it under name, and
// otherwise the copy becomes target. The caller must close the destination's Parent.
func Locate(target, name string, openFolder func(string) (*os.Root, error)) (Destination, error) {
	if info, err := os.Stat(target); err == nil && info.IsDir() {
		parent, err := openFolder(target)
		return Destination{Parent: parent, Name: name}, err
	}
	folder, base := filepath.Split(target)
	if base == "" {
		return Destination{}, at(target, errors.New("there is no such folder; create it first, or leave out the last slash"))
	}
	parent, err := openFolder(folder + ".")
	if errors.Is(err, fs.ErrNotExist) {
		err = at(folder, errors.New("there is no such folder; create it first"))
	}
	return Destination{Parent: parent, Name: base}, err
}

// A Summary counts what was written.
type Summary struct {
	Files int64 `json:"files"` // with links, and without folders
	Bytes int64 `json:"bytes"`
}

type unpacker struct {
	Destination
	archive *reader
	buffer  []byte
	written Summary
}

// Unpack writes an archive's file or folder. It writes nothing outside the destination, whatever
// the archive holds. A file gets its name only once it is whole. Modes are the archive's, less the
// umask and the set-id bits, and a folder's owner can always write to it.
func Unpack(r io.Reader, to Destination) (Summary, error) {
	if to.Quota == nil {
		to.Quota = noQuota{}
	}
	u := &unpacker{Destination: to, archive: newReader(r, to.Skipped), buffer: make([]byte, 64<<10)}
	top, err := u.archive.next()
	switch {
	case errors.Is(err, io.EOF):
		err = errors.New("the archive is empty")
	case err != nil:
	case top.Typeflag == tar.TypeDir && path.Clean(top.Name) == ".":
		err = u.topFolder(top)
	case top.Typeflag == tar.TypeReg:
		err = u.topFile(top)
	default:
		err = errShape
	}
	return u.written, err
}

var errShape = errors.New("the archive must hold one file, or one folder as `tar -C FOLDER -c .` makes it")

func (u *unpacker) topFile(h *tar.Header) error {
	// Replacing a link that the user named, such as /dev/stdout, would be a surprise.
	if info, err := u.Parent.Lstat(u.Name); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		return at(u.Name, errors.New("a symbolic link is in the way; remove it, or name its target"))
	}
	return u.replace(u.Parent, u.Name, h.Size, func(temporary string) error {
		if err := u.file(u.Parent, temporary, h); err != nil {
			return err
		}
		_, err := u.archive.next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		return errShape
	})
}

func (u *unpacker) topFolder(top *tar.Header) error {
	if err := makeFolder(u.Parent, u.Name, top); err != nil {
		return err
	}
	// With a root of its own, no link in the copy can lead even to the copy's neighbours.
	root, err := u.Parent.OpenRoot(u.Name)
	if err != nil {
		return at(u.Name, err)
	}
	defer root.Close()
	for {
		h, err := u.archive.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := u.entry(root, h); err != nil {
			return err
		}
	}
}

func (u *unpacker) entry(root *os.Root, h *tar.Header) error {
	name := path.Clean(h.Name)
	if !filepath.IsLocal(name) || strings.ContainsRune(name, 0) {
		return at(h.Name, errors.New("the path leads out of the destination"))
	}
	if err := u.admit(0); err != nil {
		return err
	}
	switch h.Typeflag {
	case tar.TypeDir:
		return makeFolder(root, name, h)
	case tar.TypeReg:
		return u.replace(root, name, h.Size, func(temporary string) error { return u.file(root, temporary, h) })
	case tar.TypeSymlink:
		return u.replace(root, name, 0, func(temporary string) error { return root.Symlink(h.Linkname, temporary) })
	}
	return at(name, fmt.Errorf("an entry of type %q is not a file, folder or symbolic link; for hard links, use tar --hard-dereference", h.Typeflag))
}

func (u *unpacker) admit(bytes int64) error {
	if u.Admit == nil {
		return nil
	}
	return u.Admit(bytes)
}

// makeFolder accepts a folder that exists, and leaves its mode alone. It does not accept a link
// to a folder, which an earlier copy may have planted.
func makeFolder(root *os.Root, name string, h *tar.Header) error {
	info, err := root.Lstat(name)
	if err != nil {
		return at(name, root.Mkdir(name, fs.FileMode(h.Mode).Perm()|0o700))
	}
	if !info.IsDir() {
		return at(name, errors.New("a file or link is in the way of this folder; remove it, or copy to another place"))
	}
	return nil
}

// replace has create make a file or link under a temporary name, and then renames that. So a
// failure keeps the old file, and nothing is written through an old link.
func (u *unpacker) replace(root *os.Root, name string, size int64, create func(temporary string) error) error {
	old, err := root.Lstat(name)
	replaces := err == nil
	if replaces && old.Mode().Type()&^fs.ModeSymlink != 0 {
		return at(name, errors.New("a folder or special file is in the way of this file; remove it, or copy to another place"))
	}
	if err := u.Quota.Take(size); err != nil {
		return at(name, err)
	}
	temporary := path.Join(path.Dir(name), ".wakeful-"+rand.Text())
	err = create(temporary)
	if err == nil {
		err = root.Rename(temporary, name)
	}
	if err != nil {
		_ = root.Remove(temporary) // it may not have been created
		u.Quota.Release(size)
		return at(name, err)
	}
	if replaces && old.Mode().IsRegular() {
		u.Quota.Release(roomFreed(old))
	}
	u.written.Files++
	return nil
}

// roomFreed returns how much of a file's size its removal gives back. Holes take no room, and
// another hard link keeps it all.
func roomFreed(file fs.FileInfo) int64 {
	const blockSize = 512 // the unit of Blocks
	stat, ok := file.Sys().(*syscall.Stat_t)
	if !ok || stat.Nlink > 1 {
		return 0
	}
	return min(file.Size(), stat.Blocks*blockSize)
}

func (u *unpacker) file(root *os.Root, name string, h *tar.Header) error {
	const part = 4 << 20
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(h.Mode).Perm())
	if err != nil {
		return err
	}
	defer f.Close()
	for left := h.Size; left > 0; left -= part {
		// Others fill the disk too, so one question at the start would not do.
		if err := u.admit(left); err != nil {
			return err
		}
		// The wrapper keeps the file from allocating a buffer of its own for each copy.
		n, err := io.CopyBuffer(struct{ io.Writer }{f}, io.LimitReader(u.archive, part), u.buffer)
		u.written.Bytes += n
		if err != nil {
			return err
		}
	}
	return f.Close()
}
