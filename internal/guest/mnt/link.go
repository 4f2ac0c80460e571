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

// A mounted file may have a further path, outside its folder. What lies there is a
// read-only copy where that is possible, because `find -type f` and `grep -r` skip
// symbolic links, and otherwise such a link.

// copyYear is the year of each copy's modification time.
const copyYear = 2000

// copyTime returns the modification time of a copy, which follows from the hash of its
// content. That tells an untouched copy from a command's own file with no record to go by,
// as in a restored workdir, and also after an edit that has kept the file's time.
func copyTime(hash string) time.Time {
	seconds := crc32.ChecksumIEEE([]byte(hash)) % (365 * 24 * 60 * 60)
	return time.Date(copyYear, time.January, 1, 0, 0, int(seconds), 0, time.UTC)
}

// link gives a file its further path, in place of any that it had.
func (f *Folder) link(c Change) error {
	r := f.records[c.Path]
	target := f.shown(c.Path)
	if r.Link != "" && r.Link != c.Link {
		// What cannot be removed is a link, and leads nowhere.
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
	linked := isLink(root, name, f.shown(r.Path))
	if exists && !linked && !isCopy(root, name) {
		return fs.ErrExist
	}
	err = f.copyTo(root, name, r)
	if linked { // as a container's set-up leaves it where the guest cannot write
		return nil
	}
	return err
}

// copyTo makes a copy of one of the folder's files, whole or not at all.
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
	_ = root.Remove(incoming) // whatever is left fails the next step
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

// inUserData returns a path's place in the folder [UserData], if the sandbox has that.
func (t *Tree) inUserData(name string) (string, bool) {
	inside, ok := strings.CutPrefix(name, Dir+"/"+UserData+"/")
	return inside, ok && t.folders[UserData] != nil
}

// pruneUserData removes the copies of files that went while the sandbox lacked that folder.
func (f *Folder) pruneUserData() {
	copies := f.tree.folders[UserData]
	if copies == nil {
		return
	}
	found, _ := copies.scan() // what it misses stays
	for _, r := range f.records {
		if inside, ok := f.tree.inUserData(r.Link); ok {
			delete(found, inside)
		}
	}
	for name := range found {
		_ = copies.root.Remove(name) // or else the next time
	}
}

// at has change work on an absolute path of the sandbox, by whichever way is writable.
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
