package wakes

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// describe returns what a process needs to run a wake that it has claimed. All but the agent
// comes from the log before the wake, and so is the same at every attempt.
func describe(v store.View, w *store.Wake) (*wire.Wake, error) {
	s, err := v.Session(w.SessionID)
	if err != nil {
		return nil, err
	}
	described := &wire.Wake{
		Type:         "wake",
		ID:           w.ID,
		SessionID:    w.SessionID,
		Lease:        leaseOf(w),
		LeaseSeconds: int(w.Term / time.Second),
		Attempt:      w.Epoch,
		Agent:        s.Agent,
		Tools:        []model.Tool{},
	}
	prefixes, err := v.Entries(w.SessionID, session.Query{Types: []string{session.Prefix}, Primary: true, Before: w.Seq, Desc: true, Limit: 1})
	if err != nil {
		return nil, err
	}
	for _, e := range prefixes {
		prefix := session.PrivateAs[prompt.Prefix](e)
		described.Model = prefix.Model
		described.System = prefix.System
		for _, tool := range prefix.Tools {
			tool.EagerInput = false // only Anthropic's API knows the field
			described.Tools = append(described.Tools, tool)
		}
	}
	described.Input, err = inputOf(v, w)
	return described, err
}

func inputOf(v store.View, w *store.Wake) ([]model.Block, error) {
	begun, err := v.Entry(w.SessionID, w.ID)
	if err != nil {
		return nil, err
	}
	start := session.PrivateAs[outside.WakeStart](begun)
	entries, err := v.Entries(w.SessionID, session.Query{Types: outside.InputTypes, Primary: true, After: start.After, Before: w.Seq})
	input := []model.Block{}
	for _, e := range entries {
		if e.Thread == "" {
			input = append(input, prompt.Content(e)...)
		}
	}
	return input, err
}

// Effects returns a page of a wake's logged effects after a position, oldest first. Unless the
// page is empty, next is where to go on.
func Effects(v store.View, w *store.Wake, after int64, limit int) (effects []wire.LoggedEffect, next int64, err error) {
	entries, err := v.Entries(w.SessionID, session.Query{
		Types:    []string{session.ModelAsked, session.EffectAsked},
		After:    max(after, w.Seq),
		Limit:    limit,
		MaxBytes: store.MaxPageBytes,
	})
	effects = []wire.LoggedEffect{}
	for _, e := range entries {
		effects = append(effects, wire.LoggedEffect{ID: e.ID, Key: gjson.GetBytes(e.Private, "key").Str})
		next = e.Seq
	}
	return effects, next, err
}

// Memos returns the memos of the wakes that ended after a position, oldest first. It looks at up to
// limit wakes, and stops early once the page is large. If there may be more, next is where to go on.
func Memos(v store.View, sessionID string, after int64, limit int) (memos []wire.Memo, next int64, err error) {
	ends, err := v.Entries(sessionID, session.Query{Types: []string{session.WakeEnded}, After: after, Limit: limit + 1})
	if err != nil {
		return nil, 0, err
	}
	memos = []wire.Memo{}
	size := 0
	for i, e := range ends {
		if i == limit || size >= store.MaxPageBytes {
			return memos, ends[i-1].Seq, nil
		}
		end := session.PrivateAs[outside.WakeEnd](e)
		if end.Effect == "" {
			continue
		}
		effect, err := v.Entry(sessionID, end.Effect)
		if errors.Is(err, store.ErrNotFound) { // only an imported log can lack it
			continue
		}
		if err != nil {
			return nil, 0, err
		}
		size += len(effect.Private)
		if memo := gjson.GetBytes(effect.Private, "end.memo"); memo.Exists() {
			memos = append(memos, wire.Memo{WakeID: end.Wake, Memo: json.RawMessage(memo.Raw)})
		}
	}
	return memos, 0, nil
}
