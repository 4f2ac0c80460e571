package hands

import (
	"context"
	"fmt"
	"time"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/sandbox"
)

// The longest that a provider may take to start a sandbox, and a hand to save
// or restore its workdir.
const (
	provisionLimit = 5 * time.Minute
	transferLimit  = time.Hour
)

// guestOf returns the link to the guest behind a hand, through any wrappers. It returns
// nil for a hand that has no guest, such as a device, which only runs calls.
func guestOf(hand sandbox.Hand) *guest.Link {
	link, _ := sandbox.As[*guest.Link](hand)
	return link
}

// link returns a hand whose workdir is ready for calls.
func (h *hold) link(ctx context.Context) (hand sandbox.Hand, err error) {
	s := h.slot
	if s.box.Load() == nil {
		box, err := h.pool.Store.Sandbox(ctx, s.id)
		if err == nil {
			_, err = h.pool.provider(&box)
		}
		if err != nil {
			return nil, err
		}
		s.box.Store(&box)
	}
	if err := h.pool.admit(ctx, s, h.yield); err != nil {
		return nil, err
	}
	err = s.locked.with(ctx, func() error {
		if s.hand != nil && !s.hand.Alive() {
			s.unlink()
		}
		if s.ready && !h.placed {
			// It may have gone on elsewhere since this node last had a call for it.
			err := store.Patiently(ctx, func() (err error) {
				s.ready, err = h.pool.Store.Here(ctx, s.id)
				return err
			})
			if err != nil {
				return err
			}
		}
		if !s.ready {
			if err := h.prepare(ctx); err != nil {
				return err
			}
		}
		hand = s.hand
		s.ready = true
		h.placed = true
		return nil
	})
	return hand, err
}

// prepare gives the locked slot a hand that has the session's workdir.
func (h *hold) prepare(ctx context.Context) error {
	s := h.slot
	start, err := h.pool.Store.Starting(ctx, h.lease)
	if err != nil {
		return err
	}
	s.origin = start.Origin
	if start.Stale {
		if err := h.pool.drop(ctx, s, store.Stray{Provider: s.box.Load().Provider}); err != nil {
			return err
		}
	}
	found, err := h.provision(ctx)
	if err == nil && found != "" && s.origin != "" && found != s.origin {
		// Calls have run in other files since the session left these.
		s.unlink()
		if err = h.pool.providerOf(s).Destroy(ctx, s.id); err == nil {
			found, err = h.provision(ctx)
		}
	}
	if old := guestOf(s.hand); err == nil && old != nil && found == "" && !old.CanAdopt() {
		// The workdir may hold files that were never saved. A new guest can keep them.
		s.unlink()
		if err = h.pool.providerOf(s).Stop(ctx, s.id); err == nil {
			found, err = h.provision(ctx)
		}
	}
	link := guestOf(s.hand)
	if err != nil || link == nil || found != "" {
		return err
	}
	if err := h.restore(ctx, link); err != nil {
		s.unlink() // it cannot tell whether the restore has finished after all
		return fmt.Errorf("restoring the workspace: %w", err)
	}
	return nil
}

// moveIn makes some files the session's workdir. That waits until a call is
// about to change them, so that a server which starts once without its old
// files, on a disk not yet mounted, does not cost the session those.
func (h *hold) moveIn(ctx context.Context, origin string) error {
	s := h.slot
	return s.locked.with(ctx, func() (err error) {
		if origin != s.origin {
			if err = h.pool.Store.SetOrigin(ctx, h.lease, origin); err == nil {
				s.origin = origin
			}
		}
		return err
	})
}

// provision makes sure that the slot has a hand, and returns its files' origin.
func (h *hold) provision(ctx context.Context) (origin string, err error) {
	s := h.slot
	if s.hand == nil {
		spec, err := h.spec(ctx)
		if err == nil && spec.Layer != "" {
			err = h.pool.awaitLayer(ctx, *s.box.Load())
		}
		if err != nil {
			return "", err
		}
		ctx, cancel := context.WithTimeout(ctx, provisionLimit)
		defer cancel()
		hand, err := h.pool.providerOf(s).Provision(ctx, spec)
		if err != nil {
			return "", err
		}
		h.pool.attach(s, hand)
	}
	return instanceOf(s.hand).Files, nil
}

func (h *hold) restore(ctx context.Context, link *guest.Link) error {
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	root, err := h.pool.Store.LastCheckpoint(ctx, h.lease.Sandbox)
	if err != nil {
		return err
	}
	if root == (blob.Hash{}) && h.slot.origin == "" {
		// Nothing is stored yet, so any files are the provider's or have never been saved.
		return link.Adopt(ctx)
	}
	return link.Restore(ctx, root, h.pool.Store.Blobs(h.lease))
}
