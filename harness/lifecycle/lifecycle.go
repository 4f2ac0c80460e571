// Package lifecycle keeps the books that every harness needs: which agent a session
// runs, what input is waiting, whether the budget is used up, and the events that
// begin and end a turn.
//
// A harness gives every entry to a [Tracker]. Status, usage and budget come from the
// same fold that the API reads, so the harness and its clients agree on them. The
// tracker serves a session's primary thread.
package lifecycle

import (
	"slices"

	"github.com/wakeful/wakeful/harness/internal/snapshot"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// A Tracker folds a session's log. The zero Tracker is ready to use.
type Tracker struct {
	log      projection.State
	agent    session.Agent
	metadata map[string]string
	queue    []session.Entry
}

// Apply folds in the next entry, of any thread.
func (t *Tracker) Apply(e session.Entry) {
	t.log.Apply(e)
	switch e.Type {
	case session.Created:
		created := session.PrivateAs[wire.Created](e)
		t.agent = created.Agent
		t.metadata = created.AgentMetadata
	case session.Updated:
		if agent := session.BodyAs[session.Update](e).Agent; agent != nil {
			t.agent = *agent
		}
	case session.Forked:
		t.queue = nil
	case session.Queued:
		if event, ok := session.Unqueue(e); ok && event.Thread == "" {
			t.queue = append(t.queue, event)
		}
	case session.UserMessage, session.SystemMessage, session.UserInterrupt:
		t.queue = slices.DeleteFunc(t.queue, func(queued session.Entry) bool { return queued.ID == e.ID })
	case session.UserDefineOutcome:
		round := session.Round{OutcomeID: outcomeOf(e)}
		verdict := session.Verdict{Round: round, Result: session.OutcomeFailed, Explanation: "This session's harness does not grade outcomes."}
		t.queue = append(t.queue, session.NewEvent(session.EvaluationEnd, verdict))
	case session.EvaluationStart, session.EvaluationEnd:
		t.queue = slices.DeleteFunc(t.queue, func(queued session.Entry) bool {
			return queued.Type == session.EvaluationEnd && outcomeOf(queued) == outcomeOf(e)
		})
	}
}

func outcomeOf(e session.Entry) string { return session.BodyAs[session.Round](e).OutcomeID }

// MarshalBinary encodes the tracker for a harness's snapshot.
func (t *Tracker) MarshalBinary() ([]byte, error) {
	return snapshot.Marshal(&t.log, &t.agent, &t.metadata, &t.queue)
}

// UnmarshalBinary restores the tracker. It fails if another version encoded it.
func (t *Tracker) UnmarshalBinary(data []byte) error {
	return snapshot.Unmarshal(data, &t.log, &t.agent, &t.metadata, &t.queue)
}

// Agent returns the session's agent, with any updates.
func (t *Tracker) Agent() session.Agent { return t.agent }

// AgentMetadata returns the metadata that the agent had when the session was created.
// A harness can read its own settings there.
func (t *Tracker) AgentMetadata() map[string]string { return t.metadata }

// Status returns the session's status.
func (t *Tracker) Status() session.Status { return t.log.Status }

// Queued returns the messages and interrupts that wait for the harness, oldest first.
// The harness takes them up by appending them, when no request or call is open.
//
// An outcome that a client defines is among them as a verdict of failed, so that the client
// does not wait for good. A harness that grades outcomes leaves that entry out.
func (t *Tracker) Queued() []session.Entry { return slices.Clone(t.queue) }

// Interrupted reports whether an interrupt is among the queued input.
func (t *Tracker) Interrupted() bool {
	return slices.ContainsFunc(t.queue, func(e session.Entry) bool { return e.Type == session.UserInterrupt })
}

// BudgetReached reports whether the budget allows no further model request. The
// harness should then end with [session.BudgetReached], and carry on once a client
// has raised the budget.
func (t *Tracker) BudgetReached() bool { return t.log.Capped() }

// Start returns the events that make an idle session run.
func (t *Tracker) Start() []session.Entry {
	return []session.Entry{
		session.NewEvent(session.StatusRunning, nil),
		session.NewEvent(session.ThreadRunning, t.primary()),
	}
}

// Stop returns the events that make the session idle, with its usage so far. The
// reason is one such as [session.EndTurn]. For [session.RequiresAction], the events
// list the calls that wait for the client.
func (t *Tracker) Stop(reason string) []session.Entry {
	stop := session.Stop{Reason: session.StopReason{Type: reason}}
	if reason == session.RequiresAction {
		stop.Reason.EventIDs = t.log.AskIDs()
	}
	return []session.Entry{
		session.NewEvent(session.ThreadIdle, session.ThreadStop{Thread: t.primary(), Stop: stop}),
		session.NewEvent(session.Usage, session.UsageReport{Usage: t.log.Usage(t.log.Updated), Budget: t.log.Budget}),
		session.NewEvent(session.StatusIdle, stop),
	}
}

func (t *Tracker) primary() session.Thread {
	thread := session.Thread{AgentName: t.agent.Name}
	if primary := t.log.Thread(""); primary != nil {
		thread.ThreadID = primary.ID
	}
	return thread
}
