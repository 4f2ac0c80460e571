package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// The types of a thread's agent, beside "agent".
const (
	InlineAgent  = "inline"
	AdvisorAgent = "advisor"
)

// Multiagent says which other agents an agent may delegate to, in either of the API's two forms.
// An agent's roster holds references, and a session's whole agents.
type Multiagent struct {
	Type string `json:"type"`

	Agents []json.RawMessage `json:"agents,omitzero"` // of a coordinator

	Workflows *Subagents `json:"workflows,omitempty"`
	Subagents *Subagents `json:"subagents,omitempty"`
	Advisor   *Advisor   `json:"advisor,omitempty"`
}

// Subagents says which agents may run as threads: those that the primary thread creates, or those of workflow runs.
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

// A Team is the agents that a session's [Multiagent] makes available.
type Team struct {
	Roster  []Agent // a member with the id of the session's own agent is "self"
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
		team.Inline = s.Inline != nil && s.Inline.Type == "enabled"
	}
	if m.Advisor != nil {
		team.Advisor = m.Advisor.Model
	}
	for _, member := range roster {
		if agent := decode[Agent](member); agent.Type == AdvisorAgent {
			team.Advisor = decode[Advisor](member).Model
		} else {
			team.Roster = append(team.Roster, agent)
		}
	}
	return team
}

// WorkflowTeam returns the agents that workflow runs may start, and whether the session has workflows at all.
func (m *Multiagent) WorkflowTeam() (_ Team, enabled bool) {
	if m == nil || m.Workflows == nil || m.Workflows.Type != "enabled" {
		return Team{}, false
	}
	return (&Multiagent{Subagents: m.Workflows}).Team(), true
}

// Members returns the agents of both rosters: the subagents', and then the workflows'.
// An agent that is in both is listed twice, and perhaps at two versions.
func (m *Multiagent) Members() []Agent {
	workflows, _ := m.WorkflowTeam()
	return append(m.Team().Roster, workflows.Roster...)
}

// Map returns a copy in which each agent of either roster is what fn makes of it, in the
// order of [Multiagent.Members]. It returns nil for nil.
func (m *Multiagent) Map(fn func(agent json.RawMessage) (any, error)) (*Multiagent, error) {
	return m.MapByRoster(func(_ string, agent json.RawMessage) (any, error) { return fn(agent) })
}

// MapByRoster is [Multiagent.Map] for a function that must tell the rosters apart. It gets
// the path of the field that holds the agent.
func (m *Multiagent) MapByRoster(fn func(path string, agent json.RawMessage) (any, error)) (_ *Multiagent, err error) {
	if m == nil {
		return nil, nil
	}
	out := *m
	if out.Agents, err = mapRoster("multiagent.agents", m.Agents, fn); err != nil {
		return nil, err
	}
	if m.Subagents != nil {
		out.Subagents = new(*m.Subagents)
		if out.Subagents.Agents, err = mapRoster("multiagent.subagents.predefined_agents", m.Subagents.Agents, fn); err != nil {
			return nil, err
		}
	}
	if m.Workflows != nil {
		out.Workflows = new(*m.Workflows)
		if out.Workflows.Agents, err = mapRoster("multiagent.workflows.predefined_agents", m.Workflows.Agents, fn); err != nil {
			return nil, err
		}
	}
	return &out, nil
}

func mapRoster(path string, roster []json.RawMessage, fn func(string, json.RawMessage) (any, error)) ([]json.RawMessage, error) {
	roster = slices.Clone(roster)
	for i, member := range roster {
		if decode[Tag](member).Type == AdvisorAgent {
			continue
		}
		mapped, err := fn(path, member)
		if located, ok := errors.AsType[fieldError](err); ok {
			return nil, located.Within(fmt.Sprintf("%s[%d]", path, i))
		}
		if err != nil {
			return nil, err
		}
		roster[i] = encode(mapped)
	}
	return roster, nil
}

// A fieldError names a field of a request, and can be told what holds that field.
type fieldError interface {
	error
	Within(path string) error
}

// OfThread returns the agent as a thread or a session's roster shows it.
func (a Agent) OfThread() any {
	if a.Type == AdvisorAgent {
		return Advisor{Type: a.Type, Model: a.Model.ID}
	}
	return struct {
		Agent
		ID         string    `json:"id,omitempty"`
		Version    int       `json:"version,omitempty"`
		Multiagent *struct{} `json:"multiagent,omitempty"`
	}{Agent: a, ID: a.ID, Version: a.Version}
}

// MirrorSelf copies a session's overrides to the agent's entries in its own rosters.
func (a *Agent) MirrorSelf() {
	a.Multiagent, _ = a.Multiagent.Map(func(member json.RawMessage) (any, error) { // which cannot fail
		if decode[struct{ ID string }](member).ID == a.ID {
			return a.OfThread(), nil
		}
		return member, nil
	})
}

// Models lists the models that a session's agent and its team run on.
func (a *Agent) Models() []string {
	ids := []string{a.Model.ID}
	for _, member := range a.Multiagent.Members() {
		ids = append(ids, member.Model.ID)
	}
	if advisor := a.Multiagent.Team().Advisor; advisor != "" {
		ids = append(ids, advisor)
	}
	return ids
}

// AllMCPServers lists the remote MCP servers of a session's agent and of its rosters. A stdio
// server has no host to allow, so it is left out.
func (a *Agent) AllMCPServers() []MCPServer {
	servers := slices.Clone(a.MCPServers)
	for _, member := range a.Multiagent.Members() {
		servers = append(servers, member.MCPServers...)
	}
	return slices.DeleteFunc(servers, func(server MCPServer) bool {
		_, stdio := server.Command()
		return stdio
	})
}

// AllSkills lists the skills of a session's agent and of its rosters, each once.
func (a *Agent) AllSkills() Skills {
	all := slices.Clone(a.Skills)
	for _, member := range a.Multiagent.Members() {
		for _, ref := range member.Skills {
			if !slices.Contains(all, ref) {
				all = append(all, ref)
			}
		}
	}
	return all
}
