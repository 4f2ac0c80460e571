// Package tools holds what the default harness knows about tools.
//
// An [Offer] is a tool as a model is shown it. When the model uses one, a [Toolset]
// decides where the call goes and whether it needs permission, and logs that decision
// with the call's event. [Calls] folds those events into the calls that have no result yet.
package tools

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Data is the private data of a tool-use event. It says where the call goes, so that
// no later change of the agent or its hands can send the call elsewhere.
type Data struct {
	prompt.Call
	Refusal string `json:"refusal,omitempty"` // why it must not run
	Route   *Route `json:"route,omitempty"`   // set if it runs outside the sandbox
	Builtin bool   `json:"team,omitempty"`    // the harness answers it
	Worker  bool   `json:"worker,omitempty"`  // a self-hosted worker runs it
	Sandbox string `json:"sandbox,omitempty"` // the sandbox that runs it in any other case
	Stdio   string `json:"stdio,omitempty"`   // the URL of the MCP server in that sandbox that has the tool
	Picked  bool   `json:"picked,omitempty"`  // its input names the hand
	Program bool   `json:"program,omitempty"` // an agent program runs it
	Metered bool   `json:"metered,omitempty"` // usage counts it, once it has run

	Unlisted bool `json:"unlisted,omitempty"` // clients see neither it nor its result

	// For a call that a script has made:
	Script  string `json:"script,omitempty"`  // its name
	Request int    `json:"request,omitempty"` // the number of its request

	// Parallel says that it may run beside other such calls. The calls that an earlier version
	// logged lack it, so their logs still mean that one ran at a time.
	Parallel bool `json:"parallel,omitempty"`
}

// A Route says where a call goes that needs no sandbox.
type Route struct {
	URL      string              `json:"url,omitempty"`      // of an MCP server
	Settings *session.ToolConfig `json:"settings,omitempty"` // of a standard tool
}

// A Call is a model's call that has no result yet.
type Call struct {
	ID string // of its event
	session.ToolUse
	Data
	Custom   bool   // the client runs it
	Surfaced bool   // as its event is
	Reply    string // the id of the first call of the same reply

	Consulting bool // it is the advisor's call, and the advisor's thread has been created

	// For a call that runs together with others:
	After string // the id of the open call whose result must be logged before this one's
	Early bool   // it has been due beside a call ahead of it, so it may end long before its result is logged
	Peers int    // the most calls that have run together while it was one of them

	// For a call with a Route:
	MaybeSent bool // it was under way at an interrupt or a takeover
	Inherited bool // at a takeover
}

// OnClient reports whether the client or its worker runs the call.
func (c *Call) OnClient() bool { return c.Custom || c.Worker }

// OnSandbox reports whether the server runs the call on a sandbox.
func (c *Call) OnSandbox() bool { return c.Route == nil && !c.Builtin && !c.Program && !c.OnClient() }

// ForHand returns the tool's name and the input as the call's hand is to get them.
func (c *Call) ForHand() (name string, input json.RawMessage) {
	input = c.Input
	if c.Picked {
		input = withoutHand(input)
	}
	return cmp.Or(c.Alias, c.Name), input
}

// Result returns the event that closes the call.
func (c *Call) Result(content []model.Block, isError bool) session.Entry {
	eventType := session.AgentToolResult
	result := session.ToolResult{ToolUseID: c.ID, Content: Presentable(content), IsError: isError}
	switch {
	case c.Unlisted, c.Builtin && c.Name == wire.AdvisorTool:
		return session.Unlist(session.NewEvent(eventType, result))
	case c.MCPServer != "":
		eventType = session.AgentMCPToolResult
		result.ToolUseID = ""
		result.MCPToolUseID = c.ID
	}
	e := session.NewEvent(eventType, result)
	e.Surfaced = c.Surfaced
	return e
}

// Presentable returns a result's content as the API requires it: with no empty text
// block, and not null.
func Presentable(content []model.Block) []model.Block {
	return slices.DeleteFunc(append([]model.Block{}, content...), func(b model.Block) bool {
		return b.Type == model.Text && b.Text == ""
	})
}

// Answer closes the call with a text.
func (c *Call) Answer(text string) session.Entry {
	return c.Result([]model.Block{model.TextBlock(text)}, false)
}

// Fail closes the call with an error in Wakeful's own words.
func (c *Call) Fail(text string) session.Entry {
	return c.Result([]model.Block{modeltext.Aside(text)}, true)
}

// NotRunPrefix begins the result of a call that certainly had no effect.
const NotRunPrefix = "this call did not run: "

// NotRun closes a call that certainly had no effect.
func (c *Call) NotRun(why string) session.Entry { return c.Fail(NotRunPrefix + why) }

// Cancel closes a call that the server has not sent, though a worker may have taken it.
func (c *Call) Cancel(why string) session.Entry {
	if c.Worker && c.Permission == session.Allow {
		return c.Fail(why + ", and a worker may have had this call. " + modeltext.OutcomeUnknown)
	}
	return c.NotRun(cmp.Or(c.Refusal, why))
}

// Abandon closes a call whose turn has ended without an interrupt.
func (c *Call) Abandon() session.Entry {
	const why = "the turn ended first"
	if c.Early {
		return c.Fail(why + ", so this call has no result. It has changed nothing.")
	}
	return c.Cancel(why)
}

// Interrupted closes a call that may have been sent before an interrupt. Usage counts one
// that ran early, since it may well have finished.
func (c *Call) Interrupted(why string) session.Entry {
	result := c.Fail(why + " this call. " + modeltext.OutcomeUnknown)
	if c.Early {
		return c.MarkRan(result)
	}
	return result
}

// MarkRan marks the result of a metered call, so that usage counts it.
func (c *Call) MarkRan(result session.Entry) session.Entry {
	if c.Metered {
		result.Private = wire.JSON(Object{"ran": c.Name})
	}
	return result
}

// IsUse reports whether an entry type is that of a model's call.
func IsUse(entryType string) bool {
	return entryType == session.AgentToolUse || entryType == session.AgentMCPToolUse || entryType == session.AgentCustomToolUse
}

// IsResult reports whether an entry type is that of a call's result.
func IsResult(entryType string) bool {
	switch entryType {
	case session.AgentToolResult, session.AgentMCPToolResult, session.UserToolResult, session.UserCustomToolResult:
		return true
	}
	return false
}

// IsError reports whether a result says that its call failed.
func IsError(result session.Entry) bool { return gjson.GetBytes(result.Body, "is_error").Bool() }

// Calls holds a thread's calls that have no result, in the order in which the model wrote them.
type Calls []*Call

// Apply folds in one of the thread's entries. If the entry is a call or the result
// of an open call, it returns that call.
func (cs *Calls) Apply(e session.Entry) *Call {
	defer func() { cs.arrange() }()
	switch {
	case IsUse(e.Type):
		defer cs.dropPermitted()
		return cs.add(e)
	case IsResult(e.Type):
		id := projection.AnsweredCall(e)
		answered := cs.Get(id)
		*cs = slices.DeleteFunc(*cs, func(c *Call) bool { return c.ID == id })
		return answered
	case e.Type == session.UserToolConfirmation:
		cs.confirm(wire.As[session.Confirmation](e.Body))
		cs.dropPermitted()
	}
	return nil
}

// dropPermitted forgets the calls that an agent program may go ahead with. The thread only decides on those.
func (cs *Calls) dropPermitted() {
	*cs = slices.DeleteFunc(*cs, func(c *Call) bool { return c.Program && c.Permission == session.Allow })
}

func (cs *Calls) add(e session.Entry) *Call {
	c := &Call{
		ID:       e.ID,
		ToolUse:  wire.As[session.ToolUse](e.Body),
		Data:     wire.As[Data](e.Private),
		Custom:   e.Type == session.AgentCustomToolUse,
		Surfaced: e.Surfaced,
		Reply:    e.ID,
	}
	if open := *cs; len(open) > 0 {
		c.Reply = open[len(open)-1].Reply
	}
	if c.Permission != session.Allow && c.Permission != session.Ask {
		c.Refusal = cmp.Or(c.Refusal, "it was denied")
	}
	*cs = append(*cs, c)
	return c
}

func (cs Calls) confirm(answer session.Confirmation) {
	c := cs.Get(answer.ToolUseID)
	if c == nil || c.Permission != session.Ask {
		return
	}
	c.Permission = answer.Result
	if c.Permission != session.Allow {
		c.Refusal = "the user denied it"
		if answer.DenyMessage != "" {
			c.Refusal += ", saying: " + answer.DenyMessage
		}
	}
}

// Get returns the call with an event id, or nil.
func (cs Calls) Get(id string) *Call {
	if i := slices.IndexFunc(cs, func(c *Call) bool { return c.ID == id }); i >= 0 {
		return cs[i]
	}
	return nil
}
