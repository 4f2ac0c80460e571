package store

import (
	"context"
	"errors"
)

// SQLite overwrites a deleted row with zeros, which for one row of 30 MB would hold
// up every commit for half a second and take as much room again. Such a row is
// deleted unzeroed: its pages only go on the free list, and the scrubber's shrinking
// then overwrites or cuts off every page there.
//
// Meanwhile a free page may be used again, and must not bring its old bytes along.
// SQLite starts such a page from zeros, unless it has the page in its cache or the
// page is a trunk, one of those that hold the list itself. So the cache is dropped,
// and each transaction that can make a trunk of an unzeroed page wipes the trunks.

// commitUnzeroed commits a write by itself, since no other may use the pages that it frees.
func (w *writer) commitUnzeroed(ctx context.Context, job *write) error {
	return w.between(ctx, func() error {
		err := w.set(`secure_delete = FAST`)
		if err == nil {
			err = w.commitAlone(job)
		}
		return errors.Join(err, w.set(`secure_delete = ON`), w.set(`shrink_memory`))
	})
}

func (w *writer) commitAlone(job *write) error {
	err := w.do("BEGIN IMMEDIATE")
	if err == nil {
		err = job.run(context.Background(), w.db)
	}
	if err == nil {
		err = wipeTrunks(&job.tx)
	}
	if err == nil {
		err = w.do("COMMIT")
	}
	if err != nil {
		_ = w.do("ROLLBACK") // fails if the error has rolled back already
		return err
	}
	job.notify()
	return nil
}
