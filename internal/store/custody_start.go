package store

import (
	"context"
	"errors"

	"github.com/wakeful/wakeful/session"
)

// ErrOnOtherNode means that another running node has a sandbox.
var ErrOnOtherNode = errors.New("another node has the sandbox")

// CustodyLease returns the lease under which this node starts and uses a sandbox without a
// brain. It is that of a [Custody], and is valid once [Store.Starting] has accepted it.
func CustodyLease(box Sandbox) Lease {
	return Lease{Tenant: box.Tenant, Session: box.Owner, Sandbox: box.ID, Epoch: custodyEpoch}
}

// startInCustody is [Store.Starting] for a [CustodyLease]. It never takes a sandbox from a
// running node.
func (s *Store) startInCustody(ctx context.Context, lease Lease) (start Start, err error) {
	err = s.Write(ctx, lease.Tenant, func(tx *Tx) error {
		// Archiving, deleting and detaching all lock the owner's head, so none can overtake this.
		owner, err := tx.Head(lease.Session)
		if err != nil {
			return err
		}
		if owner.State.Status == session.Terminated || !owner.Uses(lease.Sandbox) {
			return ErrDetached
		}
		elsewhere, err := tx.onOtherHost(lease.Sandbox)
		if err != nil {
			return err
		}
		if elsewhere {
			return ErrOnOtherNode
		}
		start.Stale, err = tx.take(lease.Sandbox)
		if err != nil {
			return err
		}
		return tx.row(`UPDATE sandboxes SET live = TRUE WHERE id = $1 AND fate = '' RETURNING origin`, lease.Sandbox).scan(&start.Origin)
	})
	if errors.Is(err, ErrNotFound) {
		return start, ErrDetached
	}
	return start, err
}
