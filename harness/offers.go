package harness

import (
	"slices"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// An offer is a tool as the model sees it, and what becomes of a call of it.
type offer struct {
	model.Tool
	policy string
	event  string // the type of a call's event

	route *route // set if the server runs it outside the sandbox
	team  bool   // the harness answers it
	hands []*box // those that have it, the default first
	picks bool   // the thread has several, so a call may say which

	server, realName string // of an MCP tool
}

// offered lists the agent's tools, less those that nothing provides.
func (t *thread) offered() []offer {
	if t.context.NoTools || t.advises() {
		return nil
	}
	if t.id == wire.Grader {
		return t.graderOffers()
	}
	offers := slices.Concat(t.handOffers(), t.serverOffers(), t.teamOffers())
	for _, tool := range t.agent.Tools {
		if tool.Type == wire.CustomTool {
			o := offer{Tool: model.Tool{Name: tool.Name, Description: tool.Description, InputSchema: tool.InputSchema}, policy: wire.AlwaysAllow, event: session.AgentCustomToolUse}
			if tool.Policy != nil {
				o.policy = tool.Policy.Type
			}
			offers = append(offers, o)
		}
	}
	// Of two with one name the later stands, so no hand's tool hides the user's own.
	all := slices.Concat(offers, t.mcpOffers())
	last := map[string]int{}
	for i, o := range all {
		last[o.Name] = i
	}
	offers = nil
	for i, o := range all {
		if last[o.Name] == i {
			offers = append(offers, o)
		}
	}
	return offers
}

func (t *thread) serverOffers() (offers []offer) {
	for _, tool := range t.s.setup.Tools {
		policy, enabled := t.agent.Tools.Standard(tool.Name)
		if tool.Name == wire.GetEvents {
			// An agent without the toolset gets it once a fold has hidden something.
			policy = wire.AlwaysAllow
			enabled = enabled || t.folds.ever
		}
		if tool.Outside && enabled {
			offers = append(offers, offer{Tool: tool.Tool, policy: policy, event: session.AgentToolUse, route: &route{Settings: new(t.agent.Tools.Config(tool.Name))}})
		}
	}
	return offers
}
