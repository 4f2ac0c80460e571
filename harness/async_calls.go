package harness

import (
	"encoding/json"
	"slices"

	"github.com/wakeful/wakeful/harness/internal/async"
	"github.com/wakeful/wakeful/harness/internal/permission"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// stepScripts moves the thread's scripts on, whatever its model is doing.
func (t *thread) stepScripts() (all Step) {
	for _, sc := range t.Scripts.Open {
		var step Step
		switch {
		case sc.Stopped != "":
			step = t.stepStopped(sc)
		case !t.Phase.isIdle(): // or else the thread wakes first
			step = firstOf(
				func() Step { return t.stepRequests(sc) },
				func() Step { return t.stepScriptCalls(sc) },
				sc.Run.step,
			)
		}
		if len(step.Emit) > 0 {
			return step
		}
		all.Do = append(all.Do, step.Do...)
	}
	return all
}

// stepRequests logs a script's next request as a call, after a judge's decision if it needs one.
func (t *thread) stepRequests(sc *asyncScript) Step {
	switch {
	case sc.Review != nil && len(sc.Review.Unjudged) == 0:
		return emit(sc.Review.Release()...)
	case sc.Review != nil:
		return t.judgeScriptCall(sc)
	case !sc.mayCall():
		return Step{}
	}
	request := sc.Pending[0]
	refusal := ""
	if t.s.Log.Capped() {
		refusal = "the session has reached its budget."
	}
	scripted := slices.DeleteFunc(t.Conversation.offers(), func(o tools.Offer) bool { return !async.IsScripted(o) })
	use := t.Conversation.toolset(scripted).CallEvent(model.Block{Name: request.Name}, request.Input, refusal)
	data := wire.As[tools.Data](use.Private)
	data.Script = sc.Name
	data.Request = request.Number
	entry := permission.Hold([]session.Entry{use.WithPrivate(data)})[0]
	if entry.Type == session.ReplyHeld {
		entry = sc.entry(scriptHeld, entry.Private)
	}
	return emit(entry)
}

// entry returns a private entry with the fields of an object, and the script's name.
func (sc *asyncScript) entry(entryType string, object json.RawMessage) session.Entry {
	fields := wire.As[map[string]json.RawMessage](object)
	fields["script"] = wire.JSON(sc.Name)
	return session.NewPrivate(entryType, fields)
}

func (sc *asyncScript) judgeID() string { return sc.ReviewID + " 0" }

func (t *thread) judgeScriptCall(sc *asyncScript) Step {
	question := t.s.Evidence.Question(sc.Review, 0, &t.Conversation.Agent)
	return do(Action{ID: sc.judgeID(), Generate: &Generate{Request: question, Quiet: true, Interrupt: len(sc.Pending) == 0}})
}

// dueCallsOf returns the calls of a script that are to be running now, or as soon as the shell is free.
func (t *thread) dueCallsOf(sc *asyncScript) []*tools.Call {
	if t.Phase.isIdle() || sc.Stopped != "" {
		return nil
	}
	return slices.DeleteFunc(sc.Calls.Runnable(), func(c *tools.Call) bool { return c.Refusal != "" })
}

// stepScriptCalls is [thread.stepCalling] for a script.
func (t *thread) stepScriptCalls(sc *asyncScript) (all Step) {
	for _, c := range sc.Calls.Runnable() {
		var step Step
		switch {
		case c.Refusal != "":
			step = emit(c.NotRun(c.Refusal))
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

// stepStopped closes the calls of a script that is being ended. [Sandboxes] closes those that it has.
func (t *thread) stepStopped(sc *asyncScript) Step {
	for _, c := range sc.Calls {
		switch {
		case t.s.Sandboxes.hasCall(t.ID, c.ID):
		case c.MaybeSent:
			return emit(c.Interrupted("its script was ended during"))
		default:
			return emit(c.Cancel(sc.Stopped))
		}
	}
	if sc.Review != nil {
		return t.judgeScriptCall(sc)
	}
	return Step{}
}

// startScriptCalls hands the scripts' due calls that need a sandbox to [Sandboxes]. Those
// that may change something take turns, since a thread has one shell.
func (t *thread) startScriptCalls() {
	for _, sc := range t.Scripts.Open {
		for _, c := range t.dueCallsOf(sc) {
			if c.OnSandbox() && (c.Parallel || !t.s.Sandboxes.isShellTaken(t.ID)) {
				call := t.sandboxCall(c)
				call.Background = true
				call.Spill = false // a script gets the whole text
				t.s.Sandboxes.Start(t.ID, call)
			}
		}
	}
}

// inheritScripts notes that an earlier brain may have sent the scripts' calls.
func (t *thread) inheritScripts() {
	for _, sc := range t.Scripts.Open {
		for _, c := range t.dueCallsOf(sc) {
			c.MaybeSent = c.Route != nil
			c.Inherited = c.Route != nil
		}
	}
}

// recordScripts returns the entries for an outcome, if one of the thread's scripts waits for it.
func (t *thread) recordScripts(o Outcome) []session.Entry {
	for _, sc := range t.Scripts.Open {
		switch c := sc.Calls.Get(o.ID); {
		case c != nil && c.Route != nil:
			return recordInvoke(t, c, o)
		case sc.Review != nil && len(sc.Review.Unjudged) > 0 && o.ID == sc.judgeID():
			return []session.Entry{sc.entry(scriptJudged, permission.Judgement(0, o.Reply, o.Err).Private)}
		case sc.isDue() && o.ID == sc.Run.actionID():
			return sc.Run.record(o)
		}
	}
	return nil
}
