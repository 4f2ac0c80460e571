package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// This file has the rows of the work queue. Package workqueue has its rules.

// Work is an item of a self-hosted environment's queue. A session has at most one
// that has not stopped, and an item changes only under the lock on its session's head.
type Work struct {
	wire.Work
	Tenant    string
	KeyID     string    // of the key that it was last offered to
	WorkerID  string    // of the worker that it was last offered to
	OfferedAt time.Time // zero if it has not been
	ExpiresAt time.Time // zero unless a worker has it
	RanCalls  bool      // its worker has run a call, and so has the session's files
	tokenHash string

	// The reservation is written with a new item, and only [View.NextWork] reads it.
	ReservedFor   string // a worker's id
	ReservedUntil int64  // in microseconds since 1970
}

// Offer records that a poll was offered the item. The token replaces that of any earlier
// poll.
func (w *Work) Offer(keyID, workerID, token string) {
	w.KeyID = keyID
	w.OfferedAt = ids.Now()
	w.WorkerID = workerID
	w.tokenHash = hashKey(token)
}

const selectWork = `SELECT doc, workspace_id, key_id, offered_at, expires_at, token_hash, worker_id, ran_calls FROM work`

func scanWork(rows *sql.Rows) (*Work, error) {
	var w Work
	var doc []byte
	var offered, expires int64
	if err := rows.Scan(&doc, &w.Tenant, &w.KeyID, &offered, &expires, &w.tokenHash, &w.WorkerID, &w.RanCalls); err != nil {
		return nil, err
	}
	if offered > 0 {
		w.OfferedAt = time.UnixMicro(offered)
	}
	if expires > 0 {
		w.ExpiresAt = time.UnixMicro(expires)
	}
	return &w, json.Unmarshal(doc, &w.Work)
}

// works leaves out the items of deleted sessions.
func (v View) works(r Range, condition string, args ...any) (list []*Work, more bool, err error) {
	var c clause
	c.and(condition, args...)
	c.and(notTrashed("work.session_id"))
	return rowsIn(v, selectWork, &c, r, scanWork)
}

func (v View) firstWork(condition string, args ...any) (*Work, error) {
	found, _, err := v.works(Range{Limit: 1}, condition, args...)
	if len(found) == 0 || err != nil {
		return nil, cmp.Or(err, ErrNotFound)
	}
	return found[0], nil
}

// Work returns one of an environment's items, or [ErrNotFound].
func (v View) Work(environmentID, id string) (*Work, error) {
	return v.firstWork("id = ? AND environment_id = ? AND workspace_id = ?", id, environmentID, v.tenant)
}

const queuedIn = "environment_id = ? AND workspace_id = ? AND state = 'queued'"

// OldestWork returns the oldest queued item, or [ErrNotFound].
func (v View) OldestWork(environmentID string) (*Work, error) {
	return v.firstWork(queuedIn, environmentID, v.tenant)
}

// A WorkFilter says which queued items a worker may have.
type WorkFilter struct {
	WorkerID      string
	OfferedBefore time.Time // an item that was offered since then is left out

	// OnlyReserved leaves out all but the items that are reserved for the worker.
	OnlyReserved bool
	// TakeFromAbsent includes the items that are reserved for workers which are gone.
	TakeFromAbsent bool
}

// NextWork returns the oldest queued item that passes a filter, or [ErrNotFound].
func (v View) NextWork(environmentID string, f WorkFilter) (*Work, error) {
	const open = queuedIn + " AND offered_at < ?"
	if f.OnlyReserved {
		return v.firstWork(open+" AND reserved_for <> '' AND reserved_for = ?", environmentID, v.tenant, f.OfferedBefore.UnixMicro(), f.WorkerID)
	}
	now := time.Now().UnixMicro()
	presentAt := now
	if !f.TakeFromAbsent {
		presentAt = 0 // so that a worker which seems gone still counts
	}
	return v.firstWork(open+` AND (reserved_for = ? OR reserved_until < ? OR NOT EXISTS (
		SELECT 1 FROM workers home WHERE home.environment_id = work.environment_id AND home.id = work.reserved_for AND home.present_until > ?))`,
		environmentID, v.tenant, f.OfferedBefore.UnixMicro(), f.WorkerID, now, presentAt)
}

// WorkOf returns the item, of any tenant, that a token was given out for, or [ErrNotFound].
func (s *Store) WorkOf(ctx context.Context, token string) (*Work, error) {
	return s.View(ctx, "").firstWork("token_hash = ?", hashKey(token))
}

// Works returns an environment's items in a range of ids, and whether it holds more.
func (v View) Works(environmentID string, r Range) ([]*Work, bool, error) {
	return v.works(r, "environment_id = ? AND workspace_id = ?", environmentID, v.tenant)
}

// SessionsAtWork returns the ids of the sessions that an environment's workers have taken.
func (v View) SessionsAtWork(environmentID string) ([]string, error) {
	return v.column(`SELECT session_id FROM work WHERE expires_at > 0 AND environment_id = $1 AND workspace_id = $2`, environmentID, v.tenant)
}

// QueuedWork counts an environment's queued items, and those among them that have been offered.
func (v View) QueuedWork(environmentID string) (all, offered int, err error) {
	err = v.row(`SELECT count(*), count(nullif(offered_at, 0)) FROM work WHERE environment_id = $1 AND workspace_id = $2 AND state = 'queued'`,
		environmentID, v.tenant).scan(&all, &offered)
	return all, offered, err
}

// ExpiredWork returns some items, of any tenant, whose leases have run out.
func (s *Store) ExpiredWork(ctx context.Context) ([]*Work, error) {
	expired, _, err := s.View(ctx, "").works(Range{Limit: rowsPerWrite}, "expires_at > 0 AND expires_at < ?", time.Now().UnixMicro())
	return expired, err
}

const notStopped = `state IN ('queued', 'starting', 'active', 'stopping')`

// OpenWork returns a session's item that has not stopped, or [ErrNotFound].
func (v View) OpenWork(sessionID string) (*Work, error) {
	return v.firstWork("session_id = ? AND "+notStopped, sessionID)
}

// LastWorker returns the id of the last worker that ran a call for a session, or "" if none is known.
func (v View) LastWorker(environmentID, sessionID string) (string, error) {
	found, err := v.column(`SELECT worker_id FROM work WHERE session_id = $1 AND environment_id = $2 AND ran_calls ORDER BY id DESC LIMIT 1`,
		sessionID, environmentID)
	if len(found) == 0 {
		return "", err
	}
	return found[0], err
}

// AddWork stores a new item, and wakes the polls that are subscribed to its environment.
func (tx *Tx) AddWork(w *Work) error {
	tx.onCommit = append(tx.onCommit, func() { tx.feed.publish(w.EnvironmentID, Update{}) })
	return tx.PutWork(w)
}

// PutWork stores an item.
func (tx *Tx) PutWork(w *Work) error {
	return tx.exec(`
		INSERT INTO work (id, workspace_id, environment_id, session_id, state, offered_at, expires_at, key_id, token_hash, doc,
			worker_id, ran_calls, reserved_for, reserved_until)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
		ON CONFLICT (id) DO UPDATE SET state = $5, offered_at = $6, expires_at = $7, key_id = $8, token_hash = $9, doc = $10, worker_id = $11, ran_calls = $12`,
		w.ID, tx.tenant, w.EnvironmentID, w.Data.ID, w.State, max(w.OfferedAt.UnixMicro(), 0), max(w.ExpiresAt.UnixMicro(), 0),
		w.KeyID, w.tokenHash, string(wire.JSON(w.Work)), w.WorkerID, w.RanCalls, w.ReservedFor, w.ReservedUntil)
}

// dropOpenWork takes a deleted session out of its queue. Its stopped items, of which
// there may be one for each turn, go with the trash.
func (tx *Tx) dropOpenWork(h *Head) error {
	return tx.exec(`DELETE FROM work WHERE session_id = $1 AND `+notStopped, h.ID)
}

// A Worker is a remote process that sessions wait for.
type Worker struct {
	EnvironmentID, ID string

	Patience time.Duration // how long its sessions wait for it
	Declared bool          // the worker set Patience itself

	ArrivedAt    time.Time // the worker has been in touch since this time
	PresentUntil time.Time // the worker counts as gone after this time
}

// Worker returns one of an environment's workers, or [ErrNotFound].
func (v View) Worker(environmentID, id string) (Worker, error) {
	w := Worker{EnvironmentID: environmentID, ID: id}
	var patience, arrived, until int64
	err := v.row(`SELECT declared, patience, arrived_at, present_until FROM workers WHERE environment_id = $1 AND id = $2`,
		environmentID, id).scan(&w.Declared, &patience, &arrived, &until)
	if err != nil {
		return Worker{}, err
	}
	w.Patience = time.Duration(patience) * time.Microsecond
	w.ArrivedAt = time.UnixMicro(arrived)
	w.PresentUntil = time.UnixMicro(until)
	return w, nil
}

// CountWorkers returns how many workers of an environment are on record.
func (v View) CountWorkers(environmentID string) (count int, err error) {
	err = v.row(`SELECT count(*) FROM workers WHERE environment_id = $1`, environmentID).scan(&count)
	return count, err
}

// PutWorker creates or replaces a worker.
func (tx *Tx) PutWorker(w Worker) error {
	return tx.exec(`
		INSERT INTO workers (workspace_id, environment_id, id, declared, patience, arrived_at, present_until) VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (environment_id, id) DO UPDATE SET declared = $4, patience = $5, arrived_at = $6, present_until = $7`,
		tx.tenant, w.EnvironmentID, w.ID, w.Declared, w.Patience.Microseconds(), w.ArrivedAt.UnixMicro(), w.PresentUntil.UnixMicro())
}

// DeleteWorkers removes the tenant's workers that were gone before a time.
func (tx *Tx) DeleteWorkers(goneBefore time.Time) error {
	return tx.exec(`DELETE FROM workers WHERE present_until < $1 AND workspace_id = $2`, goneBefore.UnixMicro(), tx.tenant)
}
