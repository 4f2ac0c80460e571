package store

import (
	"context"
	"database/sql"
	"errors"
)

// ErrElsewhere means that a sandbox cannot come to this node while it is in use on another.
var ErrElsewhere = errors.New("another session is using this shared hand on another node; try again when that one is idle")

// A Start is what a node needs to know before it starts or joins a sandbox.
type Start struct {
	Origin string // identifies the files that are the sandbox's workdir
	Stale  bool   // the sandbox moved to another node while an instance ran here
}

// Starting records that a lease's sandbox is this node's, and may have processes
// from now on. It fails if the lease is lost or the hand detached, so that a doomed
// sandbox is never brought back. If the session belongs on another node, it gives
// the lease up.
func (s *Store) Starting(ctx context.Context, lease Lease) (start Start, err error) {
	if lease.Epoch == custodyEpoch {
		return s.startInCustody(ctx, lease)
	}
	var yielded bool
	err = s.writeRetrying(ctx, lease.Tenant, func(tx *Tx) error {
		if err := tx.checkLease(lease); err != nil {
			return err
		}
		elsewhere, err := tx.onOtherHost(lease.Sandbox)
		if err == nil && elsewhere {
			yielded, err = tx.yield(lease)
		}
		yielded = yielded && elsewhere
		if err != nil || yielded {
			return err
		}
		if start.Stale, err = tx.take(lease.Sandbox); err != nil {
			return err
		}
		return tx.row(`UPDATE sandboxes SET live = TRUE WHERE id = $1 RETURNING origin`, lease.Sandbox).scan(&start.Origin)
	})
	if err == nil && yielded {
		err = ErrFenced
	}
	return start, err
}

// onOtherHost locks a sandbox, and reports whether another host has it.
func (tx *Tx) onOtherHost(sandboxID string) (found bool, err error) {
	var node string
	if err := tx.row(`SELECT node FROM sandboxes WHERE id = $1 {for update}`, sandboxID).scan(&node); err != nil || node == tx.store.node.id {
		return false, err
	}
	err = tx.row(`SELECT $2 IN `+hosts, tx.store.node.id, node).scan(&found)
	return found, err
}

// yield gives up a lease so that the session's home node can claim it. If this node is the
// home, the sandbox must move here instead, which fails with [ErrElsewhere] while another
// session's turn is using it.
func (tx *Tx) yield(lease Lease) (yielded bool, err error) {
	me := tx.store.node
	if ended, err := tx.changes(endLeases+`id = $2 AND `+home+` <> $1`, me.id, lease.Session); err != nil || ended > 0 {
		tx.onCommit = append(tx.onCommit, func() { tx.feed.broadcast(Notice{Wake: lease.Session}) })
		return true, err
	}
	busy, err := tx.column(`SELECT s.id FROM `+busyHands+` AND h.sandbox_id = $3 AND s.lease_holder <> $2 AND s.lease_holder IN `+lives,
		me.id, me.life, lease.Sandbox)
	if len(busy) > 0 {
		err = ErrElsewhere
	}
	return false, err
}

// take makes a locked sandbox this node's, and reports whether an old instance of
// it may be running here. No lease from before the move can use it afterwards.
func (tx *Tx) take(sandboxID string) (stale bool, err error) {
	me := tx.store.node
	if me.id == "" {
		return false, nil
	}
	strayed, err := tx.changes(`INSERT INTO strays (node, sandbox_id, provider, origin, live)
		SELECT node, id, provider, origin, live FROM sandboxes WHERE id = $2 AND node NOT IN ('', $1)`, me.id, sandboxID)
	if err == nil && strayed > 0 {
		err = tx.exec(endLeases+`lease_holder NOT IN ('', $1) AND id IN (SELECT session_id FROM hands WHERE sandbox_id = $2)`, me.life, sandboxID)
		if err == nil {
			err = tx.row(`DELETE FROM strays WHERE node = $1 AND sandbox_id = $2 RETURNING live`, me.id, sandboxID).scan(&stale)
		}
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		return false, err
	}
	return stale, tx.exec(`UPDATE sandboxes SET node = $1 WHERE id = $2 AND node <> $1`, me.id, sandboxID)
}

// Take makes a sandbox this node's, unless another host has it or it is gone.
func (s *Store) Take(ctx context.Context, box Sandbox) (taken bool, err error) {
	if box.Node == s.node.id {
		return true, nil
	}
	err = s.Write(ctx, box.Tenant, func(tx *Tx) error {
		elsewhere, err := tx.onOtherHost(box.ID)
		taken = !elsewhere
		if err == nil && taken {
			_, err = tx.take(box.ID)
		}
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return taken && err == nil, err
}

// Here reports whether a sandbox is still this node's.
func (s *Store) Here(ctx context.Context, sandboxID string) (bool, error) {
	if s.node.id == "" {
		return true, nil
	}
	found, err := s.View(ctx, "").column(`SELECT id FROM sandboxes WHERE id = $1 AND node = $2`, sandboxID, s.node.id)
	return len(found) > 0, err
}

// Orphans returns the live sandboxes of idle sessions whose node has gone.
func (s *Store) Orphans(ctx context.Context) ([]Sandbox, error) {
	return s.View(ctx, "").sandboxes(`live AND fate = '' AND node <> $1 AND node NOT IN `+hosts+` AND `+unused, s.node.id)
}

// A Stray is what is left on this node of a sandbox that another node has taken.
type Stray struct {
	ID, Provider string
	Obsolete     bool // calls have since run on other files, or the sandbox is gone
}

// Strays returns the strays that must be stopped or, if obsolete, removed. A sandboxID, if
// given, narrows the search.
func (s *Store) Strays(ctx context.Context, sandboxID string) (list []Stray, err error) {
	const obsolete = `coalesce(b.origin <> s.origin, TRUE)`
	query := `SELECT s.sandbox_id, s.provider, ` + obsolete + ` FROM strays s LEFT JOIN sandboxes b ON b.id = s.sandbox_id
		WHERE s.node = $1 AND $2 IN ('', s.sandbox_id) AND (s.live OR ` + obsolete + `)`
	err = s.View(ctx, "").each(query, []any{s.node.id, sandboxID}, func(rows *sql.Rows) error {
		var stray Stray
		err := rows.Scan(&stray.ID, &stray.Provider, &stray.Obsolete)
		list = append(list, stray)
		return err
	})
	return list, err
}

// Cleared records that a stray has been dealt with.
func (s *Store) Cleared(ctx context.Context, stray Stray) error {
	change := `UPDATE strays SET live = FALSE`
	if stray.Obsolete {
		change = `DELETE FROM strays`
	}
	return s.exec(ctx, change+` WHERE node = $1 AND sandbox_id = $2`, s.node.id, stray.ID)
}
