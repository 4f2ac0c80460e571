package wakes

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/model"
)

var effectKey = regexp.MustCompile(`^[ -~]{1,200}$`)

// A Request is an effect as a process asks for it.
type Request struct {
	// Effect needs only its key and one of Model, Call, Events and End.
	Effect outside.Effect

	// Whole goes with Effect.Model, whose own request is left empty.
	Whole *model.Request
}

// Ask logs an effect for the brain to perform, unless its key is in the log already. The
// context's hold on memory, if it has one, grows by what must be read.
func (s *Service) Ask(ctx context.Context, h Holder, req Request) (*Pending, error) {
	req.Effect.Wake = h.WakeID
	req.Effect.KeyID = h.KeyID
	p := &Pending{id: outside.EffectID(h.WakeID, req.Effect.Key), holder: h, store: s.Store}
	p.updates, p.cancel = s.Store.Subscribe(h.SessionID, false)
	err := errBaseGone
	for errors.Is(err, errBaseGone) {
		p.repeated, err = s.logOnce(ctx, h, p.id, req)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// logOnce reports whether the effect was in the log already. If so, it writes nothing.
func (s *Service) logOnce(ctx context.Context, h Holder, id string, req Request) (repeated bool, err error) {
	v := s.Store.View(ctx, h.Tenant)
	w, err := h.Check(v)
	if errors.Is(err, errOver) && req.Effect.End != nil {
		return true, repeatedEnd(v, h.SessionID, id, req)
	}
	if err != nil {
		return false, err
	}
	if !effectKey.MatchString(req.Effect.Key) {
		return false, refusal.Invalid("the header %s must be 1 to 200 printable ASCII characters, and unique within the wake", wire.EffectKeyHeader)
	}
	if err := matchLogged(v, h.SessionID, id, req); !errors.Is(err, store.ErrNotFound) {
		return true, err
	}
	err = s.logEffect(ctx, h, w, req)
	if err != nil {
		// A request with the same key may have come first.
		if raced := matchLogged(v, h.SessionID, id, req); !errors.Is(raced, store.ErrNotFound) {
			return true, raced
		}
	}
	return false, err
}

// repeatedEnd returns nil if a wake that is over had been asked for this same end.
func repeatedEnd(v store.View, sessionID, id string, req Request) error {
	err := matchLogged(v, sessionID, id, req)
	if errors.Is(err, store.ErrNotFound) {
		return errOver
	}
	return err
}

// matchLogged compares a request with the logged effect that has its key, or returns [store.ErrNotFound].
func matchLogged(v store.View, sessionID, id string, req Request) error {
	// This is one query where reading an entry is two, and most effects are new.
	if _, err := v.EntryType(sessionID, id); err != nil {
		return err
	}
	logged, err := v.Entry(sessionID, id)
	if err != nil {
		return err
	}
	effect := req.Effect
	if effect.Model != nil {
		effect.Model = withRequest(effect.Model, outside.Recent(nil).Compress(req.Whole))
	}
	if gjson.GetBytes(logged.Private, "digest").Str != digest(effect) {
		return errKeyReused
	}
	return nil
}

// digest covers what an effect asks for. For a model call that is the conversation, and not the
// body, in which SDKs put values that differ from run to run.
func digest(e outside.Effect) string {
	asked := []any{e.Call, e.Events, e.End}
	if e.Model != nil {
		asked = []any{e.Model.Request.Hashes, e.Model.Quiet}
	}
	sum := sha256.Sum256(wire.JSON(asked))
	return hex.EncodeToString(sum[:16])
}

func withRequest(call *outside.ModelCall, request outside.Request) *outside.ModelCall {
	changed := *call
	changed.Request = request
	return &changed
}

// logEffect appends a new effect. It compresses and encodes before the transaction, which other writes wait for.
func (s *Service) logEffect(ctx context.Context, h Holder, seen *store.Wake, req Request) error {
	effect := req.Effect
	var history modelCalls
	if effect.Model != nil {
		compressed, err := history.compress(s.Store.View(ctx, h.Tenant), seen, req.Whole)
		if err != nil {
			return err
		}
		effect.Model = withRequest(effect.Model, compressed)
	}
	effect.Digest = digest(effect)
	entry := effect.Entry()
	if err := checkSize(effect, entry); err != nil {
		return err
	}

	return s.Store.Write(ctx, h.Tenant, func(tx *store.Tx) error {
		head, err := tx.Head(h.SessionID)
		if err != nil {
			return refusal.OrMissing(err, "session", h.SessionID)
		}
		w, err := h.Check(tx.View)
		if err != nil {
			return err
		}
		if err := admit(tx, head, w, effect, entry); err != nil {
			return err
		}
		if effect.Model != nil {
			if err := history.checkBase(tx.View, w, effect.Model.Request.Base); err != nil {
				return err
			}
			w.LastModel = &store.ModelCallMark{ID: entry.ID, Seq: head.Seq + 1, Hashes: effect.Model.Request.Hashes}
		}
		w.Asked++
		w.Drops = 0
		w.Ending = effect.End != nil
		if err := tx.PutWake(w); err != nil {
			return err
		}
		_, err = tx.AppendTask(head, entry)
		return err
	})
}
