package api

import (
	"cmp"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

func overviewRoutes() map[string]handler {
	return map[string]handler{
		"GET /wakeful/v1/waiting":                read(listWaiting),
		"GET /wakeful/v1/own_sessions":           read(listOwnSessions),
		"GET /wakeful/v1/sandboxes":              read(listSandboxes),
		"GET /wakeful/v1/sessions/{id}/timeline": read(readTimeline),
	}
}

// listWaiting lists the sessions with a call that awaits confirmation.
func listWaiting(r *request, q *query) (wire.Page[*wire.Session], error) {
	p := pager{q.page("waiting", true), q.number("limit", 20, 1000)}
	return listFrom(q, p, func(s *wire.Session) string { return s.ID }, func(page store.Range) ([]*wire.Session, bool, error) {
		return r.view().Sessions(page, store.SessionFilter{Waiting: true})
	}, store.Range{})
}

type liveSandbox struct {
	ID            string `json:"id"`
	SessionID     string `json:"session_id"`
	EnvironmentID string `json:"environment_id"`
	Provider      string `json:"provider,omitempty"`
	Image         string `json:"image,omitempty"`
}

// listSandboxes returns a single page, because the server caps the number of live sandboxes.
func listSandboxes(r *request, q *query) (page wire.Page[liveSandbox], err error) {
	if err := q.done(); err != nil {
		return page, err
	}
	live, err := r.view().LiveSandboxes()
	page.Data = []liveSandbox{}
	for _, box := range live {
		page.Data = append(page.Data, liveSandbox{box.ID, box.Owner, box.EnvironmentID, box.Provider, box.Image})
	}
	return page, err
}

// A mark says when something happened, with none of its content.
type mark struct {
	Position int64     `json:"position"`
	Type     string    `json:"type"`
	At       wire.Time `json:"at"`
	EventID  string    `json:"event_id,omitempty"`
	ThreadID string    `json:"thread_id,omitempty"`

	StopReason string       `json:"stop_reason,omitempty"`
	Usage      *model.Usage `json:"model_usage,omitempty"`
	Cost       *int64       `json:"cost_nanodollars,omitempty"`
}

type timeline struct {
	Data    []mark     `json:"data"`
	HasMore bool       `json:"has_more"`
	Waiting []openCall `json:"waiting"`
}

// An openCall is a call that is waiting for a client or a worker.
type openCall struct {
	EventID  string `json:"event_id"`
	ThreadID string `json:"thread_id,omitempty"`
	For      string `json:"for"` // confirmation, result or worker
}

var markTypes = []string{
	session.StatusRunning, session.StatusIdle, session.StatusTerminated, session.ThreadRunning, session.ThreadIdle, session.ThreadTerminated,
	session.RequestStart, session.RequestEnd, session.AgentToolResult, session.AgentMCPToolResult,
	session.EvaluationStart, session.EvaluationEnd, session.AgentCompacted, session.Resumed, session.Forked, session.SandboxStarted, session.SandboxFailed, session.SetupFinished,
}

func readTimeline(r *request, q *query) (page timeline, err error) {
	const limit = 1000
	after := q.text("after")
	if err := q.done(); err != nil {
		return page, err
	}
	head, err := r.head()
	if err != nil {
		return page, err
	}
	filter := session.Query{Types: markTypes, Limit: limit, MaxBytes: maxPageBytes}
	if filter.After, err = r.position("after", after); err != nil {
		return page, err
	}
	entries, err := r.view().Entries(r.id(), filter)
	if err != nil {
		return page, err
	}
	page.Data, err = marksOf(r.view(), r.id(), entries)
	page.Waiting = []openCall{}
	size := 0
	for _, e := range entries {
		size += len(e.Body) + len(e.Private)
	}
	for _, ask := range head.Asks() {
		call := openCall{ask.ID, ask.Thread, "result"}
		if ask.Confirmation {
			call.For = "confirmation"
		} else if ask.Worker {
			call.For = "worker"
		}
		page.Waiting = append(page.Waiting, call)
	}
	page.HasMore = len(entries) == limit || size >= maxPageBytes
	return page, err
}

// marksOf returns a mark for each entry. The end of a request shows what was charged for it.
func marksOf(v store.View, sessionID string, entries []session.Entry) ([]mark, error) {
	marks := []mark{}
	if len(entries) == 0 {
		return marks, nil
	}
	// A charge comes ahead of its reply's events, and so may lie before the first entry.
	const maxReplyEvents = 10_000
	within := session.Query{Types: []string{session.Charged}, After: max(entries[0].Seq-maxReplyEvents, 0), Before: entries[len(entries)-1].Seq}
	charges, err := v.Entries(sessionID, within)
	costs := map[string]*int64{}
	for _, e := range charges {
		charge := wire.As[session.Charge](e.Private)
		costs[charge.ActionID] = charge.Cost
	}
	for _, e := range entries {
		marks = append(marks, markOf(e, costs))
	}
	return marks, err
}

func markOf(e session.Entry, costs map[string]*int64) mark {
	m := mark{Position: e.Seq, Type: e.Type, At: wire.Time{Time: e.Time}, ThreadID: e.Thread}
	if e.Public() {
		m.EventID = e.ID
	}
	switch e.Type {
	case session.RequestEnd:
		end := wire.As[session.RequestResult](e.Body)
		m.Usage = &end.Usage
		m.Cost = cmp.Or(costs[end.StartID], projection.InlineCharge(e).Cost)
	case session.StatusIdle, session.ThreadIdle:
		m.StopReason = wire.As[session.Stop](e.Body).Reason.Type
	}
	return m
}
