package api

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// maxPageBytes ends a page early, so that large events cannot exhaust memory.
const maxPageBytes = store.MaxPageBytes

// eventTypes are the types that a client may filter by, emitted here or not.
var eventTypes = strings.Fields(`
	user.message user.interrupt user.tool_confirmation user.custom_tool_result user.tool_result
	user.define_outcome system.message
	agent.message agent.thinking agent.tool_use agent.tool_result agent.custom_tool_use
	agent.mcp_tool_use agent.mcp_tool_result
	agent.thread_message_received agent.thread_message_sent agent.thread_context_compacted
	session.error session.updated session.usage session.thread_created
	session.status_running session.status_idle session.status_rescheduled session.status_terminated
	session.thread_status_running session.thread_status_idle session.thread_status_rescheduled
	session.thread_status_terminated
	span.model_request_start span.model_request_end
	span.outcome_evaluation_start span.outcome_evaluation_ongoing span.outcome_evaluation_end
	workflow_run.created workflow_run.status_running workflow_run.status_idle workflow_run.status_ended
	workflow_run.error workflow_run.phase_started workflow_run.phase_ended`)

// listEvents lists a session's history or a thread's, followed by the events still queued.
func listEvents(r *request, q *query) (wire.Page[json.RawMessage], error) {
	l := eventLister{view: r.view(), page: wire.Page[json.RawMessage]{Data: []json.RawMessage{}}}
	l.at = q.page("event"+r.id()+r.PathValue("thread"), q.oneOf("order", "asc", "desc") == "desc")
	l.limit = q.number("limit", 1000, 1000)
	l.filter.Types = q.list("types", eventTypes...)
	l.filter.Since, l.filter.Until = q.created()
	err := q.done()
	if err != nil {
		return l.page, err
	}
	if l.head, l.from, err = viewpoint(l.view, r.id(), r.PathValue("thread")); err != nil {
		return l.page, err
	}

	parts := []func() error{l.addHistory, l.addQueue}
	if l.at.Desc {
		slices.Reverse(parts)
	}
	for _, add := range parts {
		if err := add(); err != nil || l.page.NextPage != nil {
			return l.page, cmp.Or(err, r.stillAtWork())
		}
	}
	return l.page, r.stillAtWork()
}

// An eventLister fills one page. It reads no further than its head, so an
// event that leaves the queue meanwhile is on the page exactly once.
type eventLister struct {
	view   store.View
	head   *store.Head
	from   wire.Viewpoint
	filter session.Query
	limit  int

	at   cursor
	page wire.Page[json.RawMessage]
	size int
}

// add puts an event on the page, or ends the page if it is full.
func (l *eventLister) add(e session.Entry) bool {
	if len(l.page.Data) == l.limit || l.size >= maxPageBytes {
		l.page.NextPage = l.at.token()
		return false
	}
	l.page.Data = append(l.page.Data, l.from.Event(e))
	l.size += len(e.Body) + len(e.Private)
	return true
}

func (l *eventLister) addHistory() error {
	q := l.from.Narrow(l.filter)
	q.Public = true
	q.Desc = l.at.Desc
	q.Before = l.head.Seq + 1
	q.Limit = l.limit + 1
	q.MaxBytes = maxPageBytes
	if !q.Desc {
		q.After = l.at.Seq
	} else if l.at.Seq > 0 {
		q.Before = l.at.Seq
	}
	entries, err := l.view.Entries(l.head.ID, q)
	for _, e := range entries {
		if !l.add(e) {
			return err
		}
		l.at.Seq = e.Seq
	}
	if l.size >= maxPageBytes {
		l.page.NextPage = l.at.token()
	}
	return err
}

func (l *eventLister) addQueue() error {
	// A queued event has no time to filter by. In descending order, queued events come first.
	if !l.filter.Since.IsZero() || !l.filter.Until.IsZero() || l.at.Desc && l.at.Seq > 0 {
		return nil
	}
	queue := slices.DeleteFunc(slices.Clone(l.head.State.Queue), func(q projection.Queued) bool {
		shown := q.Seq <= l.at.Queued
		if l.at.Desc {
			shown = l.at.Queued != 0 && q.Seq >= l.at.Queued
		}
		return shown || l.from != "" && q.Thread != string(l.from) || l.filter.Types != nil && !slices.Contains(l.filter.Types, q.Type)
	})
	if l.at.Desc {
		slices.Reverse(queue)
	}
	for _, q := range queue {
		held, err := l.view.Entries(l.head.ID, session.Query{After: q.Seq - 1, Limit: 1})
		if err != nil || len(held) == 0 {
			return err
		}
		event, _ := session.Unqueue(held[0])
		if !l.add(event) {
			return nil
		}
		l.at.Queued = q.Seq
	}
	return nil
}
