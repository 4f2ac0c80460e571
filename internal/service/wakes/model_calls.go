package wakes

import (
	"errors"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// errBaseGone means that other model calls were logged while one was being compressed, and that
// the brain will no longer have its base.
var errBaseGone = errors.New("the request's base is no longer recent")

// modelCalls is as much of a session's recent model calls as one new call has had to look at.
type modelCalls struct {
	recent  outside.Recent
	lastSeq int64 // the position of the last of them
}

// compress returns a request less what it shares with an earlier one. Most requests continue
// the wake's last, and for those it reads nothing.
func (m *modelCalls) compress(v store.View, w *store.Wake, whole *model.Request) (outside.Request, error) {
	if last := w.LastModel; last != nil {
		m.add(last.ID, last.Seq, &outside.Request{Hashes: last.Hashes})
	} else if err := m.read(v, w.SessionID, 0, 1); err != nil {
		return outside.Request{}, err
	}
	compressed := m.recent.Compress(whole)
	if compressed.Keep > 0 || len(m.recent) == 0 {
		return compressed, nil
	}
	*m = modelCalls{}
	if err := m.read(v, w.SessionID, 0, outside.MaxRecent); err != nil {
		return outside.Request{}, err
	}
	return m.recent.Compress(whole), nil
}

// checkBase returns [errBaseGone] unless the brain can expand a request with this base, if that
// is the next to be logged. It leaves m as it is, because a transaction may run twice.
func (m *modelCalls) checkBase(v store.View, w *store.Wake, base string) error {
	if base == "" || w.LastModel == nil || w.LastModel.Seq == m.lastSeq {
		return nil
	}
	now := *m
	if err := now.read(v, w.SessionID, m.lastSeq, outside.MaxRecent); err != nil {
		return err
	}
	if !slices.ContainsFunc(now.recent, func(e outside.Earlier) bool { return e.ID == base && !e.Continued }) {
		return errBaseGone
	}
	return nil
}

func (m *modelCalls) add(id string, seq int64, request *outside.Request) {
	m.recent = m.recent.Add(id, request, nil)
	m.lastSeq = seq
}

// read adds the last count model calls after a position. They may be large, so it holds a page of them at a time.
func (m *modelCalls) read(v store.View, sessionID string, after int64, count int) error {
	const pageBytes = 1 << 20
	var newestFirst []session.Entry
	q := session.Query{Types: []string{session.ModelAsked}, After: after, Desc: true, MaxBytes: pageBytes}
	for more := true; more && len(newestFirst) < count; {
		q.Limit = count - len(newestFirst)
		page, err := v.Entries(sessionID, q)
		if err != nil {
			return err
		}
		size := 0
		for _, e := range page {
			size += len(e.Private)
			e.Private = []byte(gjson.GetBytes(e.Private, "model.request.{base,keep,hashes}").Raw)
			newestFirst = append(newestFirst, e)
			q.Before = e.Seq
		}
		more = size >= pageBytes
	}
	for _, e := range slices.Backward(newestFirst) {
		m.add(e.ID, e.Seq, new(wire.As[outside.Request](e.Private)))
	}
	return nil
}
