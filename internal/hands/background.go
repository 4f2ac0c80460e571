package hands

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/hands/mounts"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// A harness saves what calls change. What background jobs change is saved here, with
// no brain and whatever the harness, by the node that has the sandbox.

// The last save before a stop is tried so often, with this pause.
const (
	lastSaveAttempts = 3
	lastSavePause    = time.Second
)

// A custodian saves one sandbox in its owner's name.
type custodian struct {
	*hold
	custody store.Custody

	// Set by connect.
	guest  *guest.Link
	mirror *mounts.Mirror
}

var (
	// errNothingToSave means that a sandbox has no files here that could be newer than those stored.
	errNothingToSave = errors.New("the sandbox has nothing to save")
	errFilesGone     = fmt.Errorf("%w: its files are lost, or on a node that is not running", errNothingToSave)
)

func (p *Pool) custodianOf(ctx context.Context, s *slot) (*custodian, error) {
	custody, err := p.Store.Custody(ctx, s.id)
	if errors.Is(err, store.ErrFenced) {
		return nil, errNothingToSave
	}
	if err != nil {
		return nil, err
	}
	s.box.CompareAndSwap(nil, &custody.Sandbox)
	return &custodian{hold: &hold{SessionSandboxes: &SessionSandboxes{pool: p}, lease: custody.Lease, slot: s}, custody: custody}, nil
}

// connect finds the hand of the slot, which must be locked. If that has ended and
// its files have outlasted it, another is started to read them.
func (c *custodian) connect(ctx context.Context) error {
	s := c.slot
	provider, err := c.pool.provider(s.box.Load())
	if err != nil {
		return err
	}
	if s.hand != nil && !s.hand.Alive() {
		s.unlink()
	}
	if s.hand == nil && roams(provider) {
		joined, err := provider.Join(ctx, s.id)
		if errors.Is(err, sandbox.ErrNotRunning) {
			return errFilesGone
		}
		if err != nil {
			return err
		}
		c.pool.attach(s, joined)
	}
	origin, err := c.provision(ctx)
	if err != nil {
		return err
	}
	link := guestOf(s.hand)
	if link == nil || origin != c.custody.Origin {
		return errFilesGone
	}
	c.guest = link
	c.mirror = s.mirror.Load()
	return nil
}

// saveAll stores the outputs, the memories and the workdir, and reports whether any had
// changed. A failure of one does not keep the others from being saved.
func (c *custodian) saveAll(ctx context.Context) (changed bool, err error) {
	changed, err = c.saveMounts(ctx)
	if !c.custody.Attached {
		return changed, err // its checkpoints are about to go
	}
	// A checkpoint that is logged again tells the session that an earlier failure is over.
	recovered := err == nil && c.slot.saveFailed.Load()
	failure := c.save(ctx, c.guest, func(last blob.Root, saved checkpoint.Summary) error {
		stands := c.stands(last, saved.Root)
		changed = changed || !stands
		if stands && !recovered {
			return nil
		}
		return c.pool.Store.AddBackgroundCheckpoint(ctx, c.lease, saved.Root)
	})
	err = errors.Join(err, failure)
	if err == nil {
		c.slot.saveFailed.Store(false)
	}
	return changed, err
}

func (c *custodian) saveMounts(ctx context.Context) (changed bool, err error) {
	if err := c.guest.FindStale(ctx); err != nil {
		return false, err
	}
	folders, err := c.folders(ctx)
	if err != nil {
		return false, err
	}
	return c.mirror.Flush(ctx, folders)
}

// report logs a save's failure, for clients and for forks, unless the last one failed too.
func (c *custodian) report(ctx context.Context, failure error) error {
	// A session that goes on learns of lost files at its next call. An archived one has none.
	if errors.Is(failure, errFilesGone) && c.custody.Sandbox.Fate != store.Stop {
		return nil
	}
	if !broken(ctx, failure) || c.slot.saveFailed.Swap(true) {
		return nil
	}
	cause := failure.Error()
	if outage, ok := errors.AsType[*store.Outage](failure); ok {
		cause = outage.Cause // its details name hosts and paths
	}
	err := c.pool.Store.FailBackgroundCheckpoint(ctx, c.lease, cause, func(hand wire.Hand) session.Entry {
		return warning("%s could not be saved: %s. What background jobs have written since the last checkpoint is only in the sandbox.", hand.Describe("The files"), cause)
	})
	if err != nil {
		c.slot.saveFailed.Store(false)
	}
	if errors.Is(err, store.ErrFenced) {
		return nil
	}
	return err
}

func warning(format string, args ...any) session.Entry {
	return session.Warning(session.ErrorDetail{Type: "unknown_error", Message: fmt.Sprintf(format, args...)})
}

// windDown readies a locked slot's sandbox for its stop. It ends the jobs first, so that
// nothing is written after the save, and returns how many processes they had. After an
// error the sandbox must not be stopped yet: neither its files nor their loss is on record.
func (p *Pool) windDown(ctx context.Context, s *slot) (jobs int, err error) {
	defer func() {
		if err != nil {
			s.unlink() // so that it ends by itself if nobody tries again
		}
	}()
	c, err := p.custodianOf(ctx, s)
	if errors.Is(err, errNothingToSave) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	for attempt := 1; ; attempt++ {
		err = c.connect(ctx)
		if err == nil {
			ended, _ := c.guest.EndJobs(ctx) // an older hand cannot, and is saved with its jobs running
			jobs += ended
			_, err = c.saveAll(ctx)
		}
		final := errors.Is(err, errNothingToSave) || errors.Is(err, sandbox.ErrTooLarge) || attempt == lastSaveAttempts
		if final || !broken(ctx, err) {
			return jobs, errors.Join(ctx.Err(), c.report(ctx, err))
		}
		select {
		case <-time.After(lastSavePause):
		case <-ctx.Done():
		}
	}
}

// saveNow saves a sandbox and leaves it running. Calls may be running on it.
func (p *Pool) saveNow(ctx context.Context, s *slot) (changed, failed bool, err error) {
	var c *custodian
	err = s.locked.with(ctx, func() (err error) {
		c, err = p.custodianOf(ctx, s)
		if err != nil {
			return err
		}
		p.mu.Lock()
		live := p.live[s]
		p.mu.Unlock()
		if !live {
			return errors.New("this server has left the sandbox to a later one")
		}
		return c.connect(ctx)
	})
	switch {
	case errors.Is(err, errNothingToSave):
		return false, false, nil
	case c == nil:
		return false, true, err
	case err == nil:
		changed, err = c.saveAll(ctx)
	}
	return changed, err != nil, errors.Join(ctx.Err(), c.report(ctx, err))
}

// serveSaves begins the saves that forks, exports and archives wait for.
func (p *Pool) serveSaves(ctx context.Context) error {
	tickets, err := p.Store.WantedSaves(ctx)
	for id, ticket := range tickets {
		s := p.enter(id)
		if !p.swapTicket(s, ticket) {
			p.release(s)
			continue
		}
		p.inBackground(func(ctx context.Context) error {
			defer p.release(s)
			_, _, err := p.saveNow(ctx, s)
			if err == nil {
				err = p.Store.ServedSave(ctx, id, ticket)
			}
			if err != nil {
				p.swapTicket(s, 0) // so that it is begun again
			}
			return err
		})
	}
	return err
}

// swapTicket reports whether the slot had another.
func (p *Pool) swapTicket(s *slot, ticket int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	other := s.ticket != ticket
	s.ticket = ticket
	return other
}

// inBackground runs a job until the pool is closed. [Pool.Tend] returns its error.
func (p *Pool) inBackground(job func(context.Context) error) {
	p.tending.Go(func() {
		err := job(p.ctx)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.failure == nil {
			p.failure = err
		}
	})
}
