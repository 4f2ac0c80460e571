package harness

import (
	"slices"

	"github.com/wakeful/wakeful/harness/internal/tools"
)

// This file is about a lane's read-only calls that run together. Package tools decides which
// those are, and [Action.Early] says how their results keep their order.

// sandboxCall returns a model's call as [Sandboxes] takes it.
func (t *thread) sandboxCall(c *tools.Call) SandboxCall {
	name, input := c.ForHand()
	call := SandboxCall{
		ID:       c.ID,
		Sandbox:  c.Sandbox,
		Name:     name,
		Input:    input,
		Reply:    c.Reply,
		Surfaced: c.Surfaced,
		Parallel: c.Parallel,
		After:    c.After,
	}
	if sc := t.Scripts.caller(c.ID); sc != nil {
		call.Reply = sc.Run.ID // the model wrote the whole script without seeing any of its results
	}
	if c.Stdio != "" {
		call.Name = c.Name
		call.Server = MCPServer{Name: c.MCPServer, URL: c.Stdio}
		call.Spill = slices.ContainsFunc(t.Conversation.offers(), readsMainFiles)
	}
	return call
}

// isEarly reports whether the call's result has to wait for another's.
func (c *sandboxCall) isEarly() bool { return c.After != "" }

// passTurn notes that a call has its result, so that the one behind it may have its own.
func (ln *lane) passTurn(closed string) {
	for _, c := range ln.Calls {
		if c.After == closed {
			c.After = ""
		}
	}
}

// freeSlot returns the lowest slot that no open call has. Using slots again keeps few the
// results that a hand holds on to.
func (ln *lane) freeSlot() int {
	slot := 1
	for slices.ContainsFunc(ln.Calls, func(c *sandboxCall) bool { return c.Slot == slot }) {
		slot++
	}
	return slot
}

// isProvisionedAhead reports whether an early call can leave the start of its sandbox to a call
// ahead of it. Otherwise a sandbox that cannot start would be tried once for each of them.
func (ln *lane) isProvisionedAhead(c *sandboxCall) bool {
	ahead := ln.Calls[:slices.Index(ln.Calls, c)]
	return c.isEarly() && slices.ContainsFunc(ahead, func(other *sandboxCall) bool {
		return other.Sandbox == c.Sandbox && other.Target == ""
	})
}
