package harness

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

// An outcome is what the primary thread works toward. Each time that it has no more
// to say, and its agents have none either, a grader decides whether it goes on.
type outcome struct {
	wire.Defined
	iteration int
	said      []model.Block // the agent's last message

	halted    bool // by an interrupt
	forgotten bool // a harness has started the model afresh since it was told
	deferred  bool // its turn has ended ungraded, because other agents were at work

	grading *grading
}

// begun is the data of a [session.OutcomeBegun] entry.
type begun struct {
	OutcomeID string `json:"outcome_id"`
	wire.Message
}

// outcome returns the one that has begun and not ended, or nil.
func (s *state) outcome() *outcome {
	if !s.pursuing {
		return nil
	}
	return s.outcomes[0]
}

func (s *state) applyOutcome(e session.Entry) {
	switch o := s.outcome(); {
	case e.Thread == wire.Grader && s.grader() != nil:
		o.grading.apply(e)
	case e.Thread != "":
	case e.Type == session.UserDefineOutcome:
		// Its event is logged on receipt, but it takes its turn with the other input.
		o := &outcome{Defined: wire.As[wire.Defined](e.Body)}
		s.outcomes = append(s.outcomes, o)
		s.primary().enqueue(o.beginning(s.primary().queue))
	case e.Type == session.OutcomeBegun:
		s.pursuing = len(s.outcomes) > 0
	case o == nil:
	case e.Type == session.NewContext, e.Type == session.Note:
		o.forgotten = e.Type == session.NewContext
	case e.Type == session.Updated && o.grading != nil:
		o.grading.thread.agent.Tools = s.primary().agent.Tools
		o.grading.thread.checkPrefix = true
	case e.Type == session.AgentMessage:
		o.said = wire.As[wire.Message](e.Body).Content
	case e.Type == session.UserInterrupt:
		o.halted = true
	case e.Type == session.ThreadRunning:
		o.deferred = false
	case e.Type == session.ThreadIdle:
		o.deferred = wire.As[wire.Stop](e.Body).Reason.Type == wire.EndTurn
	case e.Type == session.EvaluationStart:
		o.grading = s.newGrading(e)
	case e.Type == session.EvaluationOngoing && o.grading != nil:
		o.grading.beatID = e.ID
		o.grading.beatAt = e.Time
	case e.Type == session.EvaluationEnd && wire.As[wire.Verdict](e.Body).Result == wire.NeedsRevision:
		o.iteration++
		o.said = nil
		o.grading = nil
	case e.Type == session.EvaluationEnd:
		s.outcomes = slices.Delete(s.outcomes, 0, 1)
		s.pursuing = false
	}
}

// task returns the outcome in words, for the agent and for the grader.
func (o *outcome) task(description string) model.Block {
	return model.TextBlock(description + "\n\n<rubric>\n" + o.Rubric.Content + "\n</rubric>")
}

// beginning does not repeat a message that comes just ahead of it.
func (o *outcome) beginning(queue []session.Entry) session.Entry {
	description := o.Description
	if n := len(queue); n > 0 && queue[n-1].Type == session.UserMessage && strings.HasPrefix(textOf(wire.As[wire.Message](queue[n-1].Body).Content), description) {
		description = "What the message above asks."
	}
	return wire.Private(session.OutcomeBegun, begun{o.OutcomeID, wire.Message{Content: []model.Block{
		modeltext.Aside("the user wants the following outcome. When you end your turn, a grader checks the work against the rubric. " +
			"It sees your files and your last message, so say there where the deliverables are."),
		o.task(description),
	}}})
}

func (o *outcome) reminder() session.Entry {
	return wire.Private(session.Note, wire.Message{Content: []model.Block{modeltext.Aside("in the end, the work is graded against this."), o.task(o.Description)}})
}

func (o *outcome) round() wire.Round {
	return wire.Round{OutcomeID: o.OutcomeID, Iteration: o.iteration}
}

// end returns the verdict's event, and what the agent is to do about it.
func (o *outcome) end(result, explanation string) Step {
	v := wire.Verdict{Round: o.round(), Result: result, Explanation: explanation}
	if o.grading != nil {
		v.StartID = o.grading.startID
		v.Usage = o.grading.usage
	}
	if result != wire.NeedsRevision {
		return emit(wire.Event(session.EvaluationEnd, v))
	}
	next := fmt.Sprintf("Revise the work, and it will be graded again. That was grading %d of at most %d.", o.iteration+1, o.MaxIterations)
	if o.iteration+1 >= o.MaxIterations {
		v.Result = wire.MaxIterationsReached
		next = "It will not be graded again. Tell the user what is done and what is still missing."
	}
	return emit(wire.Event(session.EvaluationEnd, v), prompt.Note("the grader found that the work does not meet the rubric. "+next+" The grader says:\n"+explanation))
}

// childrenAtWork reports whether a report may still come.
func (s *state) childrenAtWork() bool {
	return slices.ContainsFunc(s.threads[1:], func(t *thread) bool { return t.inTurn() || t.turn.capped || t.resumes() })
}

// pursued returns the outcome that this thread works toward, or nil.
func (t *thread) pursued() *outcome {
	if t.id != "" {
		return nil
	}
	return t.s.outcome()
}

// gradingDue reports whether the thread's work is to be graded once it has no more to say.
func (t *thread) gradingDue() bool { return t.pursued() != nil && !t.s.childrenAtWork() }

// gradingCapped reports whether the budget holds a grading up, and with it the thread's queue.
func (t *thread) gradingCapped() bool { return t.id == "" && t.s.grader() != nil && t.s.log.Capped() }
