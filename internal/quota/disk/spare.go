package disk

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

const (
	maxSpareBytes = 32 << 20

	// spareSlice is how much of the spare is given up at a time. Whatever has
	// filled the disk may take what the server does not use at once.
	spareSlice = 2 << 20
)

// SpareSize returns the full size of a [Spare]. With less than that free the disk counts as
// full, so the room that a spare releases never admits new data.
func (r Room) SpareSize() int64 { return min(r.LowestFloor(), maxSpareBytes) }

// Full reports whether what is left must be kept for interrupting and deleting.
func (r Room) Full() bool { return r.Free < r.SpareSize() }

// A Spare is a file that only takes up disk space. Only Wakeful respects the reserve, so the
// spare is what the server has left when another program has filled the disk.
type Spare struct {
	mu   sync.Mutex
	dir  string
	path string
}

// OpenSpare returns the spare of a directory that the caller owns. On a disk with
// no room, it gives up enough for a server to start.
func OpenSpare(dir string) *Spare {
	s := &Spare{dir: dir, path: filepath.Join(dir, "spare")}
	space, err := Stat(dir)
	if err == nil && space.Bytes.Free < spareSlice {
		s.Release()
	}
	return s
}

// Release gives up a slice of the spare, and reports whether there was any.
func (s *Spare) Release() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.held()
	return held > 0 && os.Truncate(s.path, max(held-spareSlice, 0)) == nil
}

// Refill grows the spare towards its full size, and leaves the server room to work.
func (s *Spare) Refill() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	space, err := Stat(s.dir)
	if err != nil {
		return err
	}
	held := s.held()
	size := min(space.Bytes.SpareSize(), held+space.Bytes.Free-2*spareSlice)
	if size <= held {
		return nil
	}
	file, err := os.OpenFile(s.path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(allocate(file, size), file.Close())
}

// held returns the room that the spare takes. It counts blocks as well as the size, because
// the spare in a copied data directory may be a sparse file.
func (s *Spare) held() int64 {
	info, err := os.Stat(s.path)
	if err != nil {
		return 0
	}
	return min(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512)
}

// fill takes room by writing. The bytes are random, since zeros may be compressed away.
func fill(file *os.File, size int64) error {
	if _, err := io.CopyN(file, rand.Reader, size); err != nil {
		return err
	}
	return file.Sync() // some file systems count the blocks only then
}
