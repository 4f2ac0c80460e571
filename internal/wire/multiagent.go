package wire

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
)

// Multiagent says whom an agent may call on, in either of the API's two forms.
// An agent's roster holds references, and a session's whole agents.
type Multiagent struct {
	Type string `json:"type"`

	Agents []json.RawMessage `json:"agents,omitzero"` // of a coordinator

	Workflows *Tag       `json:"workflows,omitempty"`
	Subagents *Subagents `json:"subagents,omitempty"`
	Advisor   *Advisor   `json:"advisor,omitempty"`
}

// Subagents says which agents may run as threads.
type Subagents struct {
	Type   string            `json:"type"`
	Inline *Tag              `json:"inline_agents,omitempty"`
	Agents []json.RawMessage `json:"predefined_agents,omitzero"`
}

// An Advisor is a model that the primary thread may consult.
type Advisor struct {
	Type  string `json:"type"`
	Model string `json:"model,omitempty"`
}

// A Team is what a session's [Multiagent] comes to.
type Team struct {
	Roster  []SessionAgent // one with the id of the session's agent is "self"
	Inline  bool
	Advisor string // a model id, if there is one
}

// Team reads a session's configuration, which may be nil.
func (m *Multiagent) Team() (team Team) {
	if m == nil {
		return team
	}
	roster := m.Agents
	if s := m.Subagents; s != nil {
		roster = s.Agents
		team.Inline = s.Inline != nil && s.Inline.Type == enabled
	}
	if m.Advisor != nil {
		team.Advisor = m.Advisor.Model
	}
	for _, member := range roster {
		if gjson.GetBytes(member, "type").Str == AdvisorAgent {
			team.Advisor = As[Advisor](member).Model
		} else {
			team.Roster = append(team.Roster, As[SessionAgent](member))
		}
	}
	return team
}

const enabled, disabled = "enabled", "disabled"

// Map returns a copy in which each agent of the roster is what fn makes of it.
// It returns nil for nil.
func (m *Multiagent) Map(fn func(agent json.RawMessage) (any, error)) (*Multiagent, error) {
	if m == nil {
		return nil, nil
	}
	out := *m
	path, roster := "multiagent.agents", &out.Agents
	if m.Subagents != nil {
		out.Subagents = new(*m.Subagents)
		path = "multiagent.subagents.predefined_agents"
		roster = &out.Subagents.Agents
	}
	*roster = slices.Clone(*roster)
	for i, member := range *roster {
		if gjson.GetBytes(member, "type").Str == AdvisorAgent {
			continue
		}
		mapped, err := fn(member)
		if err != nil {
			return nil, Within(fmt.Sprintf("%s[%d]", path, i), err)
		}
		(*roster)[i] = JSON(mapped)
	}
	return &out, nil
}

// OfThread returns the agent as a thread or a session's roster shows it.
func (a SessionAgent) OfThread() any {
	if a.Type == AdvisorAgent {
		return Advisor{Type: a.Type, Model: a.Model.ID}
	}
	return struct {
		SessionAgent
		ID         string    `json:"id,omitempty"`
		Version    int       `json:"version,omitempty"`
		Multiagent *struct{} `json:"multiagent,omitempty"`
	}{SessionAgent: a, ID: a.ID, Version: a.Version}
}

// MirrorSelf brings a session's overrides to the agent's copy in its own roster.
func (a *SessionAgent) MirrorSelf() {
	a.Multiagent, _ = a.Multiagent.Map(func(member json.RawMessage) (any, error) { // which cannot fail
		if gjson.GetBytes(member, "id").Str == a.ID {
			return a.OfThread(), nil
		}
		return member, nil
	})
}

// Models lists those that a session's agent and its team run on.
func (a *SessionAgent) Models() []string {
	team, ids := a.Multiagent.Team(), []string{a.Model.ID}
	for _, member := range team.Roster {
		ids = append(ids, member.Model.ID)
	}
	if team.Advisor != "" {
		ids = append(ids, team.Advisor)
	}
	return ids
}

// AllMCPServers lists those of a session's agent and of its roster.
func (a *SessionAgent) AllMCPServers() []MCPServer {
	servers := slices.Clone(a.MCPServers)
	for _, member := range a.Multiagent.Team().Roster {
		servers = append(servers, member.MCPServers...)
	}
	return servers
}
