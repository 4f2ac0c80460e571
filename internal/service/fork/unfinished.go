package fork

import (
	"slices"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

const (
	cutOffNote = "the session was forked before this call had a result. The call may have run, in full or in part, and the workspace may hold its changes. Check before you repeat it."
	haltedNote = "this session is a fork. Your agents are all idle in it, and any report that had yet to reach you is lost; " + wire.SendToAgentTool + " sets one going again."
)

// unfinished follows what a history would leave open if it ended here.
type unfinished struct {
	calls       []call
	requests    map[string][]string     // the open spans of each thread; an outside harness may have several
	stops       map[string]session.Stop // why each thread is idle, if it is
	advisors    []string
	round       session.Verdict // the outcome that was last graded, as far as its next verdict is known
	idling      bool            // a thread has gone idle since the session last did
	usageLogged bool            // the last entry is the usage that comes before an idle
	runUnheard  bool            // a workflow run has ended since the primary thread's last request began
}

type call struct {
	id, thread              string
	mcp, surfaced, unlisted bool
}

func (u *unfinished) apply(e session.Entry) {
	unlisted := e.Type == session.Unlisted
	u.usageLogged = e.Type == session.Usage
	e = session.Listed(e)
	switch e.Type {
	case session.AgentToolUse, session.AgentCustomToolUse, session.AgentMCPToolUse:
		u.calls = append(u.calls, call{e.ID, e.Thread, e.Type == session.AgentMCPToolUse, e.Surfaced, unlisted})
	case session.AgentToolResult, session.UserCustomToolResult, session.UserToolResult, session.AgentMCPToolResult:
		answered := projection.AnsweredCall(e)
		u.calls = slices.DeleteFunc(u.calls, func(open call) bool { return open.id == answered })
	case session.RequestStart:
		u.requests[e.Thread] = append(u.requests[e.Thread], e.ID)
		u.runUnheard = u.runUnheard && e.Thread != ""
	case session.RunEnded:
		u.runUnheard = wire.As[session.RunEnd](e.Body).Result.Type != session.RunStopped || u.runUnheard
	case session.Forked:
		u.runUnheard = false // that fork has told its model
	case session.RequestEnd:
		ended := wire.As[session.RequestResult](e.Body).StartID
		u.requests[e.Thread] = slices.DeleteFunc(u.requests[e.Thread], func(start string) bool { return start == ended })
	case session.ThreadCreated:
		if wire.As[wire.Spawned](e.Private).Agent.Type == session.AdvisorAgent {
			u.advisors = append(u.advisors, wire.As[session.Thread](e.Body).ThreadID)
		}
	case session.EvaluationStart:
		u.round = session.Verdict{Round: wire.As[session.Round](e.Body), StartID: e.ID}
	case session.EvaluationEnd:
		u.round.Iteration++
		u.round.StartID = ""
		u.calls = slices.DeleteFunc(u.calls, func(open call) bool { return open.thread == session.GraderThread })
	case session.ThreadRunning:
		delete(u.stops, e.Thread)
	case session.ThreadIdle:
		u.stops[e.Thread] = wire.As[session.Stop](e.Body)
		u.idling = true
	case session.ThreadTerminated:
		u.calls = slices.DeleteFunc(u.calls, func(open call) bool { return open.thread == e.Thread })
		u.advisors = slices.DeleteFunc(u.advisors, func(id string) bool { return id == e.Thread })
		delete(u.requests, e.Thread)
		delete(u.stops, e.Thread)
	case session.StatusIdle:
		u.idling = false
		clear(u.requests) // a turn that is given up leaves them open
	}
}

// closing returns the entries that end every thread's turn, as an interrupt would have, and
// every workflow run.
func (u *unfinished) closing(state *projection.State) (entries []session.Entry) {
	ended := session.Stop{Reason: session.StopReason{Type: session.EndTurn}}
	staying := 0 // threads that the copy keeps
	for i := range state.Threads {
		t := &state.Threads[i]
		id := ""
		if i > 0 {
			id = t.ID
		}
		own := u.closeCalls(id)
		if i == 0 {
			own = append(own, u.closeOutcomes(state)...)
		}
		if len(own) > 0 || t.Status != session.Idle || u.stops[id].Reason.Type == session.RequiresAction {
			idle := session.NewEvent(session.ThreadIdle, session.ThreadStop{Thread: session.Thread{ThreadID: t.ID, AgentName: t.Name}, Stop: ended})
			idle.Surfaced = id != ""
			u.stops[id] = ended
			own = append(own, idle)
		}
		if slices.Contains(u.advisors, id) || t.Run != "" {
			own = append(own, state.Termination(t))
		} else {
			staying++
		}
		for _, e := range own {
			e.Thread = id
			entries = append(entries, e)
		}
	}
	entries = append(entries, u.closeRuns(state)...)
	if state.Status == session.Idle && len(entries) == 0 {
		return nil
	}
	if staying > 1 {
		entries = append(entries, prompt.Note(haltedNote))
	}
	if len(entries) > 0 || !u.usageLogged {
		entries = append(entries, session.NewEvent(session.Usage, session.UsageReport{Usage: state.Usage(state.Updated), Budget: state.Budget}))
	}
	if stop, stopped := u.stops[""]; stopped && u.idling {
		ended = stop
	}
	return append(entries, session.NewEvent(session.StatusIdle, ended))
}

func (u *unfinished) closeOutcomes(state *projection.State) (entries []session.Entry) {
	for _, o := range state.Outcomes {
		v := session.Verdict{Round: session.Round{OutcomeID: o.ID}}
		if u.round.OutcomeID == o.ID {
			v = u.round
		}
		v.Result = session.OutcomeInterrupted
		v.Explanation = "The session was forked first."
		entries = append(entries, session.NewEvent(session.EvaluationEnd, v))
	}
	return entries
}

// closeCalls ends a thread's request and its calls.
func (u *unfinished) closeCalls(thread string) (entries []session.Entry) {
	for _, start := range u.requests[thread] {
		entries = append(entries, session.NewEvent(session.RequestEnd, session.RequestResult{StartID: start, IsError: true}))
	}
	for _, c := range u.calls {
		if c.thread != thread {
			continue
		}
		eventType, result := session.AgentToolResult, session.ToolResult{ToolUseID: c.id}
		if c.mcp {
			eventType = session.AgentMCPToolResult
			result = session.ToolResult{MCPToolUseID: c.id}
		}
		result.Content = []model.Block{modeltext.Aside(cutOffNote)}
		result.IsError = true
		e := session.NewEvent(eventType, result)
		e.Surfaced = c.surfaced
		if c.unlisted {
			e = session.Unlist(e)
		}
		entries = append(entries, e)
	}
	return entries
}
