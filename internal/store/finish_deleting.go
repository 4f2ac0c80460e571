package store

import (
	"context"
	"errors"
	"math"
)

// FinishDeleting does at once what [Store.Collect] would do for deleted objects over many
// calls. It is for a server that is closing, when no other may open the database later.
func (s *Store) FinishDeleting(ctx context.Context) error {
	for {
		left, err := s.View(ctx, "").column(`SELECT id FROM trash LIMIT 1`)
		if err != nil {
			return err
		}
		if len(left) == 0 {
			break
		}
		if err := s.collectTrash(ctx); err != nil {
			return err
		}
	}
	if err := errors.Join(s.collectBlobs(ctx), s.collectObjects(ctx)); err != nil {
		return err
	}
	if e, isSQLite := s.engine.(*sqlite); isSQLite && s.scrubber.erased.Load() {
		return s.scrubber.finish(ctx, e)
	}
	return nil
}

// finish scrubs for the last time. Most server runs erase something, such as a replaced
// checkpoint, so it reads a large file to its end only if trash was removed.
func (s *scrubber) finish(ctx context.Context, e *sqlite) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	steps := stepsPerCall
	if s.removedTrash.Load() {
		steps = math.MaxInt
	}
	anew := !s.noted.Swap(true)
	if anew || !s.done {
		s.done, err = e.scrubFor(ctx, anew, steps)
	}
	return err
}
