package store

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"time"

	"github.com/wakeful/wakeful/session"
)

var (
	// ErrNoWork means that a session needs no brain, or has another.
	ErrNoWork = errors.New("the session has no work for this brain")
	// ErrFenced means that a lease has passed to someone else.
	ErrFenced = errors.New("the lease on the session is lost")
	// ErrBehind means that the log has entries which a brain has not seen.
	ErrBehind = errors.New("the log has moved on")
)

// A Lease is the right to decide for a session. Another node may take it once its holder's
// heartbeats stop, by the database's clock. The epoch is what keeps two holders from both
// writing.
type Lease struct {
	Tenant, Session string
	Sandbox         string // the main hand's sandbox, unless the holder sets another hand's
	Epoch           int64

	Harness string // the name of the session's harness

	// MidTurn says that the last holder left a turn unfinished.
	MidTurn bool

	// confirmed holds a time at or after which the lease was seen to be this node's.
	// The copies of a lease share it.
	confirmed *atomic.Pointer[time.Time]

	lazy bool // the first write under the lease takes it
}

// These extend the query fragments in nodes.go, with this node's life as $2. A session's
// home is the node that has its most shared sandbox. If no live host has one of its
// sandboxes, any node is its home.
const (
	home = `coalesce((SELECT b.node FROM hands h JOIN sandboxes b ON b.id = h.sandbox_id WHERE h.session_id = sessions.id AND b.node IN ` + hosts + `
		ORDER BY (SELECT count(*) FROM hands o WHERE o.sandbox_id = b.id) DESC, b.id LIMIT 1), $1)`
	claimable = `needs_brain AND id NOT IN ` + onHold + ` AND (lease_holder = $2 OR lease_holder NOT IN ` + lives + ` AND ` + home + ` = $1)`

	// Raising the epoch ends a lease just as a takeover would.
	endLeases = `UPDATE sessions SET lease_holder = '', lease_epoch = lease_epoch + 1 WHERE `
)

// Claim takes the lease on a session that needs a brain, or returns [ErrNoWork]. A node may
// claim a session again, which fences its earlier lease.
func (s *Store) Claim(ctx context.Context, sessionID string) (Lease, error) {
	lease := Lease{Session: sessionID, confirmed: new(atomic.Pointer[time.Time])}
	lease.confirmed.Store(new(time.Now()))
	err := s.writeRetrying(ctx, "", func(tx *Tx) error {
		err := tx.row(`UPDATE sessions SET lease_holder = $2, lease_epoch = lease_epoch + 1 WHERE id = $3 AND `+claimable+` RETURNING workspace_id`,
			s.node.id, s.node.life, sessionID).scan(&tx.tenant)
		if err != nil {
			return err
		}
		return lease.describe(tx.View)
	})
	if errors.Is(err, ErrNotFound) {
		err = ErrNoWork
	}
	return lease, err
}

// ClaimLazily is [Store.Claim] for a node's brain, which never holds two leases on a
// session. On SQLite no other brain competes, so a free lease is taken by the first write
// under it, and a turn begins one commit sooner.
func (s *Store) ClaimLazily(ctx context.Context, sessionID string) (Lease, error) {
	if s.member == nil {
		lease := Lease{Session: sessionID, lazy: true}
		v := s.View(ctx, "")
		err := v.row(`SELECT workspace_id FROM sessions WHERE id = $1 AND needs_brain AND lease_holder = '' AND id NOT IN `+onHold, sessionID).scan(&v.tenant)
		if err == nil && lease.describe(v) == nil {
			lease.Epoch++
			return lease, nil
		}
	}
	return s.Claim(ctx, sessionID)
}

func (l *Lease) describe(v View) error {
	head, err := v.Head(l.Session)
	if err == nil {
		l.Tenant = v.tenant
		l.Sandbox = head.sandboxID
		l.Epoch = head.epoch
		l.Harness = head.State.Harness
		l.MidTurn = head.State.MidTurn()
	}
	return err
}

// A Decision is what a brain appends.
type Decision struct {
	After   int64           // the position of the last entry that the brain has seen
	Entries []session.Entry // stamped to follow that one
	Done    bool            // the brain has nothing left to do, and gives up the lease

	Snapshot []byte // the harness's state after the entries, if a snapshot is due
}

// Decide appends a brain's decision, or returns [ErrFenced] or [ErrBehind]. After any other
// error the decision may or may not have committed, and it is safe to retry.
func (s *Store) Decide(ctx context.Context, lease Lease, d Decision) error {
	return s.Write(ctx, lease.Tenant, func(tx *Tx) error {
		head, err := tx.leased(lease)
		if err != nil {
			return err
		}
		if head.Seq != d.After {
			return ErrBehind
		}
		head.unread = false
		head.needsBrain = !d.Done
		if d.Done {
			if err := tx.exec(endLeases+`id = $1`, head.ID); err != nil {
				return err
			}
		}
		if err := tx.append(head, d.Entries); err != nil || d.Snapshot == nil {
			return err
		}
		return tx.putSnapshot(head, d.Snapshot)
	})
}

// leased returns the head of a lease's session, or [ErrFenced].
func (tx *Tx) leased(lease Lease) (*Head, error) {
	head, err := tx.Head(lease.Session)
	if err == nil && lease.lazy && head.epoch+1 == lease.Epoch {
		head.epoch = lease.Epoch
		head.held = true
		err = tx.exec(`UPDATE sessions SET lease_holder = $2, lease_epoch = $3 WHERE id = $1`, head.ID, tx.store.node.life, head.epoch)
	}
	// Ending a lease also raises the epoch by one, so a matching epoch is not enough for a
	// lazy lease.
	if errors.Is(err, ErrNotFound) || err == nil && (head.epoch != lease.Epoch || lease.lazy && !head.held) {
		return nil, ErrFenced
	}
	return head, err
}

// Confirm returns once no other node can have taken a claimed lease, or with [ErrFenced].
// Call it just before an effect. It costs one write after heartbeats were missed, and otherwise nothing.
func (s *Store) Confirm(ctx context.Context, lease Lease) error {
	if s.member == nil {
		return nil
	}
	if lease.confirmed == nil {
		return ErrFenced // it was never claimed
	}
	for !s.member.covers(*lease.confirmed.Load()) {
		began := time.Now()
		err := s.writeRetrying(ctx, lease.Tenant, func(tx *Tx) error {
			_, err := tx.leased(lease)
			return err
		})
		if err != nil {
			return err
		}
		lease.confirmed.Store(&began)
		if !s.member.covers(began) && !pause(ctx, reconnectEvery) {
			return ctx.Err()
		}
	}
	return nil
}

// A Candidate is a session that this node holds or could claim.
type Candidate struct {
	Session string
	Held    bool
	Unread  bool // the session has input that its brain may not have been notified of
}

// Claimable lists the sessions that this node holds or could claim, the oldest first.
func (s *Store) Claimable(ctx context.Context) (list []Candidate, err error) {
	query := `SELECT id, lease_holder = $2, unread FROM sessions WHERE ` + claimable + ` ORDER BY id`
	err = s.View(ctx, "").each(query, []any{s.node.id, s.node.life}, func(rows *sql.Rows) error {
		var c Candidate
		err := rows.Scan(&c.Session, &c.Held, &c.Unread)
		list = append(list, c)
		return err
	})
	return list, err
}
