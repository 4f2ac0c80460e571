// Package outcomes follows a session's outcomes and their evaluations.
//
// An outcome is a goal with a rubric. Each time that the primary thread has no more to
// say, and its agents have none either, a grader inspects the work and gives a verdict.
// That is one evaluation. If the work needs revision, the primary thread goes on.
// Package harness runs the grader's thread.
package outcomes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A Queue holds the outcomes that have not ended, in order.
type Queue struct {
	Pending []*Outcome
	Begun   bool // the first has been told to the model
}

// An Outcome is a goal that the primary thread works toward.
type Outcome struct {
	session.OutcomeDefinition
	Iteration   int
	LastMessage []model.Block // the agent's

	Interrupted bool
	Forgotten   bool // a harness has started the model afresh since it was told
	Deferred    bool // its turn has ended ungraded, because other agents were at work

	Evaluation *Evaluation // the one under way, if any
}

// Current returns the outcome that has begun and not ended, or nil.
func (q *Queue) Current() *Outcome {
	if !q.Begun {
		return nil
	}
	return q.Pending[0]
}

// Define folds in a [session.UserDefineOutcome] event. That event is logged on receipt,
// but the outcome takes its turn with the other input. So Define returns an entry to
// put at the end of the primary thread's inbox.
func (q *Queue) Define(e session.Entry, inbox []session.Entry) session.Entry {
	o := &Outcome{OutcomeDefinition: wire.As[session.OutcomeDefinition](e.Body)}
	q.Pending = append(q.Pending, o)
	return o.beginning(inbox)
}

// Apply folds in any other entry of the primary thread.
func (q *Queue) Apply(e session.Entry) {
	o := q.Current()
	switch {
	case e.Type == session.OutcomeBegun:
		q.Begun = len(q.Pending) > 0
	case o == nil:
	case e.Type == session.EvaluationEnd && wire.As[session.Verdict](e.Body).Result != session.NeedsRevision:
		q.Pending = slices.Delete(q.Pending, 0, 1)
		q.Begun = false
	default:
		o.apply(e)
	}
}

func (o *Outcome) apply(e session.Entry) {
	switch e.Type {
	case session.NewContext:
		o.Forgotten = true
	case session.Note:
		o.Forgotten = false
	case session.AgentMessage:
		o.LastMessage = wire.As[session.Message](e.Body).Content
	case session.UserInterrupt:
		o.Interrupted = true
	case session.ThreadRunning:
		o.Deferred = false
	case session.ThreadIdle:
		o.Deferred = wire.As[session.Stop](e.Body).Reason.Type == session.EndTurn
	case session.EvaluationStart:
		o.Evaluation = &Evaluation{StartID: e.ID}
	case session.EvaluationOngoing:
		if o.Evaluation != nil {
			o.Evaluation.HeartbeatID = e.ID
			o.Evaluation.HeartbeatDue = e.Time.Add(heartbeatEvery)
		}
	case session.EvaluationEnd:
		o.Iteration++
		o.LastMessage = nil
		o.Evaluation = nil
	}
}

// begun is the data of a [session.OutcomeBegun] entry.
type begun struct {
	OutcomeID string `json:"outcome_id"`
	session.Message
}

// task returns the outcome in words, for the agent and for the grader.
func (o *Outcome) task(description string) model.Block {
	return model.TextBlock(description + "\n\n<rubric>\n" + o.Rubric.Content + "\n</rubric>")
}

// beginning returns the entry that tells the model of the outcome. It does not repeat
// a message that comes just ahead of it.
func (o *Outcome) beginning(inbox []session.Entry) session.Entry {
	description := o.Description
	if n := len(inbox); n > 0 && inbox[n-1].Type == session.UserMessage && strings.HasPrefix(modeltext.Plain(wire.As[session.Message](inbox[n-1].Body).Content), description) {
		description = "What the message above asks."
	}
	return session.NewPrivate(session.OutcomeBegun, begun{o.OutcomeID, session.Message{Content: []model.Block{
		modeltext.Aside("the user wants the following outcome. When you end your turn, a grader checks the work against the rubric. " +
			"It sees your files and your last message, so say there where the deliverables are."),
		o.task(description),
	}}})
}

// Reminder returns a note that tells the model of the outcome again.
func (o *Outcome) Reminder() session.Entry {
	return session.NewPrivate(session.Note, session.Message{Content: []model.Block{modeltext.Aside("in the end, the work is graded against this."), o.task(o.Description)}})
}

func (o *Outcome) round() session.Round {
	return session.Round{OutcomeID: o.OutcomeID, Iteration: o.Iteration}
}

// StartEvaluation returns the entries that begin an evaluation and brief the grader.
// A grader that cannot inspect the work is shown the agent's conversation.
func (o *Outcome) StartEvaluation(canInspect bool, conversation *prompt.Builder) []session.Entry {
	content := []model.Block{o.task(o.Description)}
	if !canInspect {
		content = append(content, modeltext.Aside("the agent's conversation follows."), model.TextBlock(conversation.Activity(maxEvidence)))
	}
	content = append(content, modeltext.Aside("the agent's last message follows."))
	content = append(content, o.LastMessage...)
	briefing := session.NewPrivate(session.Note, session.Message{Content: content})
	briefing.Thread = session.GraderThread
	return []session.Entry{session.NewEvent(session.EvaluationStart, o.round()), o.Heartbeat(), briefing}
}

// Heartbeat returns the event that tells clients that the evaluation goes on.
func (o *Outcome) Heartbeat() session.Entry {
	return session.NewEvent(session.EvaluationOngoing, o.round())
}

// End returns the verdict's event, and what the agent is to do about it.
func (o *Outcome) End(result, explanation string) []session.Entry {
	v := session.Verdict{Round: o.round(), Result: result, Explanation: explanation}
	if o.Evaluation != nil {
		v.StartID = o.Evaluation.StartID
		v.Usage = o.Evaluation.Usage
	}
	if result != session.NeedsRevision {
		return []session.Entry{session.NewEvent(session.EvaluationEnd, v)}
	}
	next := fmt.Sprintf("Revise the work, and it will be graded again. That was grading %d of at most %d.", o.Iteration+1, o.MaxIterations)
	if o.Iteration+1 >= o.MaxIterations {
		v.Result = session.MaxIterationsReached
		next = "It will not be graded again. Tell the user what is done and what is still missing."
	}
	note := prompt.Note("the grader found that the work does not meet the rubric. " + next + " The grader says:\n" + explanation)
	return []session.Entry{session.NewEvent(session.EvaluationEnd, v), note}
}
