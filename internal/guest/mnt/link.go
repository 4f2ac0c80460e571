package mnt

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"
)

// A mounted file may have a second path, outside its folder. That path holds a read-only
// copy where possible, because `find -type f` and `grep -r` skip symlinks. Otherwise it
// holds a symlink.

// copyYear is the year of each copy's modification time.
const copyYear = 2000

// copyTime returns the modification time of a copy, which is derived from the hash of its
// content. This tells an untouched copy from a command's own file even with no record, as in
// a restored workdir, and even after an edit that has kept the file's time.
func copyTime(hash string) time.Time {
	seconds := crc32.ChecksumIEEE([]byte(hash)) % (365 * 24 * 60 * 60)
	return time.Date(copyYear, time.January, 1, 0, 0, int(seconds), 0, time.UTC)
}

// link gives a file its second path, and removes any previous one.
func (f *Folder) link(c Change) error {
	r := f.records[c.Path]
	target := f.displayPath(c.Path)
	if r.Link != "" && r.Link != c.Link {
		// If removal fails, what remains is a dangling symlink.
		_ = f.tree.at(r.Link, func(root *os.Root, name string) error {
			if isCopy(root, name) || isLink(root, name, target) {
				return root.Remove(name)
			}
			return nil
		})
	}
	r.Link = c.Link
	if c.Link == "" {
		return nil
	}
	_, inUserData := f.tree.inUserData(c.Link)
	err := f.tree.at(c.Link, func(root *os.Root, name string) error {
		if c.Copy || inUserData {
			return f.putCopy(r, root, name)
		}
		return putLink(root, name, target)
	})
	readOnly := errors.Is(err, syscall.EROFS) || errors.Is(err, fs.ErrPermission)
	switch {
	case errors.Is(err, fs.ErrExist):
		return errors.New("another file is there")
	case readOnly && f.tree.Sealed:
		return errors.New("that folder is read-only in this sandbox, so use the first path")
	case readOnly:
		return errors.New("that folder is read-only; in a container, the path appears when the sandbox is next started")
	}
	return err
}

func isLink(root *os.Root, name, target string) bool {
	present, err := root.Readlink(name)
	return err == nil && present == target
}

// isCopy reports whether a file is an untouched copy, which may be replaced or removed.
func isCopy(root *os.Root, name string) bool {
	info, err := root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() || info.ModTime().UTC().Year() != copyYear {
		return false
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, io.LimitReader(file, maxFileSize))
	return err == nil && info.ModTime().Equal(copyTime(hex.EncodeToString(sum.Sum(nil))))
}

func putLink(root *os.Root, name, target string) error {
	if isLink(root, name, target) {
		return nil
	}
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if isCopy(root, name) {
		if err := root.Remove(name); err != nil {
			return err
		}
	}
	return root.Symlink(target, name)
}

// putCopy replaces only an older copy or a link to the file.
func (f *Folder) putCopy(r *record, root *os.Root, name string) error {
	info, err := root.Lstat(name)
	exists := err == nil
	if exists && info.ModTime().Equal(copyTime(r.Hash)) {
		return nil
	}
	linked := isLink(root, name, f.displayPath(r.Path))
	if exists && !linked && !isCopy(root, name) {
		return fs.ErrExist
	}
	err = f.copyTo(root, name, r)
	if linked { // a container's set-up leaves a symlink where the guest cannot write
		return nil
	}
	return err
}

// copyTo atomically makes a copy of one of the folder's files.
func (f *Folder) copyTo(root *os.Root, name string, source *record) error {
	original, err := f.Open(source.Path)
	if err != nil {
		return err
	}
	defer original.Close()
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	incoming := path.Join(path.Dir(name), scratch)
	_ = root.Remove(incoming) // if this fails, so does the next step
	file, err := root.OpenFile(incoming, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	defer root.Remove(incoming) //nolint:errcheck // it is gone unless something failed
	_, err = io.Copy(file, original)
	modified := copyTime(source.Hash)
	err = errors.Join(err, file.Close(), root.Chtimes(incoming, modified, modified))
	if err != nil {
		return err
	}
	return root.Rename(incoming, name)
}

// inUserData returns a path relative to the folder [UserData], if the path is in that folder
// and the sandbox has it.
func (t *Tree) inUserData(name string) (string, bool) {
	inside, ok := strings.CutPrefix(name, Dir+"/"+UserData+"/")
	return inside, ok && t.folders[UserData] != nil
}

// pruneUserData removes the copies of files that were deleted while the sandbox lacked the
// folder [UserData].
func (f *Folder) pruneUserData() {
	copies := f.tree.folders[UserData]
	if copies == nil {
		return
	}
	found, _ := copies.scan() // files that the scan misses are kept
	for _, r := range f.records {
		if inside, ok := f.tree.inUserData(r.Link); ok {
			delete(found, inside)
		}
	}
	for name := range found {
		_ = copies.root.Remove(name) // if this fails, the next prune tries again
	}
}

// at calls change with a writable root for an absolute path in the sandbox, and the path
// relative to that root.
func (t *Tree) at(name string, change func(root *os.Root, name string) error) error {
	within := func(dir, name string) error {
		root, err := os.OpenRoot(dir)
		if err != nil {
			return err
		}
		defer root.Close()
		return change(root, name)
	}
	if inside, ok := t.inUserData(name); ok {
		return change(t.folders[UserData].root, inside)
	}
	for _, dir := range []string{"/workspace/", User + "/"} {
		if inside, ok := strings.CutPrefix(name, dir); ok {
			return within(t.workdir, inside)
		}
	}
	if t.Bare {
		return errors.New("a sandbox with no isolation has only its workspace to put it in")
	}
	err := within("/", name[1:])
	if errors.Is(err, syscall.EROFS) && t.Root != "" {
		return within(t.Root, name[1:])
	}
	return err
}
