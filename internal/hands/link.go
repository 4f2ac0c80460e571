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

// The longest that a provider may take to start a sandbox, and a guest to save or restore
// its workdir.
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
func (h *handle) link(ctx context.Context) (hand sandbox.Hand, err error) {
	s := h.slot
	if s.record.Load() == nil {
		record, err := h.pool.Store.Sandbox(ctx, s.id)
		if err == nil {
			_, err = h.pool.provider(&record)
		}
		if err != nil {
			return nil, err
		}
		s.record.Store(&record)
	}
	if err := h.pool.admit(ctx, s, h.yield); err != nil {
		return nil, err
	}
	err = s.locked.with(ctx, func() error {
		if s.hand != nil && !s.hand.Alive() {
			s.unlink()
		}
		if s.ready && !h.onThisNode {
			// The sandbox may have moved to another node since this node last ran a call on it.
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
		h.onThisNode = true
		return nil
	})
	return hand, err
}

// prepare gives the locked slot a hand that has the session's workdir.
func (h *handle) prepare(ctx context.Context) error {
	s := h.slot
	start, err := h.pool.Store.Starting(ctx, h.lease)
	if err != nil {
		return err
	}
	s.origin = start.Origin
	if start.Stale {
		if err := h.pool.dropStray(ctx, s, store.Stray{Provider: s.record.Load().Provider}); err != nil {
			return err
		}
	}
	found, err := h.provision(ctx)
	if err == nil && found != "" && s.origin != "" && found != s.origin {
		// These files are obsolete: the session has since run calls in another copy of the
		// workdir.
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
		s.unlink() // this link cannot tell whether the restore finished after all
		return fmt.Errorf("restoring the workspace: %w", err)
	}
	return nil
}

// commitOrigin records the files with this origin as the session's workdir. It is put off
// until a call is about to change them. That way, a server that starts once without its old
// files, on a disk not yet mounted, does not make the session lose the old files.
func (h *handle) commitOrigin(ctx context.Context, origin string) error {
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
func (h *handle) provision(ctx context.Context) (origin string, err error) {
	s := h.slot
	if s.hand == nil {
		spec, err := h.spec(ctx)
		if err == nil && spec.Layer != "" {
			err = h.pool.awaitLayer(ctx, *s.record.Load())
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

func (h *handle) restore(ctx context.Context, link *guest.Link) error {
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
