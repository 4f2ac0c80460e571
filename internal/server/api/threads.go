package api

import (
	"cmp"
	"slices"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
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

// findThread returns a thread of a session, even one that has been terminated, or
// [store.ErrNotFound].
func findThread(v store.View, head *store.Head, id string) (*projection.Thread, error) {
	if t := head.State.Thread(id); t != nil {
		return t, nil
	}
	// Its last entry holds its last state.
	last, err := v.Entries(head.ID, session.Query{Thread: id, Types: []string{session.ThreadTerminated}, Desc: true, Limit: 1})
	if err != nil || len(last) == 0 {
		return nil, cmp.Or(err, store.ErrNotFound)
	}
	t := wire.As[projection.Thread](last[0].Private)
	t.Status = session.Terminated
	t.Updated = last[0].Time
	return &t, nil
}

// viewpoint returns a session's head, and one of its threads to see events from.
// With no id, that is the primary.
func viewpoint(v store.View, sessionID, threadID string) (*store.Head, wire.Viewpoint, error) {
	head, err := v.Head(sessionID)
	if err != nil || threadID == "" || threadID == store.ThreadID(sessionID) {
		return head, "", orMissing(err, "session", sessionID)
	}
	_, err = findThread(v, head, threadID)
	return head, wire.Viewpoint(threadID), orMissing(err, "thread of this session", threadID)
}

// A crew shows the threads of one session as they were at one head.
type crew struct {
	view    store.View
	head    *store.Head
	session *wire.Session
}

func crewOf(v store.View, sessionID string) (c crew, err error) {
	if c.head, err = v.Head(sessionID); err == nil {
		c.session, err = v.Session(sessionID)
	}
	c.view = v
	return c, orMissing(err, "session", sessionID)
}

func (c crew) thread(id string) (*wire.SessionThread, error) {
	t, err := findThread(c.view, c.head, id)
	if err != nil {
		return nil, orMissing(err, "thread of this session", id)
	}
	out := &wire.SessionThread{Type: "session_thread", ID: id, SessionID: c.head.ID, Status: t.Status}
	out.UpdatedAt.Time = t.Updated
	if primary := store.ThreadID(c.head.ID); id == primary {
		out.Agent = c.session.Agent.OfThread()
		out.CreatedAt = c.session.CreatedAt
	} else {
		created, err := c.view.Entries(c.head.ID, session.Query{After: t.Seq - 1, Limit: 1})
		if err != nil || len(created) == 0 {
			return nil, orMissing(cmp.Or(err, store.ErrNotFound), "session", c.head.ID)
		}
		out.Agent = wire.As[wire.Spawned](created[0].Private).Agent.OfThread()
		out.CreatedAt.Time = created[0].Time
		out.ParentID = &primary
	}
	end := time.Now()
	if t.Status != session.Terminated && c.head.State.Status == session.Terminated { // it ended with its session
		out.UpdatedAt.Time = c.head.State.Updated
		out.Status = session.Terminated
	}
	if out.Status == session.Terminated {
		end = out.UpdatedAt.Time
		out.ArchivedAt = new(out.UpdatedAt)
	}
	usage := t.Usage(end)
	if t.Idled {
		out.Usage = &usage
	}
	if t.Begun {
		out.Stats = new(wire.StatsOf(usage, out.CreatedAt.Time, end))
	}
	return out, nil
}

func getThread(r *request, q *query) (*wire.SessionThread, error) {
	if err := q.done(); err != nil {
		return nil, err
	}
	c, err := crewOf(r.view(), r.id())
	if err != nil {
		return nil, err
	}
	return c.thread(r.PathValue("thread"))
}

// listThreads goes through the entries that created them.
func listThreads(r *request, q *query) (page wire.Page[*wire.SessionThread], err error) {
	place, limit := q.page("thread"+r.id(), false), q.number("limit", 1000, 1000)
	statuses := q.list("statuses", "running", "idle", "rescheduling", "terminated")
	if err := q.done(); err != nil {
		return page, err
	}
	c, err := crewOf(r.view(), r.id())
	if err != nil {
		return page, err
	}
	page.Data = []*wire.SessionThread{}
	for size := 0; ; {
		births, err := c.view.Entries(r.id(), session.Query{
			Types: []string{session.Created, session.ThreadCreated}, After: place.Seq, Before: c.head.Seq + 1, Limit: 100, MaxBytes: maxPageBytes,
		})
		if err != nil || len(births) == 0 {
			return page, err
		}
		for _, e := range births {
			t, err := c.thread(cmp.Or(wire.As[session.Thread](e.Body).ThreadID, store.ThreadID(r.id())))
			switch {
			case err != nil:
				return page, err
			case statuses != nil && !slices.Contains(statuses, string(t.Status)):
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
	c, err := crewOf(tx.View, r.id())
	if err != nil {
		return nil, err
	}
	id, state := r.PathValue("thread"), &c.head.State
	switch shown, err := c.thread(id); {
	case err != nil || shown.Status == session.Terminated:
		return shown, err
	case shown.ParentID == nil:
		return nil, invalid("thread %s is the primary one, which ends with its session; archive session %s", id, r.id())
	case shown.Status != session.Idle || slices.ContainsFunc(state.Queue, func(q projection.Queued) bool { return q.Thread == id }):
		return nil, invalid("cannot archive thread %s while it is running; send it a user.interrupt or wait until it is idle", id)
	}
	write := tx.Append
	if len(state.Asks) > 0 || state.Capped() {
		write = tx.AppendInput // the session may be waiting on this thread
	}
	if _, err := write(c.head, state.Termination(state.Thread(id))); err != nil {
		return nil, err
	}
	return c.thread(id)
}
