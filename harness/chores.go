package harness

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/internal/guest/clone"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// A chore readies the sandbox for the model's next call. It is a call like the
// model's own and goes to the head of their line, so that crashes, interrupts
// and lost sandboxes need no second treatment; only its entries are private.
// Every chore is safe to repeat.
//
// It is the data of a [session.ChoreStarted] entry.
type chore struct {
	Spill  string `json:"spill,omitempty"`  // the call whose result to write to a file
	Survey bool   `json:"survey,omitempty"` // it looks for the guides of a project that an operator has put in the workspace
}

func (c *chore) clones() bool { return c.Spill == "" && !c.Survey }

// choreEnd is the data of a [session.ChoreFinished] entry.
type choreEnd struct {
	ID           string               `json:"id"`
	Ran          bool                 `json:"ran,omitempty"` // if not, it is still due
	Failures     []clone.Failure      `json:"failures,omitempty"`
	Notes        []string             `json:"notes,omitempty"`
	Listing      string               `json:"listing,omitempty"`
	Instructions []clone.Instructions `json:"instructions,omitempty"`
	Skills       []clone.Skill        `json:"skills,omitempty"`
	Unwritten    string               `json:"unwritten,omitempty"` // what to tell the model if a spill failed
}

// A survey is due once an operator has used the main hand ahead of the first turn, as
// "wakeful run --dir" does to fill the workspace.
type survey struct {
	due bool

	// early lets it go ahead of the first request, once. The sandbox is running then, so
	// the model does not wait for one to start.
	early bool
}

func (s *state) applySurvey(e session.Entry) {
	switch e.Type {
	case session.OperatorResult:
		at := wire.As[place](e.Private)
		hasTool := s.surroundings != nil && s.surroundings.System != ""
		if s.turns == 0 && at.Sandbox == "" && at.Instance != "" && hasTool {
			s.survey = survey{due: true, early: true}
		}
	case session.ChoreStarted, session.RequestStart:
		if e.Thread != Operator {
			s.survey.early = false
		}
	}
}

func (t *thread) surveysFirst() bool {
	return t.s.survey.early && t.s.box("").instance.ID != ""
}

// dueChore returns what must be done before the model's next call on a sandbox.
func (t *thread) dueChore(b *box) *chore {
	switch {
	case b.Name != wire.MainHand:
	case b.instance.ID == "": // what is due depends on whether its files are new
	case len(t.s.repos.missing) > 0 && !t.s.repos.tried:
		return &chore{}
	case t.s.survey.due && t.id != Operator:
		return &chore{Survey: true}
	case len(t.spills) > 0:
		return &chore{Spill: t.spills[0].call}
	}
	return nil
}

// startChore waits instead, if the chore is a clone that another thread has begun.
func (t *thread) startChore(due *chore) Step {
	cloning := func(other *thread) bool {
		return len(other.calls) > 0 && other.calls[0].chore != nil && other.calls[0].chore.clones()
	}
	if due.clones() && slices.ContainsFunc(t.s.workers(), cloning) {
		return Step{}
	}
	return emit(wire.Private(session.ChoreStarted, due))
}

func (t *thread) applyChore(e session.Entry) {
	switch e.Type {
	case session.ChoreStarted:
		t.calls = slices.Insert(t.calls, 0, &call{id: e.ID, chore: new(wire.As[chore](e.Private))})
	case session.ChoreFinished:
		end := wire.As[choreEnd](e.Private)
		c := t.call(end.ID)
		t.close(end.ID)
		switch {
		case c == nil || c.chore == nil || !end.Ran:
		case c.chore.Spill != "":
			t.endSpill(c.chore.Spill, end.Unwritten)
		case c.chore.Survey:
			t.s.survey.due = false
		default:
			t.s.cloned(end)
		}
		t.s.guides.add(end)
	}
}

// choreCall is worked out at the last moment, because a sandbox that is replaced
// meanwhile may lack more.
func (t *thread) choreCall(c *chore) (tool string, input json.RawMessage) {
	if c.Spill != "" {
		return "write", t.spillInput(c.Spill)
	}
	if c.Survey {
		return clone.Tool, wire.JSON(clone.Input{Survey: true})
	}
	return clone.Tool, t.s.repos.input()
}

func (t *thread) recordChore(c *call, o Outcome) []session.Entry {
	result := o.Result
	end := choreEnd{ID: c.id, Ran: !t.halted() && t.s.current(place{Instance: o.Instance.ID})}
	var warnings []session.Entry
	switch {
	case !end.Ran:
	case c.chore.Survey:
		warnings = end.findings(result)
	case c.chore.clones():
		end.Failures, warnings = t.s.repos.failures(result)
		warnings = append(warnings, end.findings(result)...)
	case result.IsError:
		end.Unwritten = fmt.Sprintf("%s could not be written after all: %.*s", spillPath(c.chore.Spill), maxCause, textOf(result.Content))
	}
	return append(warnings, wire.Private(session.ChoreFinished, end))
}
