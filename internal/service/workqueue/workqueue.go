// Package workqueue holds the rules of a self-hosted environment's queue.
//
// A worker is a remote process that runs a session's tool calls. It finds the session
// through a work item, which is queued whenever the session has a use for a worker.
// A session has at most one item that has not stopped. When an item stops, the calls
// that its worker may have begun get a result that says so.
//
// A worker polls and is offered an item with a token, acknowledges it, and then keeps it
// by sending heartbeats. The first heartbeat decides which worker has the item.
//
// A session's files are on its home: the last worker that ran a call for it. Its next
// item is reserved for that worker, as long as the worker is present.
package workqueue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// AfterAppend queues or stops a session's item, as the entries just appended require.
func AfterAppend(tx *store.Tx, h *store.Head, entries []session.Entry) error {
	if hasWorkerHand(entries, session.HandDetached) {
		if err := stopOpenItem(tx, h); err != nil {
			return err
		}
	}
	return enqueueIfNeeded(tx, h, hasWorkerHand(entries, session.HandAttached))
}

// hasWorkerHand reports whether an entry of a type is about a worker's hand.
func hasWorkerHand(entries []session.Entry, entryType string) bool {
	return slices.ContainsFunc(entries, func(e session.Entry) bool {
		return e.Type == entryType && wire.As[wire.Hand](e.Private).Worker
	})
}

// enqueueIfNeeded queues an item for a session that has a use for a worker, unless it has one.
// For an archived session, it stops an item that no worker has taken.
func enqueueIfNeeded(tx *store.Tx, h *store.Head, justAttached bool) error {
	hand := h.State.Worker()
	if hand == nil {
		return nil
	}
	hasCall := slices.ContainsFunc(h.State.Asks, func(a projection.Ask) bool { return a.Worker && !a.Confirmation })
	needed := justAttached || h.Busy() || hasCall
	archived := h.State.Status == session.Terminated
	if !needed && !archived {
		return nil
	}
	open, err := tx.OpenWork(h.ID)
	switch {
	case err == nil && archived && !open.Taken(): // a worker that has it sees the session end
		return stop(tx, h, open, false)
	case !errors.Is(err, store.ErrNotFound):
		return err
	case archived:
		return nil
	}
	return enqueue(tx, hand.EnvironmentID, h.ID)
}

func enqueue(tx *store.Tx, environmentID, sessionID string) error {
	now := ids.Now()
	w := &store.Work{Work: wire.Work{
		Type:          "work",
		ID:            ids.At("work", now),
		EnvironmentID: environmentID,
		State:         wire.WorkQueued,
		Metadata:      wire.Metadata{},
		CreatedAt:     wire.Time{Time: now},
	}}
	w.Data.Type = "session"
	w.Data.ID = sessionID
	if err := reserveForHome(tx, w); err != nil {
		return err
	}
	return tx.AddWork(w)
}

// stopOpenItem stops a session's item after its worker's hand has been detached. No call is
// open on that hand.
func stopOpenItem(tx *store.Tx, h *store.Head) error {
	w, err := tx.OpenWork(h.ID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return stop(tx, h, w, false)
}

// Change stores what fn makes of an item. If that stops the item, the calls that its
// worker may have begun are closed before the session's work is offered again.
func Change(tx *store.Tx, environmentID, id string, fn func(*store.Work) error) (*store.Work, error) {
	w, err := tx.Work(environmentID, id)
	if err != nil {
		return nil, err
	}
	h, err := tx.Head(w.Data.ID)
	if err != nil {
		return nil, err
	}
	w, err = tx.Work(environmentID, id) // again, now that the head's lock keeps it from changing
	if err != nil {
		return nil, err
	}
	before := w.Work
	if err := fn(w); err != nil {
		return nil, err
	}
	if w.State != wire.WorkStopped || before.State == wire.WorkStopped {
		return w, tx.PutWork(w)
	}
	return w, stop(tx, h, w, before.Taken())
}

func stop(tx *store.Tx, h *store.Head, w *store.Work, closeCalls bool) error {
	w.State = wire.WorkStopped
	w.StoppedAt = &wire.Time{Time: ids.Now()}
	w.ExpiresAt = time.Time{}
	if err := tx.PutWork(w); err != nil {
		return err
	}
	var results []session.Entry
	usedFiles := false
	for _, call := range h.Asks() {
		// A worker may run custom tools too, and does not say which.
		if closeCalls && call.Result && !call.Confirmation {
			results = append(results, lostResult(call))
			usedFiles = usedFiles || call.Worker
		}
	}
	if len(results) == 0 {
		return enqueueIfNeeded(tx, h, false)
	}
	var err error
	if usedFiles {
		results, err = becomeHome(tx, w, results)
		if err != nil {
			return err
		}
	}
	_, err = tx.AppendInput(h, results...)
	return err
}

// lostResult closes a call whose worker will never answer.
func lostResult(call projection.Ask) session.Entry {
	note := modeltext.Aside("the worker that had this call stopped or was lost. " + modeltext.OutcomeUnknown + " Another may lack its files, and will have a new shell.")
	e := session.NewEvent(session.AgentToolResult, session.ToolResult{ToolUseID: call.ID, Content: []model.Block{note}, IsError: true})
	e.Thread = call.Thread
	e.Surfaced = call.Thread != ""
	return e
}

// Expire stops the items whose leases have run out.
func Expire(ctx context.Context, db *store.Store) error {
	expired, err := db.ExpiredWork(ctx)
	for _, w := range expired {
		failure := db.Write(ctx, w.Tenant, func(tx *store.Tx) error {
			_, err := Change(tx, w.EnvironmentID, w.ID, stopIfExpired)
			return err
		})
		if !errors.Is(failure, store.ErrNotFound) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func stopIfExpired(w *store.Work) error {
	if w.ExpiresAt.Before(time.Now()) { // or else a heartbeat has just come
		w.State = wire.WorkStopped
	}
	return nil
}

// BeforeInput returns the entries to log for an input. They differ from the input only for
// the first result from a worker that was not the session's home.
func BeforeInput(tx *store.Tx, h *store.Head, input []session.Entry) ([]session.Entry, error) {
	if len(input) == 0 || input[0].Type != session.UserToolResult {
		return input, nil
	}
	w, err := tx.OpenWork(h.ID)
	if errors.Is(err, store.ErrNotFound) {
		return input, nil
	}
	if err != nil || !w.Taken() {
		return input, err
	}
	return becomeHome(tx, w, slices.Clone(input))
}

// becomeHome makes an item's worker the session's home, and returns the entries to log for
// its results. If the home was another worker, the entries tell the model and the client of
// the move.
func becomeHome(tx *store.Tx, w *store.Work, results []session.Entry) ([]session.Entry, error) {
	if w.RanCalls {
		return results, nil
	}
	home, err := tx.LastWorker(w.EnvironmentID, w.Data.ID)
	if err != nil {
		return nil, err
	}
	w.RanCalls = true
	if home != "" && home != w.WorkerID {
		const moved = "moved to another worker, because the one that ran its earlier calls is gone or stayed busy. " +
			"The files of those calls are not on this one, unless the two share storage."
		// The text goes with a result, since a note could land in the middle of a model's request.
		first := wire.As[session.ToolResult](results[0].Body)
		first.Content = append(first.Content, modeltext.Aside("before this call, the session "+moved))
		results[0].Body = wire.JSON(first)
		results = append(results, session.Warning(session.ErrorDetail{Type: "unknown_error", Message: "The session has " + moved}))
	}
	return results, tx.PutWork(w)
}
