package brain

import (
	"cmp"
	"slices"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// checkOrder requires the order of one thread's events that clients rely on.
func (w *world) checkOrder(log []session.Entry) {
	var span string
	status := session.ThreadIdle
	for _, e := range log {
		ok := status != session.ThreadTerminated
		switch e.Type {
		case session.RequestStart:
			ok = span == "" && status == session.ThreadRunning
			span = e.ID
		case session.RequestEnd:
			ok = wire.As[session.RequestResult](e.Body).StartID == span
			span = ""
		case session.AgentMessage, session.AgentThinking, session.AgentToolUse, session.AgentMCPToolUse, session.AgentCustomToolUse:
			ok = span != "" || isScriptCall(e) && status != session.ThreadIdle
		case session.UserMessage, session.AgentReceived, session.AgentSent:
			ok = ok && span == ""
		case session.ThreadRunning:
			ok = ok && status != e.Type
			status = e.Type
		case session.ThreadRescheduled:
			ok = span == "" && status == session.ThreadRunning
			status = e.Type
		case session.ThreadIdle:
			stop := wire.As[session.Stop](e.Body).Reason
			ok = ok && span == "" && (stop.Type == session.RequiresAction) == (len(stop.EventIDs) > 0)
			status = e.Type
		case session.ThreadTerminated:
			ok = status == session.ThreadIdle
			status = e.Type
		}
		if !ok {
			w.violate("%s %s is out of place", e.ID, e.Type)
		}
	}
}

// checkStatus requires that the session's status is that of its threads together.
func (w *world) checkStatus() {
	var state projection.State
	var before [2]string
	threadIs := func(status session.Status) bool {
		return slices.ContainsFunc(state.Threads, func(t projection.Thread) bool { return t.Status == status })
	}
	for _, e := range w.log {
		ok := true
		switch e.Type {
		case session.StatusRunning:
			ok = state.Status != session.Running
		case session.ThreadRunning:
			ok = state.Status == session.Running
		case session.StatusRescheduled:
			ok = state.Status == session.Running && !threadIs(session.Running) && threadIs(session.Rescheduling)
		case session.StatusIdle:
			stop := wire.As[session.Stop](e.Body).Reason
			ok = !threadIs(session.Running) && !threadIs(session.Rescheduling) && before[1] == session.Usage &&
				(before[0] == session.ThreadIdle || w.seen["child"] > 0 || w.agents[0].Multiagent != nil && w.agents[0].Multiagent.Workflows != nil) &&
				slices.Equal(stop.EventIDs, state.AskIDs()) && (stop.Type == session.RequiresAction) == (len(stop.EventIDs) > 0)
			if stop.Type == session.BudgetReached {
				w.seen["budget reached"]++
			}
		}
		if !ok {
			w.violate("%s %s is out of place, after %v", e.ID, e.Type, before)
		}
		state.Apply(e)
		if e.Public() {
			before = [2]string{before[1], e.Type}
		}
	}
}

// checkInterrupts requires that no thread which an interrupt has caught at work
// asks its model anything before it has stopped.
func (w *world) checkInterrupts() {
	var state projection.State
	caught := map[string]bool{}
	for _, e := range w.log {
		switch event, _ := session.Unqueue(e); {
		case e.Type == session.Queued && event.Type == session.UserInterrupt:
			named := wire.As[session.Interrupt](event.Body).ThreadID
			for _, t := range state.Threads {
				caught[t.ID] = caught[t.ID] || t.Status != session.Idle && (named == "" || named == t.ID)
			}
		case e.Type == session.ThreadIdle:
			id := wire.As[session.Thread](e.Body).ThreadID
			if caught[id] && e.Thread != "" {
				w.seen["child interrupted"]++
			}
			delete(caught, id)
		case e.Type == session.RequestStart && caught[cmp.Or(state.Thread(e.Thread), state.Thread("")).ID]: // a grader stops with the primary
			w.violate("request %s began after an interrupt", e.ID)
		}
		state.Apply(e)
	}
}

// checkMail requires that a thread gets what was sent to it, once and in order,
// and that a child reports on what it got unless it was interrupted.
func (w *world) checkMail(thread string, log []session.Entry) {
	var sent, received []string
	for _, e := range w.log {
		if e.Type != session.AgentSent {
			continue
		}
		if mail := wire.As[session.MessageSent](e.Body); mail.To == thread || mail.To == "main" && thread == "" {
			sent = append(sent, string(wire.JSON(mail.Content)))
		}
	}
	owes := false
	for _, e := range log {
		switch e.Type {
		case session.AgentReceived:
			mail := wire.As[session.MessageReceived](e.Body)
			received = append(received, string(wire.JSON(mail.Content)))
			owes = thread != ""
			w.seen[map[bool]string{true: "advice", false: "report"}[mail.AgentName == wire.AdvisorName]] += min(len(mail.AgentName), 1)
		case session.AgentSent, session.UserInterrupt:
			owes = false
		case session.ThreadIdle:
			if reason := wire.As[session.Stop](e.Body).Reason.Type; owes && reason != session.RequiresAction && reason != session.BudgetReached {
				w.violate("%s ends a turn without a report", e.ID)
			}
		}
	}
	if archived(log) {
		sent = sent[:min(len(sent), len(received))]
	}
	if !slices.Equal(sent, received) {
		w.violate("thread %q was sent %v, and received %v", thread, sent, received)
	}
}
