package wakes

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/session"
)

// A Conflict tells a process that it cannot go on with a wake. Clients match its code.
type Conflict struct {
	Code    string
	message string
}

func (c *Conflict) Error() string { return c.message + " (" + c.Code + ")" }

var (
	errLeaseLost = &Conflict{"lease_lost", "the lease has ended, or another process has the wake; drop it and claim again"}
	errPaused    = &Conflict{"wake_paused", "the session waits for a confirmation, a result or a higher budget; drop the wake, which is offered again when the session goes on"}
	errOver      = &Conflict{"wake_over", "the wake has ended; drop it and claim another"}
	errKeyReused = &Conflict{"key_reused", "the effect's key was used for something else in this wake; a loop must ask for the same things each time that it runs"}
)

// A Holder is a process that says it has the lease on a wake.
type Holder struct {
	Tenant, SessionID, WakeID string

	KeyID   string
	Harness string // the only harness that the key may serve, or empty for any
	Lease   string
}

// leaseOf returns the text by which a holder names a wake's present lease.
func leaseOf(w *store.Wake) string { return fmt.Sprintf("lease_%d_%s", w.Epoch, w.Nonce) }

// CheckSession reports a session as not found unless it runs on the named remote harness.
// The empty name stands for any session of the tenant.
func CheckSession(v store.View, sessionID, harness string) error {
	head, err := v.Head(sessionID)
	if err == nil && harness != "" && head.State.Harness != outside.RemotePrefix+harness {
		err = store.ErrNotFound
	}
	return refusal.OrMissing(err, "session", sessionID)
}

// Check returns the wake, if the holder does have its lease. In a transaction, that stays so.
func (h Holder) Check(v store.View) (*store.Wake, error) {
	w, err := v.Wake(h.SessionID)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, h.whyNotOpen(v)
	case err != nil:
		return nil, err
	case w.ID != h.WakeID, h.Harness != "" && h.Harness != w.Harness, h.Lease == "":
		return nil, h.whyNotOpen(v)
	case w.Paused:
		return nil, errPaused
	case w.KeyID != h.KeyID, h.Lease != leaseOf(w), w.FreeFor >= 0:
		return nil, errLeaseLost
	}
	return w, nil
}

// whyNotOpen returns the error for a holder that names no open wake which it may see, or no lease.
func (h Holder) whyNotOpen(v store.View) error {
	if err := CheckSession(v, h.SessionID, h.Harness); err != nil {
		return err
	}
	if h.Lease == "" {
		return refusal.Invalid("the request has no %s header; send the lease that the claim gave", wire.LeaseHeader)
	}
	entryType, err := v.EntryType(h.SessionID, h.WakeID)
	if err == nil && entryType != session.WakeBegun {
		err = store.ErrNotFound
	}
	if err != nil {
		return refusal.OrMissing(err, "wake", h.WakeID)
	}
	return errOver
}

// Heartbeat renews a lease, and returns its term.
func (s *Service) Heartbeat(ctx context.Context, h Holder) (term time.Duration, err error) {
	err = s.Store.Write(ctx, h.Tenant, func(tx *store.Tx) error {
		w, err := h.Check(tx.View)
		if err != nil {
			return err
		}
		term = w.Term
		return tx.PutWake(w)
	})
	return term, err
}

// Release ends a lease, so that another process can claim the wake at once.
func (s *Service) Release(ctx context.Context, h Holder) error {
	return s.Store.Write(ctx, h.Tenant, func(tx *store.Tx) error {
		w, err := h.Check(tx.View)
		if err != nil {
			return err
		}
		return endLease(tx, w)
	})
}

func endLease(tx *store.Tx, w *store.Wake) error {
	w.KeyID = ""
	w.Term = 0
	return tx.PutWake(w)
}

// awayAfter is how long a wake waits for a process before its session says so.
const awayAfter = 10 * time.Second

// ReportAway logs, once for each, that the harnesses of wakes which nobody claims are away.
func ReportAway(ctx context.Context, db *store.Store) error {
	unclaimed, err := db.UnclaimedWakes(ctx, awayAfter)
	for _, seen := range unclaimed {
		failure := db.Write(ctx, seen.Tenant, func(tx *store.Tx) error {
			head, w, err := lockUnclaimed(tx, seen)
			if err != nil || w.Away {
				return err
			}
			if err := tx.MarkWakeAway(w.SessionID); err != nil {
				return err
			}
			_, err = tx.AppendTask(head, presence(session.HarnessAway, w))
			return err
		})
		if !errors.Is(failure, store.ErrNotFound) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// presence returns an entry which says that a wake's harness is away, or is back.
func presence(entryType string, w *store.Wake) session.Entry {
	return session.NewPrivate(entryType, map[string]string{"wake": w.ID})
}

// lockUnclaimed locks a wake that was seen to need a process. It returns [store.ErrNotFound]
// if a process has had the wake since, or none is needed any more.
func lockUnclaimed(tx *store.Tx, seen *store.Wake) (*store.Head, *store.Wake, error) {
	head, err := tx.Head(seen.SessionID)
	if err != nil {
		return nil, nil, err
	}
	w, err := tx.Wake(seen.SessionID)
	if err != nil {
		return nil, nil, err
	}
	if w.ID != seen.ID || w.Epoch != seen.Epoch || !w.Wanted() || w.KeyID != "" && w.FreeFor < 0 {
		return nil, nil, store.ErrNotFound
	}
	return head, w, nil
}
