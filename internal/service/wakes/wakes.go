// Package wakes holds the rules for remote harnesses: loops in other processes, which dial in.
// Package outside defines the terms, and the entries that they work through.
//
// The brain hands a turn to such a harness by logging that a wake has begun. A trigger then
// keeps a row for that wake until it ends. A process claims the row, which gives it a lease,
// and keeps the lease by heartbeats. Under the lease it asks for effects. This package only logs
// those and waits for their answers: the brain performs them, as it does its own.
//
// When a lease runs out, the next process to claim the wake runs its loop from the start. It
// asks for the same effects under the same keys, and is given the logged answers.
package wakes

import (
	"errors"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/session"
)

// A Service serves the processes of remote harnesses.
type Service struct {
	Store *store.Store

	waiting waitingClaims
}

// AfterAppend opens, pauses, offers again or ends a session's wake, as the entries just appended require.
func AfterAppend(tx *store.Tx, h *store.Head, entries []session.Entry) error {
	name, remote := outside.RemoteName(h.State.Harness)
	if !remote {
		return nil
	}
	for _, e := range entries {
		var err error
		switch {
		case e.Type == session.WakeBegun:
			err = tx.PutWake(&store.Wake{SessionID: h.ID, Harness: name, ID: e.ID, Seq: e.Seq})
		case e.Type == session.StatusRunning, e.Type == session.StatusRescheduled:
			err = setPaused(tx, h.ID, false)
		case pauses(e):
			err = setPaused(tx, h.ID, true)
		case stops(e):
			err = tx.DeleteWake(h.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stops reports whether an entry pauses or ends the open wake.
func stops(e session.Entry) bool {
	return e.Type == session.WakeEnded || e.Type == session.StatusIdle || e.Type == session.StatusTerminated
}

// pauses reports whether an entry leaves the session idle in the middle of its turn.
func pauses(e session.Entry) bool {
	if e.Type != session.StatusIdle {
		return false
	}
	reason := gjson.GetBytes(e.Body, "stop_reason.type").Str
	return reason == session.RequiresAction || reason == session.BudgetReached
}

// setPaused ends the lease on a wake that is paused, because a pause can last for days.
func setPaused(tx *store.Tx, sessionID string, paused bool) error {
	w, err := tx.Wake(sessionID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil || w.Paused == paused {
		return err
	}
	w.Paused = paused
	return endLease(tx, w)
}
