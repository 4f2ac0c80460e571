package checkpoint

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// How far apart two changes must be to get different timestamps.
const (
	kernelTick = 20 * time.Millisecond
	coarseTick = 2 * time.Second // on a file system that keeps whole seconds
)

// file reads a file once, up to the size that it had when it was opened.
func (s *saver) file(f folder, name string, seen *unix.Stat_t, was entry, content ref) (entry, error) {
	fd, release, err := f.forceOpen(name, seen, openFile, toRead)
	if err != nil {
		return entry{}, readError(name, err)
	}
	defer release()
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return entry{}, readError(name, err)
	}
	e := entryOf(name, &st)
	if e.kind != kindFile {
		return entry{}, errUnsettled
	}
	if st.Mode != seen.Mode { // forceOpen may have added permissions, and removing them changes the stamp again
		e.mode = entryOf(name, seen).mode
		e.stamp = stamp{}
	} else if !s.settled(e.stamp) {
		e.stamp = stamp{}
	}
	if err := s.admit(e.size); err != nil {
		return entry{}, err
	}

	built := newFileBuilder(s, content, was.size)
	size, err := s.readAll(fd, name, &st, built)
	if err != nil {
		return entry{}, err
	}
	if size < e.size { // it has shrunk
		e.size = size
		e.stamp = stamp{}
	}
	e.content, err = built.finish()
	return e, err
}

// readAll passes a file's bytes to a builder in blocks of [maxChunk], and returns how many there were.
func (s *saver) readAll(fd int, name string, st *unix.Stat_t, to *fileBuilder) (int64, error) {
	sparse := st.Blocks*blockSize < st.Size
	for at := int64(0); at < st.Size; at += maxChunk {
		wanted := int(min(st.Size-at, maxChunk))
		var data []byte
		var err error
		hole := sparse && wanted == maxChunk && isHole(fd, at)
		if !hole {
			data, err = s.read(fd, at, wanted)
		}
		switch {
		case err != nil:
			err = fmt.Errorf("read %q: %w", name, err)
		case hole || len(data) == maxChunk && allZero(data):
			err = to.addZeros()
		default:
			err = to.add(data)
		}
		if err := cmp.Or(err, s.to.Tick()); err != nil {
			return 0, err
		}
		if !hole && len(data) < wanted {
			return at + int64(len(data)), nil
		}
	}
	return st.Size, nil
}

// settled reports whether any change to a file from now on would change its stamp. For a
// file modified just before the save, it waits until that is true. The waiting totals at
// most one tick, and spares the next save from reading the file again.
func (s *saver) settled(st stamp) bool {
	changed := time.Unix(0, st.changed)
	tick := kernelTick
	switch {
	case changed.Nanosecond() == 0:
		tick = coarseTick
	case !changed.After(s.began) && s.mapped.at.Sub(changed) < tick && s.mapped.at.Sub(s.began) < tick:
		if time.Since(changed) < tick {
			time.Sleep(min(tick-time.Since(s.began), tick))
		}
		s.mapped = findMappings()
	}
	if s.mapped.inodes == nil {
		s.mapped = findMappings()
	}
	// A file that changed later may have been mapped since the mappings were found.
	return s.mapped.at.Sub(changed) >= tick && !s.mapped.inodes[st.inode]
}

// zeros is the chunk that a hole stands for.
var zeros = sync.OnceValues(func() (blob.Blob, blob.Hash) {
	chunk := blob.Blob{Data: make([]byte, maxChunk)}
	return chunk, chunk.Hash()
})

func allZero(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }

// isHole reports whether a whole chunk of a file, starting at an offset, holds no data.
func isHole(fd int, at int64) bool {
	next, err := unix.Seek(fd, at, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) { // there is no more data
		next, err = unix.Seek(fd, 0, io.SeekEnd)
	}
	return err == nil && next >= at+maxChunk
}

// read returns fewer bytes than wanted only at the file's end. The bytes are valid until the
// next read.
func (s *saver) read(fd int, at int64, wanted int) ([]byte, error) {
	if cap(s.chunk) < wanted {
		s.chunk = make([]byte, min(2*wanted, maxChunk))
	}
	data := s.chunk[:0]
	for len(data) < wanted {
		n, err := retry(func() (int, error) { return unix.Pread(fd, data[len(data):wanted], at+int64(len(data))) })
		if n <= 0 {
			return data, err
		}
		data = data[:len(data)+n]
	}
	return data, nil
}
