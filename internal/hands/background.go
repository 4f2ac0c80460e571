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

// A harness saves what tool calls change. This file saves what background jobs change. The
// node that runs the sandbox does so without a brain, whichever harness the session uses.

// The last save before a stop is tried this many times, with this pause between attempts.
const (
	lastSaveAttempts = 3
	lastSavePause    = time.Second
)

// A backgroundSaver saves one sandbox on behalf of the session that owns it.
type backgroundSaver struct {
	*handle
	custody store.Custody

	// Set by connect.
	guest  *guest.Link
	syncer *mounts.Syncer
}

var (
	// errNothingToSave means that a sandbox has no files here that could be newer than those stored.
	errNothingToSave = errors.New("the sandbox has nothing to save")
	errFilesGone     = fmt.Errorf("%w: its files are lost, or on a node that is not running", errNothingToSave)
)

func (p *Pool) newBackgroundSaver(ctx context.Context, s *slot) (*backgroundSaver, error) {
	custody, err := p.Store.Custody(ctx, s.id)
	if errors.Is(err, store.ErrFenced) {
		return nil, errNothingToSave
	}
	if err != nil {
		return nil, err
	}
	s.record.CompareAndSwap(nil, &custody.Sandbox)
	return &backgroundSaver{handle: &handle{SessionSandboxes: &SessionSandboxes{pool: p}, lease: custody.Lease, slot: s}, custody: custody}, nil
}

// connect links to the guest of the slot, which must be locked. If the guest has exited but
// its files remain, connect starts a new guest to read them.
func (c *backgroundSaver) connect(ctx context.Context) error {
	s := c.slot
	provider, err := c.pool.provider(s.record.Load())
	if err != nil {
		return err
	}
	if s.hand != nil && !s.hand.Alive() {
		s.unlink()
	}
	if s.hand == nil && isRoamer(provider) {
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
	c.syncer = s.syncer.Load()
	return nil
}

// saveAll stores the outputs, the memories and the workdir, and reports whether any had
// changed. A failure of one does not keep the others from being saved.
func (c *backgroundSaver) saveAll(ctx context.Context) (changed bool, err error) {
	changed, err = c.saveMounts(ctx)
	if !c.custody.Attached {
		return changed, err // the sandbox's checkpoints are about to be deleted
	}
	// A checkpoint that is logged again tells the session that an earlier failure is over.
	recovered := err == nil && c.slot.saveFailed.Load()
	failure := c.save(ctx, c.guest, func(last blob.Root, saved checkpoint.Summary) error {
		current := c.isCurrent(last, saved.Root)
		changed = changed || !current
		if current && !recovered {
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

func (c *backgroundSaver) saveMounts(ctx context.Context) (changed bool, err error) {
	if err := c.guest.FindStale(ctx); err != nil {
		return false, err
	}
	folders, err := c.folders(ctx)
	if err != nil {
		return false, err
	}
	return c.syncer.Flush(ctx, folders)
}

// reportFailure logs a failed save, for clients and for forks, unless the previous save
// failed too.
func (c *backgroundSaver) reportFailure(ctx context.Context, failure error) error {
	// An active session learns of lost files at its next call. An archived session has no next
	// call.
	if errors.Is(failure, errFilesGone) && c.custody.Sandbox.Fate != store.Stop {
		return nil
	}
	if !isSandboxFault(ctx, failure) {
		return nil
	}
	alreadyReported := c.slot.saveFailed.Swap(true)
	if alreadyReported {
		return nil
	}
	cause := failure.Error()
	if outage, ok := errors.AsType[*store.Outage](failure); ok {
		cause = outage.Cause // the full error would reveal hosts and paths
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

// saveBeforeStop prepares a locked slot's sandbox to be stopped. It kills the background
// jobs first, so that nothing is written after the save, and returns how many processes they
// had. After an error the sandbox must not be stopped yet: its files are not saved, and
// their loss is not logged.
func (p *Pool) saveBeforeStop(ctx context.Context, s *slot) (jobs int, err error) {
	defer func() {
		if err != nil {
			s.unlink() // so that the sandbox exits by itself if nobody tries again
		}
	}()
	c, err := p.newBackgroundSaver(ctx, s)
	if errors.Is(err, errNothingToSave) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	for attempt := 1; ; attempt++ {
		err = c.connect(ctx)
		if err == nil {
			ended, _ := c.guest.EndJobs(ctx) // an older guest cannot, and is saved with its jobs running
			jobs += ended
			_, err = c.saveAll(ctx)
		}
		final := errors.Is(err, errNothingToSave) || errors.Is(err, sandbox.ErrTooLarge) || attempt == lastSaveAttempts
		if final || !isSandboxFault(ctx, err) {
			return jobs, errors.Join(ctx.Err(), c.reportFailure(ctx, err))
		}
		select {
		case <-time.After(lastSavePause):
		case <-ctx.Done():
		}
	}
}

// saveNow saves a sandbox and leaves it running. Calls may be running on it.
func (p *Pool) saveNow(ctx context.Context, s *slot) (changed, failed bool, err error) {
	var c *backgroundSaver
	err = s.locked.with(ctx, func() (err error) {
		c, err = p.newBackgroundSaver(ctx, s)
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
	return changed, err != nil, errors.Join(ctx.Err(), c.reportFailure(ctx, err))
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

// swapTicket sets the slot's save ticket, and reports whether that changed it.
func (p *Pool) swapTicket(s *slot, ticket int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	other := s.ticket != ticket
	s.ticket = ticket
	return other
}

// inBackground runs a job until the pool is closed. [Pool.Tend] returns its error.
func (p *Pool) inBackground(job func(context.Context) error) {
	p.backgroundJobs.Go(func() {
		err := job(p.ctx)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.failure == nil {
			p.failure = err
		}
	})
}
