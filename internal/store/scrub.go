package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// scrubEvery keeps a run of deletes from costing a checkpoint each.
	scrubEvery = time.Second

	// A step holds up commits for this many pages of 4 KB at most.
	pagesPerStep = 256
	stepsPerCall = 64
)

// A scrubber knows whether deleted rows may linger in the engine's files. Its
// zero value assumes so, since a server that crashed may have left some.
type scrubber struct {
	noted    atomic.Bool // the engine has been told of every delete
	deferred atomic.Bool // something is left to the next server

	// What this process has done, for [Store.FinishDeleting].
	erased, removedTrash atomic.Bool

	mu   sync.Mutex
	done bool
	last time.Time
}

// erase schedules what this transaction deletes for scrubbing by a later [Store.Collect].
func (tx *Tx) erase() {
	tx.onCommit = append(tx.onCommit, func() {
		tx.store.scrubber.noted.Store(false)
		tx.store.scrubber.erased.Store(true)
	})
}

func (s *scrubber) run(ctx context.Context, e engine) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.last) < scrubEvery {
		return nil
	}
	restart := !s.noted.Swap(true)
	if restart || !s.done {
		s.done, err = e.scrub(ctx, restart)
		s.last = time.Now()
	}
	return err
}

// cleanStop is the file's user_version while it is closed with nothing to scrub.
// That spares the next server a sweep of every page.
const cleanStop = 1

// takeMark reports whether a file is marked with [cleanStop], and removes the mark.
func takeMark(ctx context.Context, db *sql.DB) (clean bool, err error) {
	err = db.QueryRowContext(ctx, `SELECT user_version = $1 FROM pragma_user_version`, cleanStop).Scan(&clean)
	if clean {
		_, err = db.ExecContext(ctx, `PRAGMA user_version = 0`)
	}
	return clean, err
}

// mark sets [cleanStop] if nothing is left to scrub. Call it once the writer has stopped.
func (s *scrubber) mark(e *sqlite) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.noted.Load() && s.done && !s.deferred.Load() {
		_, _ = e.exec(context.Background(), fmt.Sprint(`PRAGMA user_version = `, cleanStop)) // without the mark, the next server sweeps
	}
}

// A round is the progress of scrubbing SQLite's file.
type round struct {
	shrunk bool
	next   int // the next page to sweep; it wraps around, so that new deletes starve no page
	swept  int
}

// scrub does what secure_delete, which zeroes a deleted row, leaves undone.
func (e *sqlite) scrub(ctx context.Context, restart bool) (done bool, err error) {
	return e.scrubFor(ctx, restart, stepsPerCall)
}

// scrubFor is [sqlite.scrub] with a limit on the number of steps.
func (e *sqlite) scrubFor(ctx context.Context, restart bool, steps int) (done bool, err error) {
	if restart {
		e.round.shrunk = false
		e.round.swept = 0
	}
	// Shrinking moves pages, so it must be over before they are swept.
	for step := 0; err == nil && !done && step < steps; step++ {
		if e.round.shrunk {
			done, err = e.sweep(ctx)
		} else {
			e.round.shrunk, err = e.shrink(ctx)
		}
		if !e.keepsUp() {
			break
		}
	}
	emptied, failed := e.emptyJournal(ctx)
	err = errors.Join(err, failed)
	return done && emptied && err == nil, err
}

// scanLast runs a statement and scans its last row.
func (s *statements) scanLast(query string, into ...any) error {
	return s.each(context.Background(), query, nil, func(rows *sql.Rows) error { return rows.Scan(into...) })
}

// shrink gives some free pages back to the file system.
func (e *sqlite) shrink(ctx context.Context) (done bool, err error) {
	free := 0
	// Taking a trunk off the free list makes one of another page, which may be unzeroed.
	err = e.writeUnzeroed(ctx, &write{store: new(Store), fn: func(*Tx) error {
		return errors.Join(e.db.scanLast(fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, pagesPerStep)), e.db.scanLast(`PRAGMA freelist_count`, &free))
	}})
	return err == nil && free == 0, err
}

// sweep wipes the unused middle of some pages. When SQLite rebalances a page
// it leaves copies of rows there, which deleting those rows does not reach.
func (e *sqlite) sweep(ctx context.Context) (done bool, err error) {
	var pages int
	if err := e.scanLast(`PRAGMA page_count`, &pages); err != nil {
		return false, err
	}
	if e.round.swept >= pages || pages >= tableLeaf<<24 {
		return true, nil
	}
	if e.round.next < 1 || e.round.next > pages {
		e.round.next = 1
	}
	first, last := e.round.next, min(e.round.next+pagesPerStep-1, pages)

	// Most pages are clean, and finding that out need not hold up the writer.
	dirty, err := wiped(ctx, e.statements, first, last)
	if err == nil && len(dirty) > 0 {
		err = e.write(ctx, &write{store: new(Store), fn: func(tx *Tx) error {
			dirty, err := wiped(tx.ctx, tx.db, first, last)
			for number, page := range dirty {
				if err == nil {
					err = tx.exec(`UPDATE sqlite_dbpage SET data = $2 WHERE pgno = $1`, number, page)
				}
			}
			return err
		}})
	}
	if err == nil {
		e.round.next = last + 1
		e.round.swept += last + 1 - first
	}
	return false, err
}

// emptyJournal truncates the write-ahead log, which holds pages as they were.
func (e *sqlite) emptyJournal(ctx context.Context) (done bool, err error) {
	// A checkpoint that runs beside the writer leaves little for the step that blocks it.
	if _, err := e.checkpoint(); err != nil {
		return false, err
	}
	busy, frames := true, 0
	err = e.between(ctx, func() error {
		// A long reader, such as a backup, is not worth waiting for.
		return errors.Join(e.set(`busy_timeout(10)`), e.db.scanLast(`PRAGMA wal_checkpoint(TRUNCATE)`, &busy, &frames, &frames), e.set(busyTimeout))
	})
	return !busy, err
}
