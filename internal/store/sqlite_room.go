package store

import (
	"context"
	"errors"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

const (
	// maxUncopied is how many pages may wait in the write-ahead log of a nearly full disk
	// before removing rows stops adding to them.
	maxUncopied = 1024

	maxFreePages = 1024 // how many free pages a removal may leave to the scrubber
)

func (e *sqlite) admit(size int64) error { return admitOnDisk(e.dir, size) }

func (e *sqlite) write(ctx context.Context, job *write) error {
	return e.withSpare(func() error { return e.writer.write(ctx, job) })
}

func (e *sqlite) writeUnzeroed(ctx context.Context, job *write) error {
	return e.withSpare(func() error { return e.commitUnzeroed(ctx, job) })
}

// withSpare retries a commit that finds the disk full, for as long as room can be made. New
// data is refused well before the disk is full, so such a write ends some work or removes
// something.
func (e *sqlite) withSpare(commit func() error) error {
	for attempt := 0; ; attempt++ {
		releases := e.releases.Load()
		err := commit()
		if !outOfSpace(err) || e.admit(0) == nil {
			return err
		}
		// The first time, it may be enough to reuse the write-ahead log.
		if attempt > 0 && !e.releaseSpare(releases) {
			return err
		}
		_, _ = e.checkpoint() // the next attempt shows whether it has helped
	}
}

// releaseSpare frees a slice of the spare, unless another write has done so since the caller
// read the count of releases. So a whole group of failed writes costs one slice.
func (e *sqlite) releaseSpare(seen int64) bool {
	e.releasing.Lock()
	defer e.releasing.Unlock()
	if e.releases.Load() == seen && e.spare.Release() {
		e.releases.Add(1)
	}
	return e.releases.Load() != seen
}

// outOfSpace reports whether a write failed for lack of disk space, and certainly did not
// commit.
func outOfSpace(err error) bool {
	outage, ok := errors.AsType[*Outage](err)
	if !ok {
		return false
	}
	cause, ok := errors.AsType[*driver.Error](outage.err)
	return ok && (cause.Code() == codes.SQLITE_FULL || cause.Code() == codes.SQLITE_IOERR_SHMSIZE)
}

// checkpoint copies the write-ahead log into the database, beside the writer. It
// returns how many pages a reader has kept it from copying.
func (e *sqlite) checkpoint() (backlog int, err error) {
	var busy, logged, copied int
	err = e.scanLast(`PRAGMA wal_checkpoint(PASSIVE)`, &busy, &logged, &copied)
	return logged - copied, err
}

// keepsUp checkpoints a step's pages at once, and reports whether there is room for another
// step. Otherwise the writer would checkpoint the pages of several steps while every commit
// waits.
func (e *sqlite) keepsUp() bool {
	backlog, _ := e.checkpoint() // the next write meets the same fault, and can make room
	return backlog <= maxUncopied || e.admit(Bulk) == nil
}

// afterRemoval also returns freed pages to the file system as a removal goes on. SQLite
// searches its whole free list for each page that it returns, so a long list would be slow.
func (e *sqlite) afterRemoval(ctx context.Context) error {
	var free int
	if err := e.scanLast(`PRAGMA freelist_count`, &free); err != nil {
		return err
	}
	for shrunk := free < maxFreePages; e.keepsUp(); {
		if shrunk {
			return nil
		}
		var err error
		shrunk, err = e.shrink(ctx)
		e.scrubber.noted.Store(false) // pages have moved, so any sweep must begin again
		if err != nil {
			return err
		}
	}
	return &Outage{overloaded, errors.New("a long read keeps the write-ahead log from being reused")}
}
