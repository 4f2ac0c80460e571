package harness

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/internal/permission"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// An effect is something that an outside loop has asked for, other than a model call.
type effect struct {
	ID string
	outside.Effect

	// Permission stands in for Call if an agent program only asks whether it may run one of its own.
	Permission *session.Entry

	Refused bool // for an End: the model refused to go on

	UseID    string // of a call's event
	Begun    bool   // that event is in the log
	ResultID string
}

func (w *wake) add(ef *effect) {
	if w.Ending {
		return
	}
	if ef.UseID == "" {
		ef.UseID = outside.DerivedID(ef.ID, "use")
	}
	w.Ending = ef.End != nil
	w.Effects = append(w.Effects, ef)
}

func (l *outsideLoop) applyEffects(e session.Entry) {
	w := l.Wake
	switch {
	case w == nil:
	case e.Type == session.EffectAsked:
		if asked := wire.As[outside.Effect](e.Private); asked.Wake == w.ID {
			w.add(&effect{ID: e.ID, Effect: asked})
		}
	case len(w.Effects) == 0:
	case e.Type == session.EffectAnswered:
		answered := gjson.GetBytes(e.Private, "effect").Str
		w.Effects = slices.DeleteFunc(w.Effects, func(ef *effect) bool { return ef.ID == answered })
	case tools.IsUse(e.Type) && e.ID == w.Effects[0].UseID:
		w.Effects[0].Begun = true
		if t := l.thread(); t.Phase == ready || t.Phase == reviewing {
			t.Review = nil
			t.proceed()
		}
	case tools.IsResult(e.Type):
		for _, ef := range w.Effects {
			if ef.UseID == projection.AnsweredCall(e) {
				ef.ResultID = e.ID
			}
		}
	}
}

// dueAnswer returns the answer to a call that has its result, or to a request for permission that has been granted.
func (l *outsideLoop) dueAnswer() (_ session.Entry, due bool) {
	if len(l.Wake.Effects) == 0 {
		return session.Entry{}, false
	}
	ef := l.Wake.Effects[0]
	granted := ef.Permission != nil && ef.Begun && l.thread().Calls.Get(ef.UseID) == nil
	if ef.ResultID == "" && !granted {
		return session.Entry{}, false
	}
	return answerEntry(outside.Answer{Effect: ef.ID, ResultID: ef.ResultID}), true
}

// stepEffects lets the thread get on with the call that it has, or else begins the next effect.
func (l *outsideLoop) stepEffects() Step {
	t := l.thread()
	if t.Phase != ready {
		if l.awaitsClient() && !l.isQuiet() {
			return Step{}
		}
		return t.stepPhase()
	}
	if l.awaitsBudget() && l.isQuiet() {
		return t.goIdle(stop(session.BudgetReached))
	}
	if len(l.Wake.Effects) == 0 || l.Program.isCatchingUp() {
		return Step{}
	}

	switch ef := l.Wake.Effects[0]; {
	case ef.Begun:
		return Step{}
	case ef.End != nil:
		return l.stepEnd(ef)
	case ef.Permission != nil && l.s.Sandboxes.ledger.box("").Saves.due():
		return Step{} // like any call, it waits for the checkpoint of the one before
	case ef.Permission != nil:
		return beginCall(ef, *ef.Permission)
	case ef.Call != nil:
		toolset := t.Conversation.toolset(l.offers())
		return beginCall(ef, toolset.CallEvent(model.Block{Name: ef.Call.Name}, ef.Call.Input, ""))
	default:
		return emit(append(eventsOf(ef.Events), answerEntry(outside.Answer{Effect: ef.ID}))...)
	}
}

// offers returns the tools that the loop may ask the thread to run.
func (l *outsideLoop) offers() []tools.Offer {
	offers := l.thread().Conversation.offers()
	if l.Program == nil {
		return offers
	}
	// A program has tools of its own for the main hand, and its own way to recall the past.
	return slices.DeleteFunc(offers, func(o tools.Offer) bool {
		return o.OnMain() && len(o.Hands) == 1 || o.Route != nil && o.Name == session.GetEvents
	})
}

func beginCall(ef *effect, use session.Entry) Step {
	use.ID = ef.UseID
	return emit(permission.Hold([]session.Entry{use})...)
}

func eventsOf(events []outside.Event) (entries []session.Entry) {
	for _, event := range events {
		switch event.Type {
		case session.AgentThinking:
			entries = append(entries, session.NewEvent(session.AgentThinking, nil))
		case session.AgentMessage:
			entries = append(entries, session.NewEvent(session.AgentMessage, session.Message{Content: tools.Presentable(event.Content)}))
		}
	}
	return entries
}

// stepEnd ends the wake, once the model calls that came before have their answers.
func (l *outsideLoop) stepEnd(ef *effect) Step {
	if len(l.Wake.Models) > 0 || l.Program.isAtWork() {
		return Step{}
	}
	end := outside.WakeEnd{Wake: l.Wake.ID, Result: outside.Finished, Effect: ef.ID}
	var failure []session.Entry
	if ef.Refused {
		end.Result = outside.Refused
	} else if ef.End.Error != "" {
		end.Result = outside.Failed
		failure = append(failure, giveUp(ef.End.Error))
	}
	entries := []session.Entry{answerEntry(outside.Answer{Effect: ef.ID}), session.NewPrivate(session.WakeEnded, end)}
	return emit(append(entries, failure...)...)
}
