package brain

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/guest/clone"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

// A simSandbox is what the pool and the hand promise together.
type simSandbox struct {
	wire.Hand
	detached bool

	instance harness.Instance // its ID is empty while it is dead
	epoch    int64
	runs     []*simRun

	hasRepository bool
	clonedInto    string // the files

	tenant     map[string]bool // the calls whose changes it holds
	checkpoint map[string]bool
	found      map[string]map[string]bool // the workdir as each call found it
}

func (w *world) addBox(h wire.Hand) {
	w.boxes = append(w.boxes, &simSandbox{Hand: h, found: map[string]map[string]bool{}})
}

func (w *world) boxFor(e *simEffect) *simSandbox {
	id, forCall := sandboxForCall(e.Action)
	if !forCall {
		id = e.Save.Sandbox
	}
	return w.boxes[slices.IndexFunc(w.boxes, func(s *simSandbox) bool { return s.Sandbox == id })]
}

type simRun struct {
	id, thread string
	slot       int
	result     *sandbox.Result
}

const (
	finished = "finished"
	stopped  = "stopped"
	notBegun = "this call did not run: it was interrupted first"
)

func (r *simRun) end(text string) {
	r.result = &sandbox.Result{Content: []model.Block{model.TextBlock(text)}, IsError: text != finished}
	if r.id[len(r.id)-1]%2 == 0 { // some outputs are worth masking
		r.result.Content = append(r.result.Content, model.TextBlock(strings.Repeat("output ", 100)))
	}
}

// steps lets a call finish in its own time, whether or not a brain is there.
func (s *simSandbox) steps(w *world) (steps []func()) {
	for _, r := range s.runs {
		if r.result == nil {
			steps = append(steps, func() {
				if w.calm || w.IntN(4) == 0 {
					r.end(finished)
				}
			})
		}
	}
	return steps
}

func (s *simSandbox) kill(w *world, withFiles bool) {
	if s.instance.ID != "" {
		w.note("sandbox killed")
	}
	s.instance.ID = ""
	s.epoch = 0
	s.runs = nil
	if withFiles && s.instance.Files != "" {
		w.note("files lost")
		s.instance.Files = ""
	}
}

func (s *simSandbox) link(w *world, e *simEffect, epoch int64) {
	if e.interrupted && !e.Execute.Inherited {
		e.outcome = &harness.Outcome{Err: harness.ErrInterrupted}
		return
	}
	if w.fails(25) || s.detached {
		if e.Execute != nil && e.Execute.Inherited && epoch == w.epoch {
			s.kill(w, false)
		}
		e.outcome = &harness.Outcome{Err: errors.New("no sandbox")}
		return
	}
	if s.instance.ID == "" {
		s.instance.ID = w.newID("instance")
	}
	if s.instance.Files == "" {
		s.instance.Files = w.newID("files")
		s.tenant = map[string]bool{}
		maps.Copy(s.tenant, s.checkpoint)
	}
	e.linked = s.instance
	if e.Provision != nil || e.Execute != nil && e.Execute.Instance != s.instance.ID {
		e.outcome = &harness.Outcome{Instance: s.instance}
	}
}

func (s *simSandbox) save(w *world, e *simEffect, epoch int64) {
	e.outcome = &harness.Outcome{Instance: e.linked}
	switch {
	case e.linked != s.instance || w.fails(10):
		e.outcome.Err = errors.New("the save broke off")
	case epoch != w.epoch && w.flaw != noFence:
		e.outcome.Err = store.ErrFenced
	default:
		w.note("checkpoint")
		s.checkpoint = maps.Clone(s.tenant)
		e.outcome.Checkpoint.Turn = e.Save.Turn
	}
}

func (s *simSandbox) callSteps(w *world, e *simEffect, epoch int64) []func() {
	var step func()
	switch {
	case e.linked != s.instance && e.sent != nil && e.sent.result != nil && e.ID[len(e.ID)-1]%3 > 0:
		step = func() {
			w.note("late result") // it was on its way when the instance died
			e.outcome = &harness.Outcome{Instance: e.linked, Result: e.sent.result}
		}
	case e.linked != s.instance:
		step = func() { e.outcome = &harness.Outcome{Instance: e.linked, Err: errors.New("it died")} }
	case e.sent == nil:
		step = func() { s.admit(w, e, epoch) }
	case e.sent.result != nil:
		step = func() {
			// A hand that cannot tell quickly says that the workdir may have changed.
			unchanged := maps.Equal(s.tenant, s.checkpoint) && w.IntN(4) > 0
			e.outcome = &harness.Outcome{Instance: e.linked, Result: e.sent.result, Unchanged: unchanged}
		}
	case e.interrupted && epoch >= s.epoch:
		step = func() {
			w.note("call interrupted")
			if e.Early {
				w.note("early call interrupted")
			}
			e.sent.end(stopped)
		}
	default:
		return nil
	}
	return []func(){step}
}

func (s *simSandbox) admit(w *world, e *simEffect, epoch int64) {
	if epoch < s.epoch && w.flaw != noFence {
		w.note("call fenced")
		e.outcome = &harness.Outcome{Instance: e.linked, Err: sandbox.ErrFenced}
		return
	}
	s.epoch = epoch
	if i := slices.IndexFunc(s.runs, func(r *simRun) bool { return r.id == e.ID }); i >= 0 && w.flaw != forgetfulHand {
		w.note("call asked again")
		if e.Early {
			w.note("early call asked again")
		}
		e.sent = s.runs[i]
		return
	}
	slot := w.checkCaller(e, s)
	for _, r := range s.runs {
		if r.result == nil && r.thread == e.Thread && r.slot == 0 && slot == 0 {
			w.violate("call %s is sent while %s runs in the same shell", e.ID, r.id)
		} else if r.result == nil {
			w.seen["calls in parallel"]++
		}
	}
	e.sent = &simRun{id: e.ID, thread: e.Thread, slot: slot}
	s.found[e.ID] = maps.Clone(s.tenant)
	s.runs = append(s.runs, e.sent)
	if e.interrupted {
		e.sent.end(notBegun)
		return
	}
	w.trace = append(w.trace, "run "+e.ID)
	if e.Execute.Name == clone.Tool {
		w.note("clone")
		s.clonedInto = s.instance.Files
		return
	}
	if s.hasRepository && s.clonedInto != s.instance.Files {
		w.violate("call %s ran in a workspace with no repository", e.ID)
	}
	w.checkMayRun(e.ID)
	w.checkHand(e, s)
	w.checkSavedFirst(e, s)
	if e.Execute.Name != "read" {
		s.tenant[e.ID] = true
		w.begin(e.ID)
	}
}

func (w *world) begin(id string) {
	w.effects[id]++
	if w.effects[id] > 1 {
		w.violate("call %s ran twice", id)
	}
}
