package harness

import (
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

func (t *thread) startRequest() Step {
	if actions := t.discover(); len(actions) > 0 {
		return Step{Do: actions}
	}
	if t.request.last.Failure == model.StaleThinking && !t.request.unthought {
		// Logging the same prefix again drops all thinking before it.
		return emit(wire.Private(session.Prefix, t.prompt.Prefix()))
	}
	if prefix := t.duePrefix(); prefix != nil {
		return emit(wire.Private(session.Prefix, prefix))
	}
	if t.missedRemount() {
		return emit(t.s.mounts.note())
	}
	if notes := t.dueNotes(); len(notes) > 0 {
		return emit(notes...)
	}
	if t.request.failures < maxAttempts {
		if entry, due := t.dueFold(); due {
			return emit(entry)
		}
	}
	if last := t.request.last; last.Failure == model.Overflow {
		masks, advice := t.dropOverflow()
		return emit(append([]session.Entry{errorEvent(failures[last.Failure].errorType, last.Message+advice, wire.Exhausted)}, masks...)...)
	}
	if old := t.excessMedia(); len(old) > 0 {
		return emit(mask(old, "an image or document is left out here, because a request can hold only so many. Fetch it again if you need it."))
	}
	return emit(wire.Event(session.RequestStart, nil))
}

// dueNotes returns what the model has yet to hear of its surroundings and its project. A reply
// that has paused must be continued as it is, so nothing comes between.
func (t *thread) dueNotes() []session.Entry {
	if t.turn.pauses > 0 {
		return nil
	}
	if note, due := t.dueSurroundingsNote(); due {
		return []session.Entry{note}
	}
	return t.dueGuides()
}

func (t *thread) whileGenerating() Step {
	if t.request.orphaned {
		return emit(t.abandonRequest())
	}
	generate := &Generate{Request: t.prompt.Request(), Quiet: t.prompt.Summarizing() != nil || t.id == wire.Grader}
	for _, o := range t.offered() {
		if !generate.Quiet && o.onMain() && len(o.hands) == 1 && o.policy == wire.AlwaysAllow {
			generate.Warm = append(generate.Warm, o.Name)
		}
	}
	return do(Action{ID: t.request.id, Generate: generate})
}

// stopRequest ends a request at an interrupt. It waits for the outcome, because the
// service charges for the tokens that it has reported so far.
func (t *thread) stopRequest() Step {
	step := t.whileGenerating()
	for _, a := range step.Do {
		a.Generate.Interrupt = true
	}
	return step
}

// stoppingRequest reports whether [thread.stopRequest] is what ends the open request.
func (t *thread) stoppingRequest() bool {
	if t.id == wire.Grader {
		return t.s.primary().interruption() >= 0
	}
	return t.interruption() >= 0
}

// abandonRequest closes the span of a request that no one waits for any more.
// That is no fault of the model's, so it does not count as an attempt.
func (t *thread) abandonRequest() session.Entry {
	return wire.Event(session.RequestEnd, wire.RequestEnd{StartID: t.request.id, IsError: true})
}
