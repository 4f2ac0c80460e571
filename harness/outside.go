package harness

import (
	"errors"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// A route says where a call goes that needs no sandbox. It is logged with the
// call, so that a change of the agent cannot send it elsewhere once confirmed.
type route struct {
	URL      string           `json:"url,omitempty"`      // of an MCP server
	Settings *wire.ToolConfig `json:"settings,omitempty"` // of a standard tool
}

// invoke runs a call outside the sandbox. Nothing out there remembers a call
// for us, so one that an earlier brain may have sent is repeated only if it
// cannot change anything. An MCP server's own word for that is not taken.
func (t *thread) invoke(c *call) Step {
	if c.inherited && (c.MCPServer != "" || !readOnly(t.s.setup.Tools, c.Name)) {
		return emit(c.fail("the server restarted while this call was under way. " + modeltext.OutcomeUnknown))
	}
	invoke := &Invoke{Thread: t.id, Server: MCPServer{c.MCPServer, c.Route.URL}, Name: c.Name, Input: c.Input}
	if t.window() > 0 {
		invoke.Room = max(t.gauge.weight(t.space().share(maskDownTo)), leastMasked)
	}
	if c.Route.Settings != nil {
		invoke.Settings = wire.JSON(c.Route.Settings)
	}
	return do(Action{ID: c.id, Invoke: invoke})
}

func (t *thread) recordInvoke(c *call, o Outcome) (entries []session.Entry) {
	if o.Result != nil {
		return []session.Entry{c.ran(t.withSpill(c, o.Result.Content, o.Result.IsError))}
	}
	fault := faultOf(o.Err)
	if c.MCPServer != "" {
		entries = append(entries, fault.event(c.MCPServer))
	}
	if fault.Sent {
		return append(entries, c.ran(c.fail("the call failed: "+fault.Message+". "+modeltext.OutcomeUnknown)))
	}
	return append(entries, c.notRun(fault.Message))
}

// ran marks the result of a call that usage counts.
func (c *call) ran(result session.Entry) session.Entry {
	if c.Metered {
		result.Private = wire.JSON(object{"ran": c.Name})
	}
	return result
}

// faultOf assumes the worst of an error that is no [Fault].
func faultOf(err error) *Fault {
	if fault, ok := errors.AsType[*Fault](err); ok {
		return fault
	}
	return &Fault{Message: err.Error(), Sent: true}
}

func (f *Fault) event(server string) session.Entry {
	detail := wire.ErrorDetail{Type: "mcp_connection_failed_error", Message: f.Message, MCPServer: server}
	if f.Auth {
		detail.Type = "mcp_authentication_failed_error"
	}
	return wire.Warning(detail)
}
