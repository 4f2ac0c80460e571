package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Work is an item of a self-hosted environment's queue. A session has at most one
// that has not stopped, and an item changes only under the lock on its session's head.
type Work struct {
	wire.Work
	Workspace string
	KeyID     string    // of the key that it was last offered to
	OfferedAt time.Time // zero if it has not been
	ExpiresAt time.Time // zero unless a worker has it
	tokenHash string

	workerID string // of the worker that it was last offered to
	ranCalls bool

	// These are written with a new item, and only [View.NextWork] reads them.
	reservedFor   string // a worker's id
	reservedUntil int64
}

// Offer notes a poll, whose token replaces that of any earlier one.
func (w *Work) Offer(keyID, workerID, token string) {
	w.KeyID = keyID
	w.OfferedAt = ids.Now()
	w.workerID = workerID
	w.tokenHash = hashKey(token)
}

const selectWork = `SELECT doc, workspace_id, key_id, offered_at, expires_at, token_hash, worker_id, ran_calls FROM work`

func scanWork(rows *sql.Rows) (*Work, error) {
	var w Work
	var doc []byte
	var offered, expires int64
	if err := rows.Scan(&doc, &w.Workspace, &w.KeyID, &offered, &expires, &w.tokenHash, &w.workerID, &w.ranCalls); err != nil {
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
	return v.firstWork("id = ? AND environment_id = ? AND workspace_id = ?", id, environmentID, v.workspace)
}

const queuedIn = "environment_id = ? AND workspace_id = ? AND state = 'queued'"

// OldestWork returns the oldest queued item, or [ErrNotFound].
func (v View) OldestWork(environmentID string) (*Work, error) {
	return v.firstWork(queuedIn, environmentID, v.workspace)
}

// NextWork returns the oldest queued item that has not been offered since a time and
// that a worker may have, or [ErrNotFound]. [Store.NotePoll] says whether it has settled.
func (v View) NextWork(environmentID string, since time.Time, poller Poller, settled bool) (*Work, error) {
	const open = queuedIn + " AND offered_at < ?"
	if poller.Full {
		return v.firstWork(open+" AND reserved_for <> '' AND reserved_for = ?", environmentID, v.workspace, since.UnixMicro(), poller.ID)
	}
	now := time.Now().UnixMicro()
	presentAt := now
	if !settled {
		presentAt = 0 // so that a worker which seems gone still counts
	}
	return v.firstWork(open+` AND (reserved_for = ? OR reserved_until < ? OR NOT EXISTS (
		SELECT 1 FROM workers home WHERE home.environment_id = work.environment_id AND home.id = work.reserved_for AND home.present_until > ?))`,
		environmentID, v.workspace, since.UnixMicro(), poller.ID, now, presentAt)
}

// WorkOf returns the item, of any workspace, that a token was given out for, or [ErrNotFound].
func (s *Store) WorkOf(ctx context.Context, token string) (*Work, error) {
	return s.View(ctx, "").firstWork("token_hash = ?", hashKey(token))
}

// Works returns an environment's items in a range of ids, and whether it holds more.
func (v View) Works(environmentID string, r Range) ([]*Work, bool, error) {
	return v.works(r, "environment_id = ? AND workspace_id = ?", environmentID, v.workspace)
}

// SessionsAtWork returns the ids of the sessions that an environment's workers have taken.
func (v View) SessionsAtWork(environmentID string) ([]string, error) {
	return v.column(`SELECT session_id FROM work WHERE expires_at > 0 AND environment_id = $1 AND workspace_id = $2`, environmentID, v.workspace)
}

// QueuedWork counts an environment's queued items, and those among them that have been offered.
func (v View) QueuedWork(environmentID string) (all, offered int, err error) {
	err = v.row(`SELECT count(*), count(nullif(offered_at, 0)) FROM work WHERE environment_id = $1 AND workspace_id = $2 AND state = 'queued'`,
		environmentID, v.workspace).scan(&all, &offered)
	return all, offered, err
}

func (tx *Tx) putWork(w *Work) error {
	return tx.exec(`
		INSERT INTO work (id, workspace_id, environment_id, session_id, state, offered_at, expires_at, key_id, token_hash, doc,
			worker_id, ran_calls, reserved_for, reserved_until)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
		ON CONFLICT (id) DO UPDATE SET state = $5, offered_at = $6, expires_at = $7, key_id = $8, token_hash = $9, doc = $10, worker_id = $11, ran_calls = $12`,
		w.ID, tx.workspace, w.EnvironmentID, w.Data.ID, w.State, max(w.OfferedAt.UnixMicro(), 0), max(w.ExpiresAt.UnixMicro(), 0),
		w.KeyID, w.tokenHash, string(wire.JSON(w.Work)), w.workerID, w.ranCalls, w.reservedFor, w.reservedUntil)
}

// ChangeWork stores what fn makes of an item. If that stops it, the calls that its
// worker may have begun are closed before the session's work is offered again.
func (tx *Tx) ChangeWork(environmentID, id string, fn func(*Work) error) (*Work, error) {
	w, err := tx.Work(environmentID, id)
	if err != nil {
		return nil, err
	}
	h, err := tx.Head(w.Data.ID)
	if err == nil {
		w, err = tx.Work(environmentID, id) // again, now that it cannot change
	}
	if err != nil {
		return nil, err
	}
	before := w.Work
	if err := fn(w); err != nil {
		return nil, err
	}
	if w.State != wire.WorkStopped || before.State == wire.WorkStopped {
		return w, tx.putWork(w)
	}
	return w, tx.stopWork(h, w, before.Taken())
}

func (tx *Tx) stopWork(h *Head, w *Work, closeCalls bool) error {
	w.State = wire.WorkStopped
	w.StoppedAt = &wire.Time{Time: ids.Now()}
	w.ExpiresAt = time.Time{}
	if err := tx.putWork(w); err != nil {
		return err
	}
	var results []session.Entry
	usedFiles := false
	for _, ask := range h.State.Asks {
		// A worker may run custom tools too, and does not say which.
		if closeCalls && ask.Result && !ask.Confirmation && h.State.Status != session.Terminated {
			said := prompt.Aside("the worker that had this call stopped or was lost. " + prompt.OutcomeUnknown + " Another may lack its files, and will have a new shell.")
			e := wire.Event(session.AgentToolResult, wire.ToolResult{ToolUseID: ask.ID, Content: []model.Block{said}, IsError: true})
			e.Thread = ask.Thread
			e.Surfaced = ask.Thread != ""
			results = append(results, e)
			usedFiles = usedFiles || ask.Worker
		}
	}
	if len(results) == 0 {
		return tx.summonWorker(h, false)
	}
	var err error
	if usedFiles {
		results, err = tx.ranCalls(w, results)
	}
	if err == nil {
		_, err = tx.AppendInput(h, results...)
	}
	return err
}

const notStopped = `state IN ('queued', 'starting', 'active', 'stopping')`

func (tx *Tx) openWork(h *Head) (*Work, error) {
	return tx.firstWork("session_id = ? AND "+notStopped, h.ID)
}

// dropOpenWork takes a deleted session out of its queue. Its stopped items, of which
// there may be one for each turn, go with the trash.
func (tx *Tx) dropOpenWork(h *Head) error {
	return tx.exec(`DELETE FROM work WHERE session_id = $1 AND `+notStopped, h.ID)
}

// summonWorker queues an item for a session that has a use for a worker, unless it has one.
func (tx *Tx) summonWorker(h *Head, newHand bool) error {
	hand := h.State.Worker()
	if hand == nil {
		return nil
	}
	due := newHand || h.Busy() || slices.ContainsFunc(h.State.Asks, func(a projection.Ask) bool { return a.Worker && !a.Confirmation })
	ended := h.State.Status == session.Terminated
	if !due && !ended {
		return nil
	}
	switch w, err := tx.openWork(h); {
	case err == nil && ended && !w.Taken(): // a worker that has it sees the session end
		return tx.stopWork(h, w, false)
	case !errors.Is(err, ErrNotFound):
		return err
	case ended:
		return nil
	}
	at := ids.Now()
	w := &Work{Work: wire.Work{
		Type: "work", ID: ids.At("work", at), EnvironmentID: hand.EnvironmentID, State: wire.WorkQueued, Metadata: wire.Metadata{}, CreatedAt: wire.Time{Time: at},
	}}
	w.Data.Type = "session"
	w.Data.ID = h.ID
	if err := tx.reserve(w); err != nil {
		return err
	}
	tx.onCommit = append(tx.onCommit, func() { tx.feed.publish(w.EnvironmentID, Update{}) }) // for the polls that wait
	return tx.putWork(w)
}

// dismissWorker stops the item of a session whose worker's hand, with no call on it, has been detached.
func (tx *Tx) dismissWorker(h *Head) error {
	w, err := tx.openWork(h)
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return tx.stopWork(h, w, false)
}

// ExpireWork stops the items whose leases have run out.
func (s *Store) ExpireWork(ctx context.Context) error {
	lapsed, _, err := s.View(ctx, "").works(Range{Limit: rowsPerWrite}, "expires_at > 0 AND expires_at < ?", time.Now().UnixMicro())
	for _, w := range lapsed {
		failure := s.Write(ctx, w.Workspace, func(tx *Tx) error {
			_, err := tx.ChangeWork(w.EnvironmentID, w.ID, func(w *Work) error {
				if w.ExpiresAt.Before(time.Now()) { // or else a heartbeat has just come
					w.State = wire.WorkStopped
				}
				return nil
			})
			return err
		})
		if !errors.Is(failure, ErrNotFound) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
