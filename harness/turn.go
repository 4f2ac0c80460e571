package harness

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/session"
)

// A phase is where a thread's turn stands. The usual turn goes round one loop:
//
//	idle → ready → generating → calling → ready → generating → ready → idle
//
// A message wakes an idle thread. When it is ready, it takes up its input and asks the
// model. It runs the reply's calls, and is ready again. When the model has nothing left
// to answer, the turn ends. The other phases are detours from that loop.
//
// Only entries change a phase: see [thread.applyPhase]. The step functions below say
// which entries or actions come next in each.
type phase int

const (
	idle           phase = iota // between turns
	awaitingClient              // idle until the client confirms a call or sends its result
	overBudget                  // idle until the budget is raised

	ready      // no request or call is open
	generating // a request to the model is open
	reviewing  // the reply is held while a judge decides on its calls
	retrying   // the request has failed, and the next attempt is not yet due
	calling    // some of the reply's calls have no result
	grading    // a grader checks the work against an outcome's rubric
	ending     // the turn is cut short, by an interrupt, a refusal or a failure
)

// isIdle reports whether clients see a thread in this phase as idle.
func (p phase) isIdle() bool { return p == idle || p == awaitingClient || p == overBudget }

// Limits on what may go wrong in a row before a turn is given up.
const (
	maxSandboxFailures = 3  // for each hand that the thread has
	maxUnusable        = 3  // replies that were cut short, empty or unreadable
	maxPauses          = 50 // replies with no call that only asked to be continued
)

const userInterrupted = "the user interrupted"

// step says what the thread does next.
func (t *thread) step() Step {
	if loop := t.Conversation.outsideLoop(); loop != nil && loop.Wake != nil {
		return loop.step()
	}
	if len(t.Scripts.Open) > 0 {
		return firstOf(t.stepScripts, t.stepPhase)
	}
	return t.stepPhase()
}

// stepPhase takes the step of the thread's phase.
func (t *thread) stepPhase() Step {
	if goal := t.goal(); goal != nil && goal.Interrupted {
		return emit(goal.End(session.OutcomeInterrupted, "The user interrupted.")...)
	}
	switch t.Phase {
	case generating:
		return t.stepGenerating()
	case reviewing:
		return t.stepReviewing()
	case grading:
		return t.s.Evaluator.step(t)
	case ending:
		return t.stepEnding()
	}
	// The phases above deal with an interrupt themselves. These give way to one.
	if t.Inbox.interrupted() {
		return t.stepInterrupted()
	}
	switch t.Phase {
	case ready:
		return t.stepReady()
	case calling:
		return t.stepCalling()
	case retrying:
		return t.stepRetrying()
	default:
		return t.stepIdle()
	}
}

// stepIdle wakes the thread for new input, or for what it was waiting on.
func (t *thread) stepIdle() Step {
	hasInput := t.Phase != awaitingClient && len(t.Inbox.unread()) > 0
	switch {
	case t.Conversation.Role == asAdvisor: // it answers once
		return emit(t.s.Log.Termination(t.s.Log.Thread(t.ID)))
	case t.s.Evaluator.awaitsBudget(t):
		return Step{}
	case t.resumes(), hasInput && !t.s.Team.holdsBack(t):
		return t.wake()
	case t.Phase == awaitingClient && t.Turn.ClientAnswered:
		return t.awaitClient() // again, with the calls that remain
	}
	return Step{}
}

// stepReady is the top of the loop: it takes up input, and then asks the model or ends the turn.
func (t *thread) stepReady() Step {
	if t.s.Sandboxes.busy(t.ID) {
		return Step{}
	}
	if step, due := t.attendScripts(); due {
		return step
	}
	if step, due := t.stepTask(); due {
		return step
	}
	if cause := t.limitReached(); cause != "" {
		return emit(giveUp(cause))
	}
	hasInput := len(t.Inbox.Entries) > 0
	switch {
	case hasInput && t.Report.Due && !t.Turn.ReplyOwed:
		return emit(t.s.Team.report(t)) // or a child's answer to the next message would replace this one
	case hasInput:
		return emit(slices.Clone(t.Inbox.Entries)...)
	case t.Report.Submitted:
		return t.finish(stop(session.EndTurn)) // ahead of any warning, whose answer would replace the report
	case t.Turn.Repeats.StopOn != "":
		return emit(giveUp(t.Turn.Repeats.StopMessage()))
	case t.Turn.Repeats.WarnOf != "":
		return emit(t.Turn.Repeats.Warning())
	case t.Turn.ReplyOwed:
		return t.askModel()
	case t.s.Evaluator.isDue(t):
		return t.s.Evaluator.begin(t)
	}
	return t.finish(stop(session.EndTurn)).withIntent(Finish)
}

// askModel opens a request, after whatever has to come first.
func (t *thread) askModel() Step {
	if goal := t.goal(); goal != nil && goal.Forgotten {
		return emit(goal.Reminder())
	}
	if note, due := t.s.Runs.dueNote(t); due {
		return emit(note)
	}
	if t.s.Log.Capped() {
		return t.goIdle(stop(session.BudgetReached))
	}
	if loop := t.Conversation.outsideLoop(); loop != nil {
		return loop.beginWake()
	}
	if survey, due := t.s.Sandboxes.ledger.earlySurvey(); due {
		return emit(survey)
	}
	return t.Conversation.prepare(t.ID, t.Turn.Pauses > 0).withIntent(Ask)
}

// stepGenerating keeps the request running. At an interrupt it still waits for the
// outcome, because the service charges for the tokens that it has reported so far.
func (t *thread) stepGenerating() Step {
	open := &t.Conversation.Request
	if open.Orphaned {
		return emit(open.Abandon())
	}
	generate := t.Conversation.generate()
	generate.Interrupt = t.Inbox.interrupted()
	return do(Action{ID: open.ID, Generate: generate})
}

// stepReviewing has the held calls judged, and then logs the reply. Every judge gives an
// outcome, even at an interrupt, so that its tokens are counted.
func (t *thread) stepReviewing() (step Step) {
	if len(t.Review.Unjudged) == 0 {
		return emit(t.Review.Release()...)
	}
	for _, index := range t.Review.Due() {
		question := t.s.Evidence.Question(t.Review, index, &t.Conversation.Agent)
		generate := &Generate{Request: question, Quiet: true, Interrupt: t.Inbox.interrupted()}
		step.Do = append(step.Do, Action{ID: t.judgeID(index), Generate: generate})
	}
	return step
}

// stepRetrying waits out the backoff. The outcome of the wait wakes the thread.
func (t *thread) stepRetrying() Step {
	failed := &t.Conversation.Request
	return do(Action{ID: failed.RetryID, Wait: &Wait{Until: failed.RetryAt}})
}

// stepCalling runs the calls that are due, or goes idle if all that remain are the client's.
//
// A call on a sandbox takes no step here. [thread.startSandboxCalls] has handed it to
// [Sandboxes], whose actions [state.Next] adds, and whose result ends this phase.
func (t *thread) stepCalling() (all Step) {
	if cause := t.limitReached(); cause != "" {
		return emit(giveUp(cause))
	}
	due := t.Calls.Runnable()
	if len(due) == 0 {
		return t.awaitClient()
	}
	for _, c := range due {
		var step Step
		switch {
		case c.Refusal != "":
			step = emit(c.NotRun(c.Refusal))
		case c.Builtin:
			step = t.s.Team.answer(t, c)
		case c.Route != nil:
			step = invoke(t, c)
		}
		if len(step.Emit) > 0 {
			return step
		}
		all.Do = append(all.Do, step.Do...)
	}
	return all
}

// stepInterrupted stops the calls, and then takes up the inbox as far as the interrupt.
func (t *thread) stepInterrupted() Step {
	if step, due := t.closeScripts(); due {
		return step
	}
	upToInterrupt := t.Inbox.upToInterrupt()
	switch {
	case t.s.Sandboxes.busy(t.ID):
		return Step{} // a call that may be running is being stopped
	case len(t.Calls) > 0:
		return emit(t.stopCall())
	case !t.inTurn() && len(upToInterrupt) > 1:
		return t.wake() // the messages ahead of the interrupt start a turn for it to end
	case !t.inTurn():
		return emit(upToInterrupt...)
	case t.s.Team.holdsBack(t):
		return Step{}
	}
	return emit(append(upToInterrupt, prompt.Note(userInterrupted+" you here."))...)
}

// stopCall closes one call at an interrupt, beginning with any that may have been sent.
func (t *thread) stopCall() session.Entry {
	for _, c := range t.Calls {
		if c.MaybeSent && c.After == "" {
			return c.Interrupted(userInterrupted)
		}
	}
	return t.Calls[0].Cancel(userInterrupted)
}

// stepEnding closes the calls that will not run, and then the turn.
func (t *thread) stepEnding() Step {
	if step, due := t.closeScripts(); due {
		return step
	}
	if len(t.Calls) > 0 {
		return emit(t.Calls[0].Abandon())
	}
	return t.finish(t.Turn.Stop)
}

// limitReached says why the turn must be given up, or returns "".
func (t *thread) limitReached() string {
	failures, cause := t.s.Sandboxes.Failures(t.ID)
	switch {
	case failures > 0 && failures >= maxSandboxFailures*max(len(t.Conversation.hands()), 1):
		return fmt.Sprintf("The sandbox failed %d times in a row, so the turn stops. The last cause: %s", failures, cause)
	case t.Turn.Unusable >= maxUnusable:
		problem := cmp.Or(t.Turn.Problem, "It held a call that was cut off or could not be read.")
		return fmt.Sprintf("The model's last %d replies could not be used, so the turn stops. The last one: %s", maxUnusable, problem)
	case t.Turn.Pauses >= maxPauses:
		return fmt.Sprintf("The model paused %d times in a row without finishing, so the turn stops.", maxPauses)
	}
	return ""
}

// wake makes the thread run, and the session with it.
func (t *thread) wake() Step {
	running := session.NewEvent(session.ThreadRunning, t.Ref)
	if t.s.Log.Status == session.Running {
		return emit(running)
	}
	return emit(session.NewEvent(session.StatusRunning, nil), running)
}

func (t *thread) awaitClient() Step {
	own := slices.DeleteFunc(t.s.Log.AskIDs(), func(id string) bool { return t.Calls.Get(id) == nil && t.Scripts.caller(id) == nil })
	return t.goIdle(requiresAction(own))
}

// finish ends the turn. A child sends its report, and is idle by the time that is read.
func (t *thread) finish(why *session.Stop) Step {
	if step, due := t.closeScripts(); due {
		return step
	}
	step := t.goIdle(why)
	if t.Report.Due {
		step.Emit = slices.Insert(step.Emit, 0, t.s.Team.report(t))
	}
	return step
}

// goIdle idles the thread. The session follows in a later step, once the time that the
// turn took is known.
func (t *thread) goIdle(why *session.Stop) Step {
	return emit(session.NewEvent(session.ThreadIdle, session.ThreadStop{Thread: t.Ref, Stop: *why}))
}
