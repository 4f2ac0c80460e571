package tools

import (
	"slices"

	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// This file alone decides which calls run together.
//
// Only calls that change nothing do. Any other call runs alone, whichever hand or server it
// is for: hands share /mnt and reach the same hosts, so its order can matter to all of them.
// An MCP server's own word that a tool changes nothing is not trusted.

// MaxParallel is how many calls of one list may be under way or wait for their turn in the log.
const MaxParallel = 8

func isParallel(tool sandbox.Tool) bool { return tool.ReadOnly && tool.Parallel }

// runsInParallel reports whether the server may run a tool of this hand beside other calls.
func (h *Hand) runsInParallel(name string) bool {
	return !h.Worker && slices.ContainsFunc(h.Tools, func(t sandbox.Tool) bool { return t.Name == name && isParallel(t) })
}

// Runnable returns the calls that the server is to run or refuse now. It is empty if
// all that remain wait for the client. A call that awaits confirmation holds back
// those behind it, and one that the client is running does not.
//
// A call stays runnable until it has its result. Only the first may get its result now:
// the others have [Call.After] set.
func (cs Calls) Runnable() []*Call {
	return slices.DeleteFunc(cs.group(), func(c *Call) bool { return c.Refusal != "" && c.After != "" })
}

// group returns the server's next call, and those behind it that need not wait for it.
// A refused call has no effect, so it does not part the calls around it.
func (cs Calls) group() (group []*Call) {
	for _, c := range cs {
		switch {
		case c.Permission == session.Ask, len(group) == MaxParallel:
			return group
		case c.Refusal != "", c.Parallel:
			group = append(group, c)
		case c.OnClient():
		case len(group) == 0:
			return []*Call{c}
		default:
			return group
		}
	}
	return group
}

// arrange notes each call's place among those that run together.
func (cs Calls) arrange() {
	var running []*Call
	previous := ""
	for _, c := range cs.group() {
		c.After = previous
		previous = c.ID
		if c.Refusal == "" {
			running = append(running, c)
		}
	}
	for i, c := range running {
		c.Early = c.Early || i > 0
		c.Peers = max(c.Peers, len(running))
	}
}
