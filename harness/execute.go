package harness

import (
	"cmp"
	"errors"
	"slices"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// aim ties the thread's next call to its sandbox's instance, once nothing else
// has to happen there first.
func (t *thread) aim() {
	c := t.dueCall()
	if c == nil || c.aim != "" || !c.onSandbox() {
		return
	}
	if b := t.s.box(c.Sandbox); b != nil && !c.awaitsSave(b) && (c.chore != nil || t.dueChore(b) == nil) {
		c.aim = b.instance.ID
	}
}

// awaitsSave reports whether a checkpoint must be taken first. A survey changes nothing.
func (c *call) awaitsSave(b *box) bool {
	return b.saves.due() && (c.chore == nil || !c.chore.Survey)
}

// execute runs a call on its sandbox. One that is not aimed only finds out
// which instance there is.
func (t *thread) execute(c *call, interrupt bool) Step {
	switch b := t.s.box(c.Sandbox); {
	case b == nil && c.aim != "":
		return emit(c.fail("its hand was detached. " + modeltext.OutcomeUnknown))
	case b == nil:
		return emit(c.notRun("its hand was detached."))
	case c.aim != "":
	case c.chore == nil && t.dueChore(b) != nil:
		return t.startChore(t.dueChore(b))
	case c.awaitsSave(b):
		return Step{}
	}
	execute := &Execute{Sandbox: c.Sandbox, Name: c.tool(), Input: c.Input, Instance: c.aim, Inherited: c.inherited, Interrupt: interrupt, Chore: c.chore != nil}
	execute.Reply = cmp.Or(c.reply, c.id)
	if c.Picked {
		execute.Input = withoutHand(c.Input)
	}
	if c.chore != nil {
		execute.Name, execute.Input = t.choreCall(c.chore)
	}
	return do(Action{ID: c.id, Execute: execute})
}

func (t *thread) recordCall(c *call, o Outcome) []session.Entry {
	b := t.s.box(c.Sandbox)
	at := place{Sandbox: c.Sandbox, Instance: o.Instance.ID, Workspace: b.effectOf(o)}
	switch {
	case c.Route != nil:
		return t.recordInvoke(c, o)

	case o.Result != nil && c.chore != nil:
		return t.recordChore(c, o)

	case o.Result != nil && t.s.current(at):
		notes := slices.Concat(t.news[c.Sandbox].notes(b), t.uncloned, t.unwritten)
		return []session.Entry{c.resultFrom(at, slices.Concat(o.Result.Content, notes), o.Result.IsError)}

	case o.Result != nil: // the news is of a later instance
		return []session.Entry{c.resultFrom(at, o.Result.Content, o.Result.IsError)}

	case b == nil:
		return nil

	case o.Err != nil && o.Instance.ID != "":
		return c.lost(o.Err.Error(), false)

	case errors.Is(o.Err, ErrInterrupted) && !c.inherited:
		return []session.Entry{c.notRun("the user interrupted")}

	case o.Err != nil:
		failed := wire.Private(session.SandboxFailed, sandboxFailure{Sandbox: c.Sandbox, Cause: o.Err.Error(), Sent: c.inherited})
		if c.inherited {
			return []session.Entry{failed, c.fail("the sandbox cannot be reached (" + o.Err.Error() + "). " + modeltext.OutcomeUnknown)}
		}
		return append([]session.Entry{failed, c.notRun("the sandbox could not be started: " + o.Err.Error())}, t.setupFailure(o.Err)...)

	case o.Instance.ID == c.aim, c.aim == "" && t.s.current(at):
		return nil // logged already, for another call or by a commit that seemed to fail

	case c.inherited && c.chore == nil && !readOnly(t.s.toolsOf(b), c.tool()):
		return c.lost("it was no longer running", true)
	}
	return []session.Entry{wire.Private(session.SandboxStarted, sandboxStart{o.Instance, c.Sandbox, c.id})}
}

// setupFailure tells the client of a failed installation, and ends a turn that has no other hand.
func (t *thread) setupFailure(err error) []session.Entry {
	if !errors.Is(err, sandbox.ErrSetup) || t.id == Operator {
		return nil
	}
	status := wire.Exhausted
	if len(t.boxes()) > 1 {
		status = wire.Retrying
	}
	e := errorEvent("unknown_error", "The sandbox cannot start, because "+err.Error(), status)
	e.Surfaced = status == wire.Retrying
	return []session.Entry{e}
}

func (c *call) lost(cause string, replaced bool) []session.Entry {
	return []session.Entry{
		wire.Private(session.SandboxFailed, sandboxFailure{Sandbox: c.Sandbox, Cause: cause, Lost: c.aim, Sent: true, Unseen: c.chore != nil, Replaced: replaced}),
		c.fail("the sandbox was lost (" + cause + "). " + modeltext.OutcomeUnknown + " " + shellIsLost + " The next call starts a new sandbox with the workspace."),
	}
}

func readOnly(tools []sandbox.Tool, name string) bool {
	return slices.ContainsFunc(tools, func(t sandbox.Tool) bool { return t.Name == name && t.ReadOnly })
}
