// Package triggers lists what must commit together with the entries of a session's log:
// the webhooks that announce them, the outcomes in the session's document, the session's
// place in a work queue, and the wake that it offers to a remote harness.
//
// The store runs the triggers in the transaction of every append, and refuses to append
// without them. So no code that appends has to know of them.
package triggers

import (
	"slices"

	"github.com/wakeful/wakeful/internal/service/wakes"
	"github.com/wakeful/wakeful/internal/service/workqueue"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// All is the value for [store.Config.Triggers].
var All = &store.Triggers{
	BeforeInput: []store.InputTrigger{workqueue.BeforeInput},
	AfterAppend: []store.AppendTrigger{queueWebhooks, updateOutcomes, workqueue.AfterAppend, wakes.AfterAppend},
}

func queueWebhooks(tx *store.Tx, h *store.Head, entries []session.Entry) error {
	for _, e := range entries {
		if err := tx.Announce(wire.Announcements(h.ID, e)...); err != nil {
			return err
		}
	}
	return nil
}

// updateOutcomes keeps the outcomes in the session's document, since they are too large
// for the fold that every append writes.
func updateOutcomes(tx *store.Tx, h *store.Head, entries []session.Entry) error {
	if !slices.ContainsFunc(entries, wire.MovesOutcome) {
		return nil
	}
	return tx.UpdateSession(h, func(s *wire.Session) {
		for _, e := range entries {
			if wire.MovesOutcome(e) {
				s.OutcomeEvaluations.Apply(e)
			}
		}
	})
}
