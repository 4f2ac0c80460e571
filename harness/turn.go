package harness

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// next goes through what may be due in the thread's turn, the most urgent first.
func (t *thread) next() Step {
	switch goal := t.pursued(); {
	case t.id == Operator:
		return t.s.operator.next()
	case goal != nil && goal.halted:
		return goal.end(wire.Interrupted, "The user interrupted.")
	case goal != nil && goal.grading != nil && t.status == session.Running:
		return t.grade(goal)
	case t.request.hearing != nil:
		return t.judge()
	case t.turn.ending != nil && len(t.calls) > 0:
		return emit(t.calls[0].cancel("the turn ended first"))
	case t.turn.ending != nil:
		return t.finish(t.turn.ending)
	case t.interruption() >= 0:
		return t.interrupt()
	case t.status == session.Idle:
		return t.whileIdle()
	case t.status == session.Rescheduling:
		return do(Action{ID: t.request.retryID, Wait: &Wait{Until: t.request.retryAt}})
	case t.request.id != "":
		return t.whileGenerating()
	case t.turn.sandboxFailures >= maxSandboxFailures*max(len(t.boxes()), 1):
		return emit(giveUp("The sandbox failed %d times in a row, so the turn stops. The last cause: %s", t.turn.sandboxFailures, t.turn.lastFailure))
	case t.turn.mangled >= maxMangled:
		problem := cmp.Or(t.turn.problem, "It held a call that was cut off or could not be read.")
		return emit(giveUp("The model's last %d replies could not be used, so the turn stops. The last one: %s", maxMangled, problem))
	case t.turn.pauses >= maxPauses:
		return emit(giveUp("The model paused %d times in a row without finishing, so the turn stops.", maxPauses))
	case len(t.calls) > 0:
		return t.runCalls()
	case len(t.queue) > 0 && t.report.due && !t.turn.owed:
		return emit(t.reportBack()) // or its answer to the next message would replace this one
	case len(t.queue) > 0:
		return emit(slices.Clone(t.queue)...)
	case t.report.submitted:
		return t.finish(stop(wire.EndTurn)) // ahead of any warning, whose answer would replace the report
	case t.turn.repeats.stopOn != "":
		return emit(t.turn.repeats.failure())
	case t.turn.repeats.warnOf != "":
		return emit(t.turn.repeats.warning())
	case t.turn.owed && goal != nil && goal.forgotten:
		return emit(goal.reminder())
	case (t.turn.owed || t.gradingDue()) && t.s.log.Capped():
		return t.goIdle(stop(wire.BudgetReached))
	case t.turn.owed && t.surveysFirst():
		return t.startChore(&chore{Survey: true})
	case t.turn.owed:
		return t.startRequest().meaning(Ask)
	case t.gradingDue():
		return t.beginGrading(goal).meaning(Finish)
	}
	return t.finish(stop(wire.EndTurn)).meaning(Finish)
}

func (s Step) meaning(intent Intent) Step {
	s.Intent = intent
	return s
}

func (t *thread) record(o Outcome) []session.Entry {
	switch c := t.call(o.ID); {
	case c != nil:
		return t.recordCall(c, o)
	case t.request.hearing != nil:
		return t.recordJudgement(o)
	case o.ID == t.request.id && errors.Is(o.Err, context.Canceled) && t.stoppingRequest():
		failure := failureOf(o.Err)
		return []session.Entry{t.failedRequestEnd(failure.Usage, requestEnding{})}
	case o.ID == t.request.id && o.Err != nil:
		return t.recordFailure(o.Err)
	case o.ID == t.request.id:
		return t.recordReply(o)
	case o.ID == t.request.retryID && t.status == session.Rescheduling:
		return t.run().Emit
	}
	return nil
}

func (t *thread) whileIdle() Step {
	switch {
	case t.advises():
		return emit(t.s.log.Termination(t.s.log.Thread(t.id)))
	case t.gradingCapped():
	case t.resumes(), !t.turn.blocked && len(t.queue) > t.turn.parked && !t.awaitsChildren():
		return t.run()
	case t.turn.blocked && t.turn.answered:
		return t.block() // again, with the calls that remain
	}
	return Step{}
}

// resumes reports whether an idle thread has work that is part of the session's
// present turn. A user's message would begin the next one.
func (t *thread) resumes() bool {
	if t.turn.blocked {
		return len(t.calls) == 0 || t.nextCall() != nil
	}
	if t.gradingCapped() {
		return false
	}
	if t.gradingDue() && t.pursued().deferred {
		return true // no report will come to wake it
	}
	unread := t.queue[min(t.turn.parked, len(t.queue)):]
	return t.turn.capped && !t.s.log.Capped() || slices.ContainsFunc(unread, func(q session.Entry) bool { return q.Type == session.AgentReceived })
}

// astir reports whether the thread keeps the session from going idle.
func (t *thread) astir() bool {
	return t.status != session.Idle || t.stopping() || t.advises() || t.resumes() || t.turn.blocked && t.turn.answered
}

// stopping reports whether the thread's turn is being ended.
func (t *thread) stopping() bool { return t.turn.ending != nil || t.inTurn() && t.interruption() >= 0 }

func (t *thread) inTurn() bool { return t.turn.blocked || t.status != session.Idle }

// interrupt winds down what is under way, and then takes up the queue as far
// as the interrupt.
func (t *thread) interrupt() Step {
	switch place := t.interruption(); {
	case t.request.id != "":
		return t.stopRequest()
	case len(t.calls) > 0:
		return t.stopCalls()
	case !t.inTurn() && place > 0:
		return t.run() // the messages ahead of it start a turn for it to end
	case !t.inTurn():
		return emit(t.queue[0])
	case t.awaitsChildren():
		return Step{}
	default:
		return emit(append(slices.Clone(t.queue[:place+1]), prompt.Note("the user interrupted you here."))...)
	}
}

// awaitsChildren holds the primary thread back while others wind down, so that a
// message behind an interrupt finds them stopped.
func (t *thread) awaitsChildren() bool {
	return t.id == "" && slices.ContainsFunc(t.s.threads[1:], (*thread).stopping)
}

// stopCalls ends the call that may be running, and then closes the others.
func (t *thread) stopCalls() Step {
	i := slices.IndexFunc(t.calls, func(c *call) bool { return c.sent })
	switch {
	case i < 0:
		return emit(t.calls[0].cancel("the user interrupted"))
	case t.calls[i].Route != nil:
		return emit(t.calls[i].fail("the user interrupted this call. " + modeltext.OutcomeUnknown))
	}
	return t.execute(t.calls[i], true)
}

// cancel closes a call that the server has not begun, though a worker may have.
func (c *call) cancel(why string) session.Entry {
	if c.Worker && c.Permission == wire.Allow {
		return c.fail(why + ", and a worker may have had this call. " + modeltext.OutcomeUnknown)
	}
	return c.notRun(cmp.Or(c.Refusal, why))
}

func (t *thread) run() Step {
	running := wire.Event(session.ThreadRunning, t.ref)
	if t.s.log.Status == session.Running {
		return emit(running)
	}
	return emit(wire.Event(session.StatusRunning, nil), running)
}

func (t *thread) block() Step {
	return t.goIdle(requiresAction(slices.DeleteFunc(t.s.log.AskIDs(), func(id string) bool { return t.call(id) == nil })))
}

// finish ends the turn. A child is idle by the time that its report is read.
func (t *thread) finish(why *wire.Stop) Step {
	if t.report.due {
		return emit(append([]session.Entry{t.reportBack()}, t.goIdle(why).Emit...)...)
	}
	return t.goIdle(why)
}

// goIdle idles the thread. The session follows in a later step, once the time
// that the turn took is known.
func (t *thread) goIdle(why *wire.Stop) Step {
	return emit(wire.Event(session.ThreadIdle, wire.ThreadStop{Thread: t.ref, Stop: *why}))
}

func stop(reason string) *wire.Stop { return &wire.Stop{Reason: wire.StopReason{Type: reason}} }

func requiresAction(ids []string) *wire.Stop {
	return &wire.Stop{Reason: wire.StopReason{Type: wire.RequiresAction, EventIDs: ids}}
}

func refusal(r model.Refusal) *wire.Stop {
	why := stop(wire.Refusal)
	why.Details = &wire.StopDetails{Type: wire.Refusal}
	if slices.Contains(wire.RefusalCategories, r.Category) {
		why.Details.Category = &r.Category
	}
	if r.Explanation != "" {
		why.Details.Explanation = &r.Explanation
	}
	return why
}
