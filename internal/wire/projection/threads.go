package projection

import (
	"cmp"
	"slices"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// A Thread is one line of work in a session.
type Thread struct {
	Meter
	ID   string `json:"id"`
	Name string `json:"name"` // its agent's
	Seq  int64  `json:"seq"`  // of the entry that created it, which holds that agent

	Run string `json:"run,omitempty"` // the id of the workflow run that created it, if one did

	Begun bool `json:"begun,omitempty"` // it has run
	Idled bool `json:"idled,omitempty"` // and gone idle since
}

var threadStatusAfter = map[string]session.Status{
	session.ThreadIdle:        session.Idle,
	session.ThreadRunning:     session.Running,
	session.ThreadRescheduled: session.Rescheduling,
	session.ThreadTerminated:  session.Terminated,
}

// Thread returns a thread that is in Threads, or nil. The primary thread is found by its id
// or, as in an entry, by "".
func (s *State) Thread(id string) *Thread {
	for i := range s.Threads {
		if id == "" || s.Threads[i].ID == id {
			return &s.Threads[i]
		}
	}
	return nil
}

func (s *State) applyThread(e session.Entry, use Meter) {
	fresh := Meter{Status: session.Idle, Updated: e.Time}
	switch t := s.Thread(e.Thread); {
	case e.Type == session.Created:
		created := wire.As[wire.Created](e.Private)
		s.Threads = []Thread{{Meter: fresh, ID: created.ThreadID, Name: created.Agent.Name, Seq: e.Seq}}
	case e.Thread == session.GraderThread && len(s.Threads) > 0: // it works for the primary
		s.Threads[0].count(e.Time, "", use)
	case t == nil:
	case e.Type == session.ThreadCreated:
		if child := wire.As[session.NewThread](e.Body); s.Thread(child.ThreadID) == nil {
			run := *cmp.Or(child.WorkflowRunID, new(""))
			s.Threads = append(s.Threads, Thread{Meter: fresh, ID: child.ThreadID, Name: child.AgentName, Seq: e.Seq, Run: run})
		}
	case e.Type == session.StatusIdle: // a turn that is given up has no other event
		for i := range s.Threads {
			if t := &s.Threads[i]; t.Status != session.Idle {
				t.count(e.Time, session.Idle, Meter{})
			}
		}
	case e.Type == session.Forked:
		for i, old := range s.Threads {
			s.Threads[i] = Thread{Meter: fresh, ID: old.ID, Name: old.Name, Seq: old.Seq, Run: old.Run}
		}
	case e.Type == session.ThreadTerminated && t != &s.Threads[0]:
		s.Threads = slices.DeleteFunc(s.Threads, func(child Thread) bool { return child.ID == e.Thread })
		s.Asks = slices.DeleteFunc(s.Asks, func(a Ask) bool { return a.Thread == e.Thread })
		s.Queue = slices.DeleteFunc(s.Queue, func(q Queued) bool { return q.Thread == e.Thread })
	default:
		t.count(e.Time, threadStatusAfter[e.Type], use)
		t.Begun = t.Begun || e.Type == session.ThreadRunning
		t.Idled = t.Idled || e.Type == session.ThreadIdle
	}
}

// Termination returns the event that ends an idle thread. Since a child then
// leaves the state, its last [Thread] is that event's private data.
func (s *State) Termination(t *Thread) session.Entry {
	e := session.NewEvent(session.ThreadTerminated, session.Thread{ThreadID: t.ID, AgentName: t.Name})
	if t.ID != s.Threads[0].ID {
		e.Thread = t.ID
		e.Surfaced = true
		e.Private = wire.JSON(t)
	}
	return e
}
