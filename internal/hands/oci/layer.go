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

// Limits on all of an image's layers together.
const (
	maxEntries = 2_000_000
	maxBytes   = 64 << 30
)

// A layer removes NAME with an entry .wh.NAME, and all that a folder had with .wh..wh..opq.
const whiteout, opaque = ".wh.", ".wh..wh..opq"

type unpacker struct {
	Owner
	root           *os.Root
	entries, bytes int64
	own            map[string]bool // what the present layer has brought
}

func newUnpacker(dir string, o Owner) (*unpacker, error) {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Chown(dir, o.UID, o.GID), os.Chmod(dir, 0o755)); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	return &unpacker{Owner: o, root: root}, err
}

// apply lays a tar over what there is, and reads body to its end.
func (u *unpacker) apply(ctx context.Context, body io.Reader) error {
	buffered := bufio.NewReaderSize(body, 64<<10)
	plain, err := decompress(buffered)
	if err != nil {
		return err
	}
	defer plain.Close()
	u.own = map[string]bool{".": true}
	for archive := tar.NewReader(plain); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, plain)
			_, unverified := io.Copy(io.Discard, buffered)
			return cmp.Or(err, unverified)
		} else if err != nil {
			return fmt.Errorf("it cannot be read as a tar: %w", err)
		}
		u.entries, u.bytes = u.entries+1, u.bytes+min(h.Size, maxBytes+1)
		if u.entries > maxEntries || u.bytes > maxBytes {
			return fmt.Errorf("the image is over the limit of %d files or %d GiB", maxEntries, maxBytes>>30)
		}
		if err := cmp.Or(u.add(h, archive), ctx.Err()); err != nil {
			return fmt.Errorf("%.200q: %w", h.Name, err)
		}
	}
}

func decompress(r *bufio.Reader) (io.ReadCloser, error) {
	switch magic, _ := r.Peek(4); {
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

func inside(name string) (string, error) {
	name = path.Clean(strings.TrimLeft(name, "/"))
	if !filepath.IsLocal(name) {
		return "", errors.New("it points outside the image")
	}
	return name, nil
}

func (u *unpacker) add(h *tar.Header, content io.Reader) error {
	name, err := inside(h.Name)
	if err != nil || name == "." || h.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	dir, base := path.Dir(name), path.Base(name)
	if err := u.mkdirs(dir); err != nil {
		return err
	}
	if base == opaque {
		return u.clear(dir)
	} else if gone, ok := strings.CutPrefix(base, whiteout); ok && strings.Trim(gone, ".") != "" {
		return u.root.RemoveAll(path.Join(dir, gone))
	}
	old, absent := u.root.Lstat(name)
	if kept := absent == nil && old.IsDir() && h.Typeflag == tar.TypeDir; absent == nil && !kept {
		if err := u.root.RemoveAll(name); err != nil {
			return err
		}
	}
	u.own[name] = true

	// The one owner stands in for root, and so may read and write everything.
	mode := os.FileMode(h.Mode)&os.ModePerm | 0o600
	switch h.Typeflag {
	case tar.TypeDir:
		err = u.root.MkdirAll(name, 0o700)
		mode = mode | 0o700
	case tar.TypeReg, tar.TypeGNUSparse:
		err = u.write(name, content, h.ModTime)
	case tar.TypeSymlink:
		return errors.Join(u.root.Symlink(h.Linkname, name), u.root.Lchown(name, u.UID, u.GID))
	case tar.TypeLink:
		target, err := inside(h.Linkname)
		if err != nil {
			return err
		}
		return u.root.Link(target, name)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(u.root.Lchown(name, u.UID, u.GID), u.root.Chmod(name, mode))
}

func (u *unpacker) write(name string, content io.Reader, modified time.Time) error {
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(disk.OutsideReserve(file, u.root.Name()), content)
	return errors.Join(err, file.Close(), u.root.Chtimes(name, modified, modified)) // by which Python trusts its caches
}

// mkdirs makes the folders that a layer takes for granted.
func (u *unpacker) mkdirs(dir string) error {
	if u.own[dir] {
		return nil
	}
	if err := u.mkdirs(path.Dir(dir)); err != nil {
		return err
	}
	u.own[dir] = true
	if err := u.root.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(u.root.Lchown(dir, u.UID, u.GID), u.root.Chmod(dir, 0o755))
}

// clear removes from a folder what earlier layers have put there.
func (u *unpacker) clear(dir string) error {
	entries, err := fs.ReadDir(u.root.FS(), dir)
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name()); !u.own[name] {
			err = errors.Join(err, u.root.RemoveAll(name))
		} else if entry.IsDir() {
			err = errors.Join(err, u.clear(name))
		}
	}
	return err
}
