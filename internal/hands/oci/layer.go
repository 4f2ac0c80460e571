package oci

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/wakeful/wakeful/internal/quota/disk"
)

const (
	// These limit all of an image's layers together.
	maxEntries = 2_000_000
	maxBytes   = 64 << 30

	// maxLinks is how many symbolic links one path may pass through, as in Linux.
	maxLinks = 40
)

const (
	whiteoutPrefix = ".wh."         // an entry .wh.NAME removes NAME
	opaqueWhiteout = ".wh..wh..opq" // removes all that earlier layers put in its folder
)

// An unpacker applies layers to a folder. It reaches the folder only through an
// [os.Root], so that no path can lead out of it.
type unpacker struct {
	root           *os.Root
	uid, gid       int
	entries, bytes int64

	added map[string]bool // the paths that the current layer has written, and their parents
	dirs  map[string]bool // a cache of added paths that are folders and not links
}

func newUnpacker(dir string, o Options) (*unpacker, error) {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Chown(dir, o.UID, o.GID), os.Chmod(dir, 0o755)); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	return &unpacker{root: root, uid: o.UID, gid: o.GID}, err
}

// apply extracts a layer over the earlier ones. It reads body to its end, where the
// digest is checked.
func (u *unpacker) apply(ctx context.Context, body io.Reader) error {
	buffered := bufio.NewReaderSize(body, 64<<10)
	plain, err := decompress(buffered)
	if err != nil {
		return err
	}
	defer plain.Close()
	u.added = map[string]bool{}
	u.dirs = map[string]bool{}
	archive := tar.NewReader(plain)
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("it cannot be read as a tar: %w", err)
		}
		u.entries++
		u.bytes += min(h.Size, maxBytes+1)
		if u.entries > maxEntries || u.bytes > maxBytes {
			return fmt.Errorf("the image is over the limit of %d files or %d GiB", maxEntries, maxBytes>>30)
		}
		if err := cmp.Or(u.add(h, archive), ctx.Err()); err != nil {
			return fmt.Errorf("%.200q: %w", h.Name, err)
		}
	}
	if _, err := io.Copy(io.Discard, plain); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, buffered)
	return err
}

func decompress(r *bufio.Reader) (io.ReadCloser, error) {
	magic, _ := r.Peek(4) // a shorter stream is not compressed
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(r)
	case string(magic) == "\x28\xb5\x2f\xfd":
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(r), nil
}

// add applies one entry of a layer.
func (u *unpacker) add(h *tar.Header, content io.Reader) error {
	if h.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name, err := u.resolve(h.Name)
	if err != nil || name == "." {
		return err
	}
	dir, base := path.Dir(name), path.Base(name)
	if base == opaqueWhiteout {
		return u.removeEarlier(dir)
	}
	if removed, ok := strings.CutPrefix(base, whiteoutPrefix); ok && strings.Trim(removed, ".") != "" {
		return u.remove(path.Join(dir, removed))
	}
	// A folder is merged into one that exists. Any other entry replaces what is there.
	if old, err := u.root.Lstat(name); err == nil && (!old.IsDir() || h.Typeflag != tar.TypeDir) {
		if err := u.remove(name); err != nil {
			return err
		}
	}
	u.added[name] = true
	return u.create(name, h, content)
}

func (u *unpacker) create(name string, h *tar.Header, content io.Reader) error {
	// The one owner stands in for root, and so may read and write everything.
	mode := os.FileMode(h.Mode)&os.ModePerm | 0o600
	switch h.Typeflag {
	case tar.TypeDir:
		return errors.Join(u.root.MkdirAll(name, 0o700), u.setOwnerAndMode(name, mode|0o700))
	case tar.TypeReg, tar.TypeGNUSparse:
		if err := u.writeFile(name, content, h.ModTime); err != nil {
			return err
		}
		return u.setOwnerAndMode(name, mode)
	case tar.TypeSymlink:
		return errors.Join(u.root.Symlink(h.Linkname, name), u.root.Lchown(name, u.uid, u.gid))
	case tar.TypeLink:
		target, err := u.resolve(h.Linkname)
		if err != nil {
			return err
		}
		return u.root.Link(target, name)
	}
	return nil // a device or a pipe
}

func (u *unpacker) setOwnerAndMode(name string, mode os.FileMode) error {
	return errors.Join(u.root.Lchown(name, u.uid, u.gid), u.root.Chmod(name, mode))
}

// writeFile keeps the time of modification, by which Python validates its caches.
func (u *unpacker) writeFile(name string, content io.Reader, modified time.Time) error {
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(disk.OutsideReserve(file, u.root.Name()), content)
	return errors.Join(err, file.Close(), u.root.Chtimes(name, modified, modified))
}

// resolve turns an entry's name into a path with no symbolic link among its parents,
// and creates the parents that are missing. It follows links as a container would:
// an absolute target starts at the image's root, and ".." stops there.
func (u *unpacker) resolve(name string) (string, error) {
	name = path.Clean(strings.TrimLeft(name, "/"))
	if !filepath.IsLocal(name) {
		return "", errors.New("it points outside the image")
	}
	dir := "."
	links := 0
	for rest := path.Dir(name); rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(dir, part)
		if next == "." || next == ".." {
			dir = "."
			continue
		}
		target, err := u.enter(next)
		if err != nil {
			return "", err
		}
		if target == "" {
			dir = next
			continue
		}
		links++
		if links > maxLinks {
			return "", fmt.Errorf("its path passes through more than %d symbolic links", maxLinks)
		}
		if path.IsAbs(target) {
			dir = "."
		}
		rest = target + "/" + rest
	}
	return path.Join(dir, path.Base(name)), nil
}

// enter returns the target of a symbolic link. For any other path it makes sure that
// a folder is there, and returns no target.
func (u *unpacker) enter(dir string) (target string, _ error) {
	if u.dirs[dir] {
		return "", nil
	}
	u.added[dir] = true
	info, err := u.root.Lstat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err := errors.Join(u.root.Mkdir(dir, 0o755), u.setOwnerAndMode(dir, 0o755)); err != nil {
			return "", err
		}
	case err != nil:
		return "", err
	case info.Mode()&fs.ModeSymlink != 0:
		return u.root.Readlink(dir)
	case !info.IsDir():
		return "", fmt.Errorf("%.200q is not a folder", dir)
	}
	u.dirs[dir] = true
	return "", nil
}

func (u *unpacker) remove(name string) error {
	if u.dirs[name] { // the cache holds a folder only along with its parents
		u.dirs = map[string]bool{}
	}
	return u.root.RemoveAll(name)
}

// removeEarlier removes from a folder what earlier layers have put there.
func (u *unpacker) removeEarlier(dir string) error {
	entries, err := fs.ReadDir(u.root.FS(), dir)
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if !u.added[name] {
			err = errors.Join(err, u.remove(name))
		} else if entry.IsDir() {
			err = errors.Join(err, u.removeEarlier(name))
		}
	}
	return err
}
