package brain

import (
	"context"
	"errors"
	"slices"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// A simBrain goes through a driver's round: decide, commit, start.
type simBrain struct {
	epoch    int64
	state    *foldedState
	resumed  bool
	outcomes []harness.Outcome
	frozen   int  // for so many more steps
	stirred  bool // it has a reason to decide

	decision  *store.Decision // made and not yet started
	actions   []harness.Action
	committed bool

	running []*simEffect
}

type simEffect struct {
	harness.Action
	interrupted bool
	hasTurn     bool // a step has had it without Early

	linked   harness.Instance // the instance that answered, once one has
	sent     *simRun
	outcome  *harness.Outcome
	generate func() harness.Outcome
}

func (w *world) claim() {
	w.epoch++
	w.note("claim")
	resumed := w.head.MidTurn() && w.flaw != silentTakeover
	w.brains = append(w.brains, &simBrain{epoch: w.epoch, resumed: resumed, stirred: true})
}

func (w *world) dismiss(b *simBrain) {
	w.brains = slices.DeleteFunc(w.brains, func(other *simBrain) bool { return other == b })
}

func (w *world) tools() []sandbox.Tool {
	tool := func(name string, readOnly bool) sandbox.Tool {
		return sandbox.Tool{Tool: model.Tool{Name: name, Description: name, InputSchema: []byte(`{"type":"object"}`)}, ReadOnly: readOnly}
	}
	edit := tool("edit", w.flaw == overlapsEdits)
	read := tool("read", true)
	fetch := tool("web_fetch", true)
	edit.Parallel = true // which means nothing unless it is read-only
	read.Parallel = true
	fetch.Parallel = true
	fetch.Outside = true
	return []sandbox.Tool{tool("bash", w.flaw == repeatsCommands), tool("write", false), edit, read, fetch}
}

func (b *simBrain) steps(w *world) (steps []func()) {
	for _, e := range b.running {
		switch {
		case e.outcome == nil:
			steps = append(steps, e.steps(w, b)...)
		case waitsForTurn(e.Action, *e.outcome) && !e.hasTurn && w.flaw != noTurns:
			w.seen["result kept back"]++
		case b.decision == nil:
			steps = append(steps, func() { b.receive(w, e) })
		}
	}
	switch {
	case b.committed:
		steps = append(steps, func() { b.start(w) })
	case b.decision != nil:
		steps = append(steps, func() { b.commit(w) })
	case b.stirred:
		steps = append(steps, func() { b.decide(w) })
	}
	return steps
}

func (b *simBrain) receive(w *world, e *simEffect) {
	b.running = slices.DeleteFunc(b.running, func(other *simEffect) bool { return other == e })
	e.outcome.ID = e.ID
	b.stirred = true
	if e.Early && e.outcome.Err != nil {
		w.note("early failure dropped")
		return
	}
	b.outcomes = append(b.outcomes, *e.outcome)
}

func (b *simBrain) decide(w *world) {
	if b.state == nil {
		b.state = &foldedState{harness: harness.Default(harness.Setup{Tools: w.tools(), Policy: w.policy, Window: w.window}), stamp: w.stamp}
		if w.snapshot.Data != nil {
			w.note("woke from a snapshot")
			if !b.state.restore(w.snapshot) {
				w.violate("a snapshot cannot be restored")
			}
		}
	}
	for _, e := range w.log[b.state.seq:] {
		b.state.apply(e)
	}
	decision, actions := b.state.decide(b.resumed, b.outcomes)
	b.decision = &decision
	b.actions = actions
	b.stirred = false
	if w.flaw == lateCommit && len(actions) > 0 && actions[0].Execute != nil {
		b.reconcile(w)
	}
}

var errDatabase = errors.New("the database went away")

func (b *simBrain) commit(w *world) {
	err := errDatabase
	if !w.fails(30) {
		err = w.commit(b.epoch, *b.decision)
	}
	if err == nil && w.fails(30) {
		w.note("commit in doubt")
		err = errDatabase
	}
	switch {
	case err == nil:
		b.committed = true
		b.resumed = false
		b.outcomes = nil
	case errors.Is(err, store.ErrFenced):
		w.dismiss(b)
	default:
		b.state = nil
		b.decision = nil
		b.stirred = true
	}
}

func (b *simBrain) start(w *world) {
	b.reconcile(w)
	if b.decision.Done {
		w.dismiss(b)
	}
	b.decision = nil
	b.committed = false
}

func (b *simBrain) reconcile(w *world) {
	b.running = slices.DeleteFunc(b.running, func(e *simEffect) bool {
		return !slices.ContainsFunc(b.actions, func(a harness.Action) bool { return a.ID == e.ID })
	})
	for _, a := range b.actions {
		i := slices.IndexFunc(b.running, func(e *simEffect) bool { return e.ID == a.ID })
		if i < 0 {
			i = len(b.running)
			b.running = append(b.running, &simEffect{Action: a})
			if judges(a) {
				b.running[i].generate = w.judge(a, w.log[:min(b.state.seq, int64(len(w.log)))])
			} else if a.Generate != nil {
				b.running[i].generate = w.ask(a)
			}
		}
		if interrupts(a) {
			b.running[i].interrupted = true
		}
		if !a.Early {
			b.running[i].hasTurn = true
		}
	}
	w.checkTogether(b.actions)
	for _, save := range b.running {
		// A read that is under way changes nothing, so a checkpoint need not wait for it.
		beside := func(e *simEffect) bool {
			return e.Execute != nil && e.Execute.Sandbox == save.Save.Sandbox && e.Execute.Slot == 0
		}
		if save.Save == nil || !slices.ContainsFunc(b.running, beside) {
			continue
		}
		w.seen["call beside a checkpoint"]++
		if w.seen["child"] == 0 && w.seen["operator's call"] == 0 && !w.head.AsyncTools {
			w.violate("a lone thread's call runs beside a checkpoint")
		}
	}
}

func (e *simEffect) steps(w *world, b *simBrain) []func() {
	switch {
	case e.Generate != nil && e.interrupted && w.IntN(4) > 0: // or else the reply was quicker
		return []func(){func() { e.outcome = &harness.Outcome{Err: context.Canceled} }}
	case e.Generate != nil:
		return []func(){func() { e.outcome = new(e.generate()) }}
	case isForRun(e.Action):
		return e.runSteps(w)
	case e.Wait != nil:
		return []func(){func() { e.outcome = &harness.Outcome{} }}
	case e.Discover != nil:
		return []func(){func() { w.discover(e) }}
	case e.Invoke != nil:
		return []func(){func() { w.invoke(e) }}
	case e.linked.ID == "":
		return []func(){func() { w.boxFor(e).link(w, e, b.epoch) }}
	case e.Save != nil:
		return []func(){func() { w.boxFor(e).save(w, e, b.epoch) }}
	}
	return w.boxFor(e).callSteps(w, e, b.epoch)
}

func (b *simBrain) doing() string {
	switch {
	case slices.ContainsFunc(b.running, func(e *simEffect) bool { return e.Thread == session.GraderThread }):
		return " in a grading" // first, since it is by far the rarest
	case b.committed:
		return " before a start"
	case b.decision != nil:
		return " before a commit"
	case len(b.running) == 0:
		return ""
	case judges(b.running[0].Action):
		return " in a judgement"
	case b.running[0].Generate != nil:
		return " in a request"
	case b.running[0].sent != nil && b.running[0].Invoke != nil:
		return " in an MCP call"
	case b.running[0].sent != nil:
		return " in a call"
	case b.running[0].Save != nil:
		return " in a save"
	}
	return ""
}
