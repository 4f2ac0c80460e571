package harness

import (
	"github.com/wakeful/wakeful/harness/internal/outcomes"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// An evaluator has the primary thread's work graded against the session's outcomes.
// The grader is a thread with a context and a shell of its own. It moves only while the
// primary thread is in the phase grading.
type evaluator struct {
	s *state `snapshot:"-"`

	Outcomes outcomes.Queue
	Grader   *thread // nil unless an evaluation is under way
}

func (ev *evaluator) apply(e session.Entry) {
	primary := ev.s.Team.primary()
	switch {
	case e.Thread == session.GraderThread && ev.Grader != nil:
		ev.Outcomes.Current().Evaluation.Apply(e)
	case e.Thread != "":
	case e.Type == session.UserDefineOutcome:
		primary.receive(ev.Outcomes.Define(e, primary.Inbox.Entries))
	case e.Type == session.Forked:
		ev.Outcomes = outcomes.Queue{}
		ev.Grader = nil
	default:
		ev.Outcomes.Apply(e)
		ev.applyGrader(e)
	}
}

// applyGrader folds in what the primary thread's entries mean for the grader's thread.
func (ev *evaluator) applyGrader(e session.Entry) {
	switch {
	case e.Type == session.EvaluationStart && ev.Outcomes.Current() != nil:
		ev.Grader = ev.newGrader()
	case ev.Grader == nil:
	case e.Type == session.EvaluationEnd:
		ev.Grader = nil
	case e.Type == session.Updated:
		if agent := wire.As[session.Update](e.Body).Agent; agent != nil {
			ev.Grader.Conversation.Agent.Tools = agent.Tools
		}
		ev.Grader.Conversation.CheckPrefix = true
	case e.Type == session.Queued:
		if _, ok := queuedInterrupt(e); ok {
			ev.Grader.receive(session.NewEvent(session.UserInterrupt, nil)) // which stops its work, and which it never takes up
		}
	}
}

func (ev *evaluator) newGrader() *thread {
	graded := &ev.s.Team.primary().Conversation
	grader := newThread(session.GraderThread, asGrader)
	grader.s = ev.s
	grader.Ref = session.Thread{ThreadID: session.GraderThread, AgentName: session.GraderThread}
	grader.Phase = ready
	c := &grader.Conversation
	c.s = ev.s
	c.Agent = outcomes.GraderAgent(&graded.Agent)
	c.Options = graded.Options
	c.Hands = []string{}
	for _, hand := range ev.s.Log.Hands {
		if !hand.Worker { // a worker's calls would have to be shown to clients
			c.Hands = append(c.Hands, hand.Sandbox)
		}
	}
	return grader
}

// isDue reports whether a thread's work is to be graded once its model has no more to say.
func (ev *evaluator) isDue(t *thread) bool {
	return t.goal() != nil && !ev.s.Team.expectsReport() && len(ev.s.Runs.Open) == 0
}

// awaitsBudget reports whether the budget holds up an evaluation, and with it the thread's inbox.
func (ev *evaluator) awaitsBudget(t *thread) bool {
	return t.ID == "" && ev.Grader != nil && ev.s.Log.Capped()
}

// begin starts an evaluation of the primary thread's work.
func (ev *evaluator) begin(primary *thread) Step {
	if ev.s.Log.Capped() {
		return primary.goIdle(stop(session.BudgetReached))
	}
	hasMoreThanVerdict := len(ev.newGrader().Conversation.offers()) > 1
	canInspect := hasMoreThanVerdict && ev.s.Log.Worker() == nil
	return emit(primary.goal().StartEvaluation(canInspect, primary.Conversation.Prompt)...).withIntent(Finish)
}

// step is the primary thread's step in the phase grading.
func (ev *evaluator) step(primary *thread) Step {
	goal := primary.goal()
	grader := ev.Grader
	graderHasWork := grader.Phase == generating || len(grader.Calls) > 0 || ev.s.Sandboxes.busy(grader.ID)
	switch {
	case primary.Inbox.interrupted() && graderHasWork:
		return ev.forGrader(grader.step())
	case primary.Inbox.interrupted():
		return primary.stepInterrupted()
	case goal.Evaluation.Failed:
		return emit(goal.EndUndecided(goal.Evaluation.Failure)...)
	case grader.Phase == ending:
		return emit(goal.EndUndecided("Its model refused to go on.")...)
	case grader.Phase == calling:
		return ev.stepCalling(goal)
	case grader.Phase != ready:
		return ev.forGrader(grader.step())
	}
	if why := goal.Evaluation.Exhausted(!grader.Turn.ReplyOwed); why != "" {
		return emit(goal.EndUndecided(why)...)
	}
	switch {
	case !grader.Turn.ReplyOwed:
		return ev.forGrader(emit(outcomes.AskForVerdict()))
	case ev.s.Log.Capped():
		return primary.goIdle(stop(session.BudgetReached))
	}
	return ev.forGrader(grader.step())
}

// stepCalling ends the evaluation if the grader's next call is its verdict, and runs any other call.
func (ev *evaluator) stepCalling(goal *outcomes.Outcome) Step {
	for _, c := range ev.Grader.dueCalls() {
		if !c.Builtin {
			continue
		}
		verdict, err := outcomes.VerdictOf(c)
		if err != nil {
			return ev.forGrader(emit(c.NotRun(err.Error() + ".")))
		}
		return emit(goal.End(verdict.Result, verdict.Explanation)...)
	}
	return ev.forGrader(ev.Grader.step())
}

// forGrader makes a step the grader's, and adds the wait for the evaluation's next heartbeat.
func (ev *evaluator) forGrader(step Step) Step {
	evaluation := ev.Outcomes.Current().Evaluation
	step = ev.Grader.own(step)
	step.Do = append(step.Do, Action{ID: evaluation.HeartbeatID, Wait: &Wait{Until: evaluation.HeartbeatDue}})
	return step
}

func (ev *evaluator) recordHeartbeat(o Outcome) []session.Entry {
	goal := ev.Outcomes.Current()
	if ev.Grader == nil || o.ID != goal.Evaluation.HeartbeatID {
		return nil
	}
	return []session.Entry{goal.Heartbeat()}
}
