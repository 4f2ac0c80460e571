package harness

import (
	"errors"
	"slices"

	"github.com/wakeful/wakeful/harness/internal/mcptools"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// invoke runs a call outside the sandbox. Nothing out there remembers a call for us, so
// one that an earlier brain may have sent is repeated only if it cannot change
// anything. An MCP server's own word for that is not trusted.
func invoke(t *thread, c *tools.Call) Step {
	repeatable := c.MCPServer == "" && tools.ReadOnly(t.s.setup.Tools, c.Name)
	if c.Inherited && !repeatable {
		return emit(c.Fail("the server restarted while this call was under way. " + modeltext.OutcomeUnknown))
	}
	action := &Invoke{
		Thread: t.ID,
		Server: MCPServer{Name: c.MCPServer, URL: c.Route.URL},
		Name:   c.Name,
		Input:  c.Input,
		Room:   t.Conversation.compactor().ResultRoom(c.Peers),
	}
	if c.Script != "" {
		action.Room = 0 // the model does not read the result
	}
	if c.Route.Settings != nil {
		action.Settings = wire.JSON(c.Route.Settings)
	}
	return do(Action{ID: c.ID, Early: c.After != "", Invoke: action})
}

func recordInvoke(t *thread, c *tools.Call, o Outcome) (entries []session.Entry) {
	if o.Result != nil {
		result := c.Result(o.Result.Content, o.Result.IsError)
		if c.MCPServer != "" && c.Script == "" && slices.ContainsFunc(t.Conversation.offers(), readsMainFiles) {
			result = Spill(result)
		}
		return []session.Entry{c.MarkRan(result)}
	}
	fault := faultOf(o.Err)
	if c.MCPServer != "" {
		entries = append(entries, mcptools.Warning(c.MCPServer, fault.Message, fault.Auth))
	}
	if fault.Sent {
		return append(entries, c.MarkRan(c.Fail("the call failed: "+fault.Message+". "+modeltext.OutcomeUnknown)))
	}
	return append(entries, c.NotRun(fault.Message))
}

func readsMainFiles(o tools.Offer) bool { return o.OnMain() && (o.Name == "bash" || o.Name == "read") }

// faultOf assumes the worst of an error that is no [Fault].
func faultOf(err error) *Fault {
	if fault, ok := errors.AsType[*Fault](err); ok {
		return fault
	}
	return &Fault{Message: err.Error(), Sent: true}
}
