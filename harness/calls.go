package harness

import (
	"cmp"
	"slices"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A call is one that has no result yet.
type call struct {
	id string
	wire.ToolUse
	callData
	custom   bool
	surfaced bool
	operator bool
	chore    *chore // set if it is the harness's own
	begun    bool   // it has started its consultation
	reply    string // the id of the first call that was written along with it

	// aim is the one sandbox instance that it may be sent to. It stays when others
	// find that instance gone, since only this call's own outcome can say whether
	// it got there first.
	aim string

	sent      bool // it may have reached the sandbox already
	inherited bool // by way of an earlier brain, so that only the hand can say
}

// callData is the private data of a tool-use event. It says where the call goes,
// so that no later change of the agent or its hands can send it elsewhere.
type callData struct {
	prompt.Call
	Refusal string `json:"refusal,omitempty"` // why it must not run
	Route   *route `json:"route,omitempty"`   // set if it runs outside the sandbox
	Team    bool   `json:"team,omitempty"`    // the harness answers it
	Worker  bool   `json:"worker,omitempty"`  // a self-hosted worker does
	Sandbox string `json:"sandbox,omitempty"` // or else this one
	Picked  bool   `json:"picked,omitempty"`  // its input names the hand
	Metered bool   `json:"metered,omitempty"` // usage counts it, once it has run
}

func (c *call) clients() bool { return c.custom || c.Worker }

func (c *call) onSandbox() bool { return c.Route == nil && !c.Team && !c.clients() }

func (t *thread) applyCall(e session.Entry) {
	switch e.Type {
	case session.AgentToolUse, session.AgentMCPToolUse, session.AgentCustomToolUse:
		c := &call{id: e.ID, ToolUse: wire.As[wire.ToolUse](e.Body), callData: wire.As[callData](e.Private)}
		c.custom = e.Type == session.AgentCustomToolUse
		c.surfaced = e.Surfaced
		c.reply = c.id
		if len(t.calls) > 0 {
			c.reply = cmp.Or(t.calls[len(t.calls)-1].reply, c.id)
		}
		if c.Permission != wire.Allow && c.Permission != wire.Ask {
			c.Refusal = cmp.Or(c.Refusal, "it was denied")
		}
		t.calls = append(t.calls, c)
	case session.UserToolConfirmation:
		t.turn.answered = true
		t.confirm(wire.As[wire.Confirmation](e.Body))
	case session.AgentToolResult, session.AgentMCPToolResult, session.UserToolResult, session.UserCustomToolResult:
		t.close(projection.AnsweredCall(e))
		t.turn.answered = true
	}
}

func (t *thread) close(id string) {
	t.calls = slices.DeleteFunc(t.calls, func(c *call) bool { return c.id == id })
}

func (t *thread) confirm(answer wire.Confirmation) {
	c := t.call(answer.ToolUseID)
	if c == nil || c.Permission != wire.Ask {
		return
	}
	c.Permission = answer.Result
	if c.Permission != wire.Allow {
		c.Refusal = "the user denied it"
		if answer.DenyMessage != "" {
			c.Refusal += ", saying: " + answer.DenyMessage
		}
	}
}

func (t *thread) call(id string) *call {
	if i := slices.IndexFunc(t.calls, func(c *call) bool { return c.id == id }); i >= 0 {
		return t.calls[i]
	}
	return nil
}

// nextCall returns the call that the server can settle next, or nil if all
// that remain wait for the client. A call that awaits confirmation holds back
// those behind it; one that the client is running does not.
func (t *thread) nextCall() *call {
	for _, c := range t.calls {
		switch {
		case c.Permission == wire.Ask:
			return nil
		case c.Refusal != "" || !c.clients():
			return c
		}
	}
	return nil
}

// dueCall returns the next call, if it is to run now. No other is ever sent.
func (t *thread) dueCall() *call {
	if c := t.nextCall(); c != nil && c.Refusal == "" && t.status == session.Running {
		return c
	}
	return nil
}

// inFlight returns the call that may have been sent, if any.
func (t *thread) inFlight() *call {
	if c := t.dueCall(); c != nil && (c.Route != nil || c.aim != "") {
		return c
	}
	return nil
}

func (t *thread) runCalls() Step {
	switch c := t.nextCall(); {
	case c == nil:
		return t.block()
	case c.Refusal != "":
		return emit(c.notRun(c.Refusal))
	case c.Route != nil:
		return t.invoke(c)
	case c.Team:
		return t.delegate(c)
	default:
		return t.execute(c, false)
	}
}

func (c *call) notRun(why string) session.Entry { return c.fail("this call did not run: " + why) }

func (c *call) fail(text string) session.Entry {
	return c.result([]model.Block{modeltext.Aside(text)}, true)
}

func (c *call) result(content []model.Block, isError bool) session.Entry {
	return c.resultFrom(place{}, content, isError)
}

// resultFrom returns a call's result. The place is set if a sandbox gave it.
func (c *call) resultFrom(from place, content []model.Block, isError bool) session.Entry {
	// The API has no empty text block, and no null for the list.
	content = slices.DeleteFunc(append([]model.Block{}, content...), func(b model.Block) bool {
		return b.Type == model.Text && b.Text == ""
	})
	eventType, result := session.AgentToolResult, wire.ToolResult{ToolUseID: c.id, Content: content, IsError: isError}
	switch {
	case c.chore != nil:
		return wire.Private(session.ChoreFinished, choreEnd{ID: c.id})
	case c.operator:
		return wire.Private(session.OperatorResult, wire.OperatorResult{ID: c.id, Content: content, IsError: isError, Instance: from.Instance, Sandbox: from.Sandbox, Workspace: from.Workspace})
	case c.Team && c.Name == wire.AdvisorTool:
		return wire.Unlist(wire.Event(eventType, result))
	case c.MCPServer != "":
		eventType = session.AgentMCPToolResult
		result.ToolUseID = ""
		result.MCPToolUseID = c.id
	}
	e := wire.Event(eventType, result)
	e.Surfaced = c.surfaced
	if from.Instance != "" {
		e.Private = wire.JSON(from)
	}
	return e
}
