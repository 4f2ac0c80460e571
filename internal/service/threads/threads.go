// Package threads shows and archives a session's threads. They have no rows of their
// own: all that is known of them is in the session's log.
package threads

import (
	"cmp"
	"slices"
	"time"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// Find returns a thread of a session, even one that has been terminated, or
// [store.ErrNotFound].
func Find(v store.View, head *store.Head, id string) (*projection.Thread, error) {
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

// A Reader shows the threads of one session as they were at one head.
type Reader struct {
	view    store.View
	Head    *store.Head
	session *wire.Session
}

// Open returns a reader of a session's threads.
func Open(v store.View, sessionID string) (r Reader, err error) {
	r.view = v
	r.Head, err = v.Head(sessionID)
	if err == nil {
		r.session, err = v.Session(sessionID)
	}
	return r, refusal.OrMissing(err, "session", sessionID)
}

// Get returns a thread as the API shows it.
func (r Reader) Get(id string) (*wire.SessionThread, error) {
	t, err := Find(r.view, r.Head, id)
	if err != nil {
		return nil, refusal.OrMissing(err, "thread of this session", id)
	}
	if id == store.ThreadID(r.Head.ID) {
		return r.show(id, t, session.Entry{}), nil
	}
	created, err := r.view.Entries(r.Head.ID, session.Query{After: t.Seq - 1, Limit: 1})
	if err != nil || len(created) == 0 {
		return nil, refusal.OrMissing(cmp.Or(err, store.ErrNotFound), "session", r.Head.ID)
	}
	return r.show(id, t, created[0]), nil
}

// CreatedBy returns the thread that an entry created, or nil if statuses is set and lacks the
// thread's. A workflow run leaves a thousand threads, so it reads nothing for one that is left out.
func (r Reader) CreatedBy(created session.Entry, statuses []string) (*wire.SessionThread, error) {
	id := cmp.Or(wire.As[session.Thread](created.Body).ThreadID, store.ThreadID(r.Head.ID))
	status := session.Terminated
	if open := r.Head.State.Thread(id); open != nil && r.Head.State.Status != session.Terminated {
		status = open.Status
	}
	if statuses != nil && !slices.Contains(statuses, string(status)) {
		return nil, nil
	}
	t, err := Find(r.view, r.Head, id)
	if err != nil {
		return nil, refusal.OrMissing(err, "thread of this session", id)
	}
	return r.show(id, t, created), nil
}

// show does not need the entry that created the primary thread.
func (r Reader) show(id string, t *projection.Thread, created session.Entry) *wire.SessionThread {
	out := &wire.SessionThread{Type: "session_thread", ID: id, SessionID: r.Head.ID, Status: t.Status}
	out.UpdatedAt.Time = t.Updated
	if primary := store.ThreadID(r.Head.ID); id == primary {
		out.Agent = r.session.Agent.OfThread()
		out.CreatedAt = r.session.CreatedAt
	} else {
		out.Agent = wire.As[wire.Spawned](created.Private).Agent.OfThread()
		out.WorkflowRunID = wire.As[session.NewThread](created.Body).WorkflowRunID
		out.CreatedAt.Time = created.Time
		out.ParentID = &primary
	}
	end := time.Now()
	if t.Status != session.Terminated && r.Head.State.Status == session.Terminated { // it ended with its session
		out.UpdatedAt.Time = r.Head.State.Updated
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
	return out
}

// Archive ends a child thread that is idle.
func Archive(tx *store.Tx, sessionID, id string) (*wire.SessionThread, error) {
	r, err := Open(tx.View, sessionID)
	if err != nil {
		return nil, err
	}
	state := &r.Head.State
	switch shown, err := r.Get(id); {
	case err != nil || shown.Status == session.Terminated:
		return shown, err
	case shown.ParentID == nil:
		return nil, refusal.Invalid("thread %s is the primary one, which ends with its session; archive session %s", id, sessionID)
	case shown.WorkflowRunID != nil && state.Run(*shown.WorkflowRunID) != nil:
		return nil, WhileRunOpen("archive thread "+id, state.Run(*shown.WorkflowRunID))
	case shown.Status != session.Idle || slices.ContainsFunc(state.Queue, func(q projection.Queued) bool { return q.Thread == id }):
		return nil, refusal.Invalid("cannot archive thread %s while it is running; send it a user.interrupt or wait until it is idle", id)
	}
	write := tx.Append
	if len(state.Asks) > 0 || state.Capped() {
		write = tx.AppendInput // the session may be waiting on this thread
	}
	if _, err := write(r.Head, state.Termination(state.Thread(id))); err != nil {
		return nil, err
	}
	return r.Get(id)
}
