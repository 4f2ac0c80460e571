package worker

import (
	"encoding/json"
	"slices"
	"strconv"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// A call is a tool call that this worker can run, and that has no result yet.
type call struct {
	sandbox.Call
	reply   string // the same for calls that were written together
	allowed bool
	stop    func() // interrupts the call; nil until it has begun
}

// calls is the fold of a session's events that says what to run. An event may be
// applied twice, as when a stream and a list overlap.
type calls struct {
	tools []sandbox.Tool
	open  []*call
	seen  map[string]bool  // the ids of all events
	busy  map[string]*call // by thread: a call that is running here, even if it has been closed

	results int  // so far, by any worker
	idle    bool // the session has nothing more for a worker
	ended   bool
}

// eventTypes are those that apply looks at.
var eventTypes = []string{
	session.AgentToolUse, session.AgentToolResult, session.UserToolResult, session.UserToolConfirmation,
	session.StatusRunning, session.StatusIdle, session.StatusTerminated, session.ThreadTerminated,
}

func newCalls(tools []sandbox.Tool) *calls {
	return &calls{tools: tools, seen: map[string]bool{}, busy: map[string]*call{}, idle: true}
}

func (cs *calls) apply(event gjson.Result) {
	id, eventType := event.Get("id").Str, event.Get("type").Str
	cs.ended = cs.ended || eventType == session.StatusTerminated || eventType == "session.deleted"
	if cs.seen[id] || !slices.Contains(eventTypes, eventType) {
		return
	}
	cs.seen[id] = true
	answered := func(c *call) bool { return c.ID == event.Get("tool_use_id").Str }
	thread := event.Get("session_thread_id").Str
	switch eventType {
	case session.AgentToolUse:
		name, permission := event.Get("name").Str, event.Get("evaluated_permission").Str
		if permission != session.Deny && slices.ContainsFunc(cs.tools, func(t sandbox.Tool) bool { return t.Name == name }) {
			c := sandbox.Call{ID: id, Name: name, Input: json.RawMessage(event.Get("input").Raw), Thread: thread}
			cs.open = append(cs.open, &call{Call: c, reply: strconv.Itoa(cs.results), allowed: permission == session.Allow})
		}
	case session.UserToolConfirmation:
		if i := slices.IndexFunc(cs.open, answered); i >= 0 {
			cs.open[i].allowed = event.Get("result").Str == session.Allow
		}
	case session.UserToolResult:
		cs.results++
		cs.close(answered)
	case session.AgentToolResult: // the server has closed it, as at an interrupt
		cs.close(answered)
	case session.ThreadTerminated:
		cs.close(func(c *call) bool { return c.Thread == thread })
	case session.StatusRunning, session.StatusIdle:
		cs.idle = eventType == session.StatusIdle && event.Get("stop_reason.type").Str != session.RequiresAction
	}
}

func (cs *calls) close(match func(*call) bool) {
	cs.open = slices.DeleteFunc(cs.open, func(c *call) bool {
		if match(c) && c.stop != nil {
			c.stop()
		}
		return match(c)
	})
}

// startDue returns the calls to begin now, and marks them as running. A thread's calls run
// in order, so a call that awaits confirmation holds back the rest.
func (cs *calls) startDue() (due []*call) {
	first := map[string]bool{}
	for _, c := range cs.open {
		if !first[c.Thread] && cs.busy[c.Thread] == nil && c.allowed && c.stop == nil {
			interrupt := make(chan struct{})
			c.Interrupt = interrupt
			c.stop = sync.OnceFunc(func() { close(interrupt) })
			cs.busy[c.Thread] = c
			due = append(due, c)
		}
		first[c.Thread] = true
	}
	return due
}
