package api

import (
	"encoding/json"

	"github.com/wakeful/wakeful/internal/service/input"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

type sentEvents struct {
	Data []json.RawMessage `json:"data"`
}

func (a *api) prepareEvents(r *request, in *wire.SendEvents) error {
	if r.caller().Role == wire.Worker {
		return input.FromWorker(r.Context(), in.Events)
	}
	return a.Content.ForSession(r.Context(), r.tenant, r.id(), in.Events)
}

func (a *api) sendEvents(tx *store.Tx, r *request, in *wire.SendEvents) (sent sentEvents, err error) {
	if err := checkSender(r, in.Events); err != nil {
		return sent, err
	}
	id := r.id()
	head, err := tx.Head(id)
	if err != nil {
		return sent, refusal.OrMissing(err, "session", id)
	}
	if head.State.Status == session.Terminated {
		return sent, refusal.Invalid("Cannot send events to archived session %s", id)
	}
	if err := r.admitEvents(tx.View, in.Events); err != nil {
		return sent, err
	}
	// Sending to a session that a copied database has on hold resumes the session.
	if r.caller().Role != wire.Worker {
		if err := tx.DropHold(id); err != nil {
			return sent, err
		}
	}
	events, err := a.Input.Send(tx, head, "events", in.Events)
	for _, event := range events {
		sent.Data = append(sent.Data, event.Event())
	}
	return sent, err
}
