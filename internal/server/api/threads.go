package api

import (
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/threads"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

func (a *api) threadRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/sessions/{id}/threads":                   read(listThreads),
		"GET /v1/sessions/{id}/threads/{thread}":          read(getThread),
		"POST /v1/sessions/{id}/threads/{thread}/archive": changeAt(archiveThread),
		"GET /v1/sessions/{id}/threads/{thread}/events":   read(listEvents),
		"GET /v1/sessions/{id}/threads/{thread}/stream":   a.streamEvents,
	}
}

// viewpoint returns a session's head, and the viewpoint of one of its threads. An empty
// threadID means the primary thread.
func viewpoint(v store.View, sessionID, threadID string) (*store.Head, wire.Viewpoint, error) {
	head, err := v.Head(sessionID)
	if err != nil || threadID == "" || threadID == store.ThreadID(sessionID) {
		return head, "", refusal.OrMissing(err, "session", sessionID)
	}
	_, err = threads.Find(v, head, threadID)
	return head, wire.Viewpoint(threadID), refusal.OrMissing(err, "thread of this session", threadID)
}

func getThread(r *request, q *query) (*wire.SessionThread, error) {
	if err := q.done(); err != nil {
		return nil, err
	}
	reader, err := threads.Open(r.view(), r.id())
	if err != nil {
		return nil, err
	}
	return reader.Get(r.PathValue("thread"))
}

// listThreads lists a session's threads by reading the entries that created them.
func listThreads(r *request, q *query) (page wire.Page[*wire.SessionThread], err error) {
	place := q.page("thread"+r.id(), false)
	limit := q.number("limit", 1000, 1000)
	statuses := q.list("statuses", "running", "idle", "rescheduling", "terminated")
	if err := q.done(); err != nil {
		return page, err
	}
	reader, err := threads.Open(r.view(), r.id())
	if err != nil {
		return page, err
	}
	page.Data = []*wire.SessionThread{}
	for size := 0; ; {
		created, err := r.view().Entries(r.id(), session.Query{
			Types: []string{session.Created, session.ThreadCreated}, After: place.Seq, Before: reader.Head.Seq + 1, Limit: 100, MaxBytes: maxPageBytes,
		})
		if err != nil || len(created) == 0 {
			return page, err
		}
		for _, e := range created {
			t, err := reader.CreatedBy(e, statuses)
			switch {
			case err != nil:
				return page, err
			case t == nil:
			case len(page.Data) == limit || size >= maxPageBytes:
				page.NextPage = place.token()
				return page, nil
			default:
				page.Data = append(page.Data, t)
				size += len(e.Private)
			}
			place.Seq = e.Seq
		}
	}
}

func archiveThread(tx *store.Tx, r *request, _ *noBody) (*wire.SessionThread, error) {
	return threads.Archive(tx, r.id(), r.PathValue("thread"))
}
