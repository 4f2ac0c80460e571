package checkpoint

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// Restore empties the workdir and fills it with the tree root, durably. The
// function next returns the blobs in the order of [Stream]. It creates no more
// than the root says that the tree holds.
func (w *Workdir) Restore(root blob.Hash, next func() (blob.Blob, error)) error {
	top, release, err := cwd.enter(w.path, toEmpty)
	if err != nil {
		return fmt.Errorf("open %s: %w", w.path, err)
	}
	defer release()
	if err := top.emptyExcept(w.skip); err != nil {
		return fmt.Errorf("clear %s: %w", w.path, err)
	}
	w.cache = newCache()
	if root == (blob.Hash{}) {
		return nil
	}
	r := &restorer{next: next, cache: w.cache, stash: linkStash{top: top}}
	node, err := r.node(ref{hash: root})
	if err != nil {
		return err
	}
	var content ref
	if r.left, content.hash, err = decodeRoot(node); err != nil {
		return err
	}
	if err := cmp.Or(r.folder(top, content, 0, w.skip), r.stash.remove()); err != nil {
		return err
	}
	if r.left.Files != 0 || r.left.Bytes != 0 {
		return errHoldsLess
	}
	return top.sync()
}

type restorer struct {
	next  func() (blob.Blob, error)
	cache *cache
	left  Summary
	stash linkStash
}

func (r *restorer) get(want ref) (blob.Blob, error) {
	b, err := r.next()
	if err == nil && b.Hash() != want.hash {
		err = errWrongBlob
	}
	return b, err
}

func (r *restorer) node(want ref) (blob.Blob, error) {
	b, err := r.get(want)
	if err == nil {
		r.keep(want, b)
	}
	return b, err
}

func (r *restorer) keep(at ref, node blob.Blob) {
	r.cache.add(at.hash, blob.Blob{Links: node.Links, Data: bytes.Clone(node.Data)})
}

func (r *restorer) folder(f folder, content ref, depth int, skip skipList) error {
	if depth > maxDepth {
		return fmt.Errorf("%w: its folders nest too deep", errMalformed)
	}
	entries, err := listingOf(r.node, content)
	if err != nil {
		return err
	}
	for {
		if more, err := entries.more(); !more {
			return err
		}
		e, content := entries.take()
		r.left.Files--
		r.left.Bytes -= e.size
		if r.left.Files < 0 || r.left.Bytes < 0 {
			return errHoldsMore
		}
		if err := f.makeWay(e, skip); err != nil {
			return err
		}
		err := r.create(f, e, content, depth, skip[e.name])
		if err == nil && e.link != 0 {
			err = r.stash.link(f, e)
		}
		if err == nil {
			err = f.setTime(e)
		}
		if errno, ok := err.(unix.Errno); ok { //nolint:errorlint // only the innermost name is wanted
			return fmt.Errorf("write %q: %w", e.name, errno)
		}
		if err != nil {
			return err
		}
	}
}

// create sets an entry's mode last, since that may forbid writing it.
func (r *restorer) create(f folder, e entry, content ref, depth int, skip skipList) error {
	flags := unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL | unix.O_CLOEXEC
	switch e.kind {
	case kindLink:
		return nil // the link stash creates it
	case kindSymlink:
		return unix.Symlinkat(e.target, int(f), e.name)
	case kindFolder:
		err := unix.Mkdirat(int(f), e.name, toEmpty)
		if skip != nil && errors.Is(err, unix.EEXIST) {
			err = unix.Fchmodat(int(f), e.name, toEmpty, 0) // it was kept for a skipped path, and may be read-only
		}
		if err != nil {
			return err
		}
		flags = openFolder
	}
	fd, err := f.open(e.name, flags)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), e.name)
	if e.kind == kindFolder {
		err = r.folder(folder(fd), content, depth+1, skip)
	} else {
		err = r.fill(file, content, e.size)
	}
	return cmp.Or(err, unix.Fchmod(fd, e.mode), file.Close())
}

func (r *restorer) fill(file *os.File, content ref, size int64) error {
	if content.none() {
		return nil
	}
	top, err := r.get(content)
	if err != nil {
		return err
	}
	to := &chunkWriter{file: file, size: size}
	if len(top.Links) == 0 {
		err = to.write(top)
	} else {
		err = r.writeChunks(to, content, top)
	}
	if err == nil && to.written != size {
		return errFileSize
	}
	return err
}

func (r *restorer) writeChunks(to *chunkWriter, content ref, index blob.Blob) error {
	r.keep(content, index)
	chunks, err := cursorOver(r.node, content, index)
	if err != nil {
		return err
	}
	for {
		next, err := chunks.next()
		if err != nil || next.none() {
			return err
		}
		chunk, err := r.get(next)
		if err != nil {
			return err
		}
		if err := to.write(chunk); err != nil {
			return err
		}
	}
}

// A chunkWriter fills a file up to the size that its entry says.
type chunkWriter struct {
	file *os.File
	size int64

	written, chunks int64
}

// write leaves a hole for a chunk of zeros.
func (w *chunkWriter) write(chunk blob.Blob) error {
	if err := checkChunk(chunk); err != nil {
		return err
	}
	at := w.written
	w.written += int64(len(chunk.Data))
	w.chunks++
	switch {
	case w.written > w.size:
		return errFileSize
	case w.chunks > maxChunksFor(w.size):
		return errManyChunks
	case allZero(chunk.Data):
		return w.file.Truncate(w.written)
	}
	_, err := w.file.WriteAt(chunk.Data, at)
	return err
}

func (f folder) setTime(e entry) error {
	t, err := unix.TimeToTimespec(time.Unix(e.sec, e.nsec))
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(int(f), e.name, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW)
}
