package hands

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/sandbox"
)

// A SaveRequest asks for a checkpoint of a sandbox's workdir.
type SaveRequest struct {
	Sandbox string // empty for the session's main sandbox
	Turn    int    // the checkpoint replaces any earlier one of this turn

	// Keep preserves all earlier checkpoints. The new checkpoint is numbered after the
	// sandbox's last one. If the workdir has not changed, the last one is returned.
	Keep bool
}

// A Checkpoint is a saved state of a workdir.
type Checkpoint struct {
	Turn  int    // its number, which is its turn unless [SaveRequest.Keep] was set
	Root  string // the hash of its tree
	Files int64  // entries of every kind
	Bytes int64
}

// Unchanged reports whether a workdir is known to equal its last checkpoint, after a
// call on that instance. It is quick, and writes nothing.
func (g *SessionSandboxes) Unchanged(ctx context.Context, sandboxID string, instance Instance) bool {
	h := g.use(sandboxID)
	defer h.done()
	hand := h.slot.currentHand(ctx)
	link := guestOf(hand)
	if link == nil || hand.Instance() != instance.ID {
		return false
	}
	// This read must not retry through a database outage: the brain does that, and logs the
	// outage.
	last, err := h.pool.Store.View(ctx, h.lease.Tenant).NewestCheckpoint(h.lease.Sandbox)
	return err == nil && h.isCurrent(last, last.Hash) && link.Equals(ctx, last.Hash, h.pool.WorkdirSize)
}

// currentHand returns nil if the slot has none.
func (s *slot) currentHand(ctx context.Context) (current sandbox.Hand) {
	_ = s.locked.with(ctx, func() error { // fails only if ctx ends
		current = s.hand
		return nil
	})
	return current
}

func (h *handle) borrowed() bool { return h.slot.record.Load().Owner != h.lease.Session }

// isCurrent reports whether the last checkpoint can serve for a workdir with that root. A
// checkpoint taken by a borrowing session cannot serve for the owner, whose forks do not
// inherit it.
func (h *handle) isCurrent(last blob.Root, root blob.Hash) bool {
	return last.Hash == root && (h.borrowed() || last.Turn != store.BorrowedTurn)
}

// Save takes a checkpoint of a workdir. It returns the instance that answered, if any did.
func (g *SessionSandboxes) Save(ctx context.Context, want SaveRequest) (instance Instance, taken Checkpoint, err error) {
	h := g.use(want.Sandbox)
	defer h.doneSaving()
	hand, err := h.link(ctx)
	if err != nil {
		return instance, taken, err
	}
	link := guestOf(hand)
	if link == nil {
		return instanceOf(hand), taken, fmt.Errorf("saving this provider's workspaces: %w", errors.ErrUnsupported)
	}
	err = h.save(ctx, link, func(last blob.Root, saved checkpoint.Summary) (err error) {
		taken = Checkpoint{Turn: want.Turn, Root: saved.Root.String(), Files: saved.Files, Bytes: saved.Bytes}
		switch {
		case h.borrowed():
			err = h.pool.Store.Checkpoint(ctx, h.lease, store.BorrowedTurn, saved.Root)
		case !want.Keep:
			err = h.pool.Store.Checkpoint(ctx, h.lease, want.Turn, saved.Root)
		case h.isCurrent(last, saved.Root):
			taken.Turn = last.Turn
		default:
			taken.Turn, err = h.pool.Store.AddCheckpoint(ctx, h.lease, saved.Root)
		}
		return err
	})
	if ctx.Err() == nil {
		h.slot.saveFailed.Store(err != nil)
	}
	return instanceOf(hand), taken, err
}

// save stores the blobs of a workdir, and calls record to register them as a checkpoint.
func (h *handle) save(ctx context.Context, link *guest.Link, record func(last blob.Root, saved checkpoint.Summary) error) error {
	db := h.pool.Store
	return h.slot.saving.with(ctx, func() error {
		last, err := db.NewestCheckpoint(ctx, h.lease.Sandbox)
		if err != nil {
			return err
		}
		limited, cancel := context.WithTimeout(ctx, transferLimit)
		defer cancel()
		// Any checkpoint may refer to an object that the bucket has lost. A save with no base
		// sends everything again, which also repairs the checkpoints that share the object.
		base := last.Hash
		losses := db.LostObjects(h.lease.Tenant)
		if losses != h.slot.lossesSeen {
			base = blob.Hash{}
		}
		saved, err := link.Save(limited, base, db.Blobs(h.lease), h.pool.WorkdirSize)
		if errors.Is(err, store.ErrObjectLost) {
			losses = db.LostObjects(h.lease.Tenant)
			saved, err = link.Save(limited, blob.Hash{}, db.Blobs(h.lease), h.pool.WorkdirSize)
		}
		if err == nil {
			h.slot.lossesSeen = losses
			err = record(last, saved)
		}
		if err != nil {
			_ = db.AbandonCheckpoint(ctx, h.lease) // or else the next save or a delete does it
		}
		return err
	})
}
