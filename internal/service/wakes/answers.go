package wakes

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/service/repeat"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/session"
)

// ErrStopped means that the caller ended a wait. The effect goes on.
var ErrStopped = errors.New("the wait was stopped")

// A Pending effect is in the log, and may have been answered.
type Pending struct {
	id       string
	holder   Holder
	store    *store.Store
	updates  *store.Subscription
	cancel   func()
	repeated bool // its answer may be older than the subscription
}

// An Answer is an effect's, with the result if the effect is a call.
type Answer struct {
	outside.Answer
	Result *wire.CallResult
}

// Close must be called, whether or not anyone has waited.
func (p *Pending) Close() { p.cancel() }

// Wait returns the answer, or a [Conflict] once the holder can expect none. If the brain is
// on this node, the answer comes with the notice of its commit, and Wait makes no query.
func (p *Pending) Wait(ctx context.Context, stop <-chan struct{}) (*Answer, error) {
	v := p.store.View(ctx, p.holder.Tenant)
	answerID := outside.AnswerID(p.id)
	// Nothing announces the end of a lease.
	tick := time.NewTicker(repeat.Sweep)
	defer tick.Stop()
	for mustRead := p.repeated; ; {
		if mustRead {
			if answer, err := p.read(v, answerID); answer != nil || err != nil {
				return answer, err
			}
		}
		select {
		case <-p.updates.Ready:
			var entries []session.Entry
			entries, mustRead = gather(p.updates.Take())
			if e, found := find(entries, answerID); found {
				return p.decode(v, e, entries)
			}
		case <-tick.C:
			mustRead = true
		case <-stop:
			return nil, ErrStopped
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// gather returns the entries that updates bring, and whether the store has more to tell.
func gather(updates []store.Update) (entries []session.Entry, mustRead bool) {
	for _, u := range updates {
		entries = append(entries, u.Entries...)
		mustRead = mustRead || u.Seq > 0 || u.Gap || u.Deleted
	}
	return entries, mustRead || slices.ContainsFunc(entries, stops)
}

func find(entries []session.Entry, id string) (session.Entry, bool) {
	i := slices.IndexFunc(entries, func(e session.Entry) bool { return e.ID == id })
	if i < 0 {
		return session.Entry{}, false
	}
	return entries[i], true
}

// read looks for the answer in the store. It returns nil if that is still to come.
func (p *Pending) read(v store.View, answerID string) (*Answer, error) {
	// The lease comes first, so that an answer from just before its end is not missed.
	_, leaseErr := p.holder.Check(v)
	e, err := v.Entry(p.holder.SessionID, answerID)
	if errors.Is(err, store.ErrNotFound) {
		return nil, leaseErr
	}
	if err != nil {
		return nil, err
	}
	return p.decode(v, e, nil)
}

// decode reads an answer. It looks for a call's result among the entries at hand, and then in the store.
func (p *Pending) decode(v store.View, e session.Entry, atHand []session.Entry) (*Answer, error) {
	answer := &Answer{Answer: session.PrivateAs[outside.Answer](e)}
	if answer.ResultID == "" {
		return answer, nil
	}
	result, found := find(atHand, answer.ResultID)
	if !found {
		var err error
		result, err = v.Entry(p.holder.SessionID, answer.ResultID)
		if err != nil {
			return nil, err
		}
	}
	result = session.Listed(result)
	answer.Result = &wire.CallResult{
		Type:    "call_result",
		ID:      answer.ResultID,
		Content: prompt.Content(result),
		IsError: gjson.GetBytes(result.Body, "is_error").Bool(),
	}
	return answer, nil
}
