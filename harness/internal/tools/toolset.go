package tools

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// An Offer is a tool as the model sees it, and what becomes of a call of it.
type Offer struct {
	model.Tool
	Policy string // of permission
	Event  string // the type of a call's event

	Route   *Route // set if the server runs it outside the sandbox
	Builtin bool   // the harness answers it
	Hands   []Hand // those that have it, the default first
	Picks   bool   // the thread has several hands, so a call may say which

	Unlisted bool // clients see neither its calls nor their results

	Parallel bool // for a tool with a Route: its calls may run together

	Server, RealName string // of an MCP tool
	Stdio            string // the URL of its server, if that runs in the main sandbox
}

// An Object is a JSON object, such as a schema.
type Object = map[string]any

// StringSchema returns the schema of a string.
func StringSchema(description string) Object {
	return Object{"type": "string", "description": description}
}

// Builtin returns the offer of a tool that the harness itself answers.
func Builtin(name, description string, properties Object, required ...string) Offer {
	schema := Object{"type": "object", "properties": properties, "required": append([]string{}, required...)}
	tool := model.Tool{Name: name, Description: description, InputSchema: wire.JSON(schema)}
	return Offer{Tool: tool, Policy: session.AlwaysAllow, Event: session.AgentToolUse, Builtin: true}
}

// Decode reads the input of a builtin tool. Its error is worded for the model.
func Decode(input json.RawMessage, into any) error {
	d := json.NewDecoder(bytes.NewReader(input))
	d.DisallowUnknownFields()
	if err := d.Decode(into); err != nil {
		return fmt.Errorf("its input does not fit the tool's schema (%.200s)", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// ServerOffers lists the agent's tools that the server runs outside the sandbox. An
// agent without the toolset gets get_events once compaction has hidden something.
func ServerOffers(available []sandbox.Tool, agent *wire.SessionAgent, compacted bool) (offers []Offer) {
	for _, tool := range available {
		policy, enabled := agent.Tools.Standard(tool.Name)
		if tool.Name == session.GetEvents {
			policy = session.AlwaysAllow
			enabled = enabled || compacted
		}
		if tool.Outside && enabled {
			route := &Route{Settings: new(agent.Tools.Config(tool.Name))}
			offers = append(offers, Offer{Tool: tool.Tool, Policy: policy, Event: session.AgentToolUse, Route: route, Parallel: isParallel(tool)})
		}
	}
	return offers
}

// CustomOffers lists the agent's tools that the client runs.
func CustomOffers(agent *wire.SessionAgent) (offers []Offer) {
	for _, tool := range agent.Tools {
		if tool.Type != session.CustomTool {
			continue
		}
		o := Offer{
			Tool:   model.Tool{Name: tool.Name, Description: tool.Description, InputSchema: tool.InputSchema},
			Policy: session.AlwaysAllow,
			Event:  session.AgentCustomToolUse,
		}
		if tool.Policy != nil {
			o.Policy = tool.Policy.Type
		}
		offers = append(offers, o)
	}
	return offers
}

// Merge joins lists of offers. Of two offers with one name, the later is kept.
func Merge(lists ...[]Offer) (offers []Offer) {
	all := slices.Concat(lists...)
	last := map[string]int{}
	for i, o := range all {
		last[o.Name] = i
	}
	for i, o := range all {
		if last[o.Name] == i {
			offers = append(offers, o)
		}
	}
	return offers
}

// A Toolset turns a model's calls into events.
type Toolset struct {
	Offers    []Offer
	HasWorker bool // the session has a self-hosted worker

	// CheckURL says why web_fetch may not have an input, or returns "".
	CheckURL func(allowed *session.URLSources, input json.RawMessage) string
}

// CallEvent returns a call's event, together with the decision on it, so that a later
// change of policy or tools cannot touch the call. A refusal that is passed in stands.
func (ts Toolset) CallEvent(block model.Block, input json.RawMessage, refusal string) session.Entry {
	i := slices.IndexFunc(ts.Offers, func(o Offer) bool { return o.Name == block.Name })
	var hand *Hand
	switch {
	case refusal != "":
	case i < 0:
		refusal = "there is no tool named " + wire.Quote(block.Name) + "."
	case ts.Offers[i].Route != nil && ts.Offers[i].Route.Settings != nil:
		refusal = ts.CheckURL(ts.Offers[i].Route.Settings.URLSources, input)
	case ts.Offers[i].Hands != nil:
		hand, refusal = ts.Offers[i].pick(input)
	}
	use := session.ToolUse{Name: block.Name, Input: input}
	data := Data{Call: prompt.Call{ID: block.ID}, Refusal: refusal}
	data.Unlisted = i >= 0 && ts.Offers[i].Unlisted
	if refusal != "" {
		// A refused call is never a custom tool's event, because older clients run each one that they see.
		use.Permission = session.Deny
		return callEvent(session.AgentToolUse, use, data)
	}

	o := ts.Offers[i]
	data.Route = o.Route
	data.Stdio = o.Stdio
	data.Builtin = o.Builtin
	data.Parallel = o.Parallel
	data.Metered = o.Route != nil && (o.Name == session.WebSearch || o.Name == session.WebFetch)
	use.Permission, use.Evaluation = evaluate(o.Policy)
	if o.Server != "" {
		use.MCPServer = o.Server
		use.Name = o.RealName
		data.Alias = o.Name
	}
	if hand != nil {
		ts.address(&use, &data, hand, o)
	}
	e := callEvent(o.Event, use, data)
	if o.Builtin && o.Name == wire.AdvisorTool {
		return session.Unlist(e)
	}
	e.Surfaced = use.Permission == session.Ask || data.Worker || o.Event == session.AgentCustomToolUse
	return e
}

// ProgramCallEvent returns the event for a call that an agent program runs itself. An empty
// policy means that the agent does not have such a tool.
func ProgramCallEvent(name string, input json.RawMessage, policy string) session.Entry {
	use := session.ToolUse{Name: name, Input: input, Permission: session.Deny}
	data := Data{Program: true}
	if policy == "" {
		data.Refusal = "the agent's toolset does not enable it."
	} else {
		use.Permission, use.Evaluation = evaluate(policy)
	}
	e := callEvent(session.AgentToolUse, use, data)
	e.Surfaced = use.Permission == session.Ask
	return e
}

// UnaskedCallEvent returns the event for a call that an agent program has run without asking.
func UnaskedCallEvent(name string, input json.RawMessage) session.Entry {
	return callEvent(session.AgentToolUse, session.ToolUse{Name: name, Input: input, Permission: session.Allow}, Data{Program: true})
}

// UndecidedCallEvent returns the event for a call that an agent program asked about, and gave up before any decision.
func UndecidedCallEvent(name string, input json.RawMessage) session.Entry {
	return callEvent(session.AgentToolUse, session.ToolUse{Name: name, Input: input, Permission: session.Deny}, Data{Program: true})
}

// evaluate applies a permission policy. Under auto a call asks, unless a judge then decides otherwise.
func evaluate(policy string) (permission string, _ *session.Evaluation) {
	switch policy {
	case session.AlwaysAllow:
		return session.Allow, &session.Evaluation{Type: policy}
	case session.Auto:
		return session.Ask, session.Judged(session.Ask)
	}
	return session.Ask, &session.Evaluation{Type: policy}
}

func callEvent(eventType string, use session.ToolUse, data Data) session.Entry {
	e := session.NewEvent(eventType, use)
	e.Private = wire.JSON(data)
	if data.Unlisted {
		return session.Unlist(e)
	}
	return e
}
