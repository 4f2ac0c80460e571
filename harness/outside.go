package harness

import (
	"slices"
	"time"

	"github.com/wakeful/wakeful/harness/internal/repeats"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Remote is the harness that hands each turn to a process which dials in over HTTP.
func Remote(setup Setup) State { return newState(setup, new(outsideLoop)) }

// maxFailedWakes is how many wakes in a row may fail before their input is dropped.
const maxFailedWakes = 3

// never is the end of a wait that only an entry can end.
var never = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// An outsideLoop stands for a loop that runs elsewhere, in the terms of package outside.
//
// Where the primary thread would ask its model, it begins a wake instead, and stays in the
// phase ready until that ends. Meanwhile the loop's calls pass through the thread as a
// model's would, so policies, confirmations, hands and MCP servers need no second
// treatment. The loop's model calls run beside them.
type outsideLoop struct {
	s *state `snapshot:"-"`

	Wake    *wake         // nil between wakes
	Program *agentProgram // nil for a remote harness
	Recent  outside.Recent

	InputAfter  int64 // as in [outside.WakeStart]
	FailedWakes int   // in a row
}

// A wake holds the effects that have no answer yet.
type wake struct {
	ID  string
	Seq int64

	Models  []*modelCall
	Effects []*effect // all others, which take turns in this order

	Ending bool // the loop has asked for the end, so its later effects are dropped
	Away   bool // no process of a remote harness has the wake
}

func (l *outsideLoop) link(s *state) {
	l.s = s
	if l.Program != nil {
		l.Program.loop = l
	}
}

// kind tells the default harness, a remote one and a program apart.
func (l *outsideLoop) kind() string {
	switch {
	case l == nil:
		return "default"
	case l.Program == nil:
		return "remote"
	}
	return "program"
}

func (l *outsideLoop) thread() *thread { return l.s.Team.primary() }

// outsideLoop returns the loop that takes this conversation's turns, or nil.
func (c *conversation) outsideLoop() *outsideLoop {
	if c.Role != asPrimary {
		return nil
	}
	return c.s.Outside
}

// isOutsideRequest reports whether an entry begins or ends a model call of an outside loop,
// which is no business of the thread's.
func (t *thread) isOutsideRequest(e session.Entry) bool {
	isSpan := e.Type == session.RequestStart || e.Type == session.RequestEnd
	return isSpan && t.Conversation.outsideLoop() != nil
}

// isStopping reports whether the open wake is being cut short.
func (l *outsideLoop) isStopping() bool {
	return l.thread().Inbox.interrupted() || l.thread().Phase == ending
}

func (l *outsideLoop) apply(e session.Entry) {
	if e.Thread == "" {
		l.applyWake(e)
		l.applyModels(e)
		l.applyEffects(e)
	}
	if l.Program != nil {
		l.Program.apply(e)
	}
}

func (l *outsideLoop) applyWake(e session.Entry) {
	switch {
	case e.Type == session.WakeBegun:
		l.Wake = &wake{ID: e.ID, Seq: e.Seq}
	case l.Wake == nil:
	case e.Type == session.WakeEnded:
		l.endWake(wire.As[outside.WakeEnd](e.Private).Result)
	case e.Type == session.Forked, e.Type == session.StatusIdle && !pausesTurn(stopReasonOf(e)):
		l.Wake = nil
	case e.Type == session.HarnessAway:
		l.Wake.Away = true
	case e.Type == session.HarnessBack, e.Type == session.ModelAsked, e.Type == session.EffectAsked:
		l.Wake.Away = false
	}
}

func (l *outsideLoop) endWake(result string) {
	if result == outside.Failed {
		l.FailedWakes++
	}
	if result == outside.Finished || l.FailedWakes >= maxFailedWakes {
		l.InputAfter = l.Wake.Seq
		l.FailedWakes = 0
	}
	l.Wake = nil
	t := l.thread()
	t.Turn.ReplyOwed = false
	t.Turn.Repeats = repeats.Detector{} // it is for the loop to notice that it repeats itself
	if result == outside.Refused {
		t.end(refusal(model.Refusal{}))
	}
}

// beginWake returns the next of the steps that lead up to a wake, and at last the entry that opens it.
func (l *outsideLoop) beginWake() Step {
	c := &l.thread().Conversation
	if step, due := c.prepareTools(""); due {
		return step
	}
	if prefix := c.duePrefix(); prefix != nil {
		return emit(session.NewPrivate(session.Prefix, prefix))
	}
	if notes := c.dueNotes(false); len(notes) > 0 {
		return emit(notes...)
	}
	return emit(session.NewPrivate(session.WakeBegun, outside.WakeStart{After: l.InputAfter}))
}

// step is the primary thread's step while a wake is open.
func (l *outsideLoop) step() Step {
	t := l.thread()
	isResting := t.Phase.isIdle() || t.Phase == retrying
	switch {
	case l.isStopping() && isResting, t.Phase == retrying && !l.Wake.Away:
		return t.wake()
	case l.isStopping():
		return l.stepStopping()
	case t.Phase == retrying:
		return Step{} // for the harness to come back
	case t.Phase == overBudget && t.s.Log.Capped():
		return Step{} // even a new message has to wait for the end of the wake
	case isResting:
		return t.stepPhase()
	}
	if answer, due := l.dueAnswer(); due {
		return emit(answer)
	}
	if l.Program != nil {
		return firstOf(l.Program.step, l.stepModels, l.stepEffects)
	}
	return firstOf(l.stepModels, l.stepEffects, l.awaitRemote)
}

// firstOf returns the first step that has entries. If none has, it returns all their actions.
func firstOf(steps ...func() Step) (all Step) {
	for _, next := range steps {
		step := next()
		if len(step.Emit) > 0 {
			return step
		}
		all.Do = append(all.Do, step.Do...)
	}
	return all
}

// awaitRemote keeps the brain at work between two effects, so that it need not fold the log
// for each. If the harness is away, it tells the client and lets the brain go.
func (l *outsideLoop) awaitRemote() Step {
	w := l.Wake
	if !w.Away || len(w.Models) > 0 || len(w.Effects) > 0 {
		return do(Action{ID: "await " + w.ID, Wait: &Wait{Until: never}})
	}
	message := "No process of the harness " + wire.Quote(l.s.Log.Harness) + " has taken this turn. Start one, with a key for that harness. The turn waits until then."
	return emit(
		session.Warning(session.ErrorDetail{Type: "unknown_error", Message: message}),
		session.NewEvent(session.ThreadRescheduled, l.thread().Ref),
	)
}

// stepStopping ends what is under way, and then the wake. The thread does the rest, as in any turn.
func (l *outsideLoop) stepStopping() Step {
	t := l.thread()
	steps := []func() Step{l.stepModels}
	threadHasWork := t.Phase == reviewing || len(t.Calls) > 0 || t.s.Sandboxes.busy(t.ID)
	if threadHasWork {
		steps = append(steps, t.stepPhase)
	}
	if l.Program != nil {
		steps = append(steps, l.Program.step)
	}
	step := firstOf(steps...)
	if len(step.Emit) > 0 || threadHasWork || !l.isQuiet() || l.Program.isAtWork() {
		return step
	}
	end := outside.WakeEnd{Wake: l.Wake.ID, Result: outside.Failed}
	if t.Inbox.interrupted() {
		end.Result = outside.Interrupted
	}
	return emit(session.NewPrivate(session.WakeEnded, end))
}

// awaitsClient reports whether the thread has only calls that the client must confirm or answer.
func (l *outsideLoop) awaitsClient() bool {
	t := l.thread()
	return t.Phase == calling && len(t.Calls.Runnable()) == 0
}

// isQuiet reports whether the thread could go idle without cutting anything off.
func (l *outsideLoop) isQuiet() bool {
	return !slices.ContainsFunc(l.Wake.Models, (*modelCall).isOpen) && !l.Program.isCatchingUp()
}

func (l *outsideLoop) record(o Outcome) []session.Entry {
	if l.Wake == nil {
		return nil
	}
	if entries := l.recordModel(o); len(entries) > 0 || l.Program == nil {
		return entries
	}
	return l.Program.record(o)
}

// answerEntry returns the entry that holds an answer.
func answerEntry(answer outside.Answer) session.Entry {
	e := session.NewPrivate(session.EffectAnswered, answer)
	e.ID = outside.AnswerID(answer.Effect)
	e.Private = wire.Clean(e.Private)
	return e
}
