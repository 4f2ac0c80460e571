package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/wakeful/wakeful/session"
)

const (
	enabled  = "enabled"
	disabled = "disabled"
)

// multiagentParams is a [Multiagent] as a request gives it.
type multiagentParams struct {
	Type string `json:"type" is:"required,oneof=coordinator|multiagent_20261001"`

	Agents []RosterEntry `json:"agents" is:"only=coordinator,required,min=1,max=20"`

	Workflows Opt[subagentsParams] `json:"workflows" is:"only=multiagent_20261001"`
	Subagents Opt[subagentsParams] `json:"subagents" is:"only=multiagent_20261001"`
	Advisor   Opt[advisorParams]   `json:"advisor" is:"only=multiagent_20261001"`
}

// subagentsParams has the shape of both `subagents` and `workflows`.
type subagentsParams struct {
	Type   string `json:"type" is:"required,oneof=enabled|disabled"`
	Inline Opt[struct {
		Type string `json:"type" is:"required,oneof=enabled|disabled"`
	}] `json:"inline_agents" is:"only=enabled"`
	Agents Opt[[]RosterEntry] `json:"predefined_agents" is:"only=enabled,max=20"`
}

type advisorParams struct {
	Type  string `json:"type" is:"required,oneof=enabled|disabled"`
	Model string `json:"model" is:"only=enabled,required,min=1,max=256"`
}

func (p *advisorParams) finish() error { return checkModelID("model", p.Model) }

// A RosterEntry is an entry in an agent's roster. Once stored, it is an advisor or one
// version of an agent.
type RosterEntry struct {
	Type    string `json:"type" is:"required,oneof=agent|self|advisor"`
	ID      string `json:"id,omitempty" is:"only=agent,required,min=1,max=128"`
	Version int    `json:"version,omitempty" is:"only=agent,min=1"`
	Model   string `json:"model,omitempty" is:"only=advisor,required,min=1,max=256"`
}

func (*RosterEntry) longhand(id string) any { return RosterEntry{Type: "agent", ID: id} }

func (m *RosterEntry) finish() error { return checkModelID("model", m.Model) }

// over applies p to an agent's present configuration, which may be nil, and returns the
// result. Members that name no version are left without one.
func (p *multiagentParams) over(old *session.Multiagent, self string) (m *session.Multiagent, err error) {
	if p.Type == "coordinator" {
		m = &session.Multiagent{Type: p.Type}
		m.Agents, err = roster(p.Agents, self)
		return m, Within("agents", err)
	}
	m = &session.Multiagent{Type: p.Type, Workflows: defaultSubagents(), Subagents: defaultSubagents(), Advisor: &session.Advisor{Type: disabled}}
	if old != nil && old.Type == p.Type {
		if !p.Workflows.Null {
			m.Workflows = old.Workflows
		}
		if !p.Subagents.Null {
			m.Subagents = old.Subagents
		}
		if !p.Advisor.Null {
			m.Advisor = old.Advisor
		}
	}
	if p.Advisor.Value.Type != "" {
		m.Advisor = new(session.Advisor(p.Advisor.Value))
	}
	if p.Workflows.Value.Type != "" {
		if m.Workflows, err = p.Workflows.Value.over(*m.Workflows, self); err != nil {
			return nil, Within("workflows", err)
		}
	}
	if p.Subagents.Value.Type != "" {
		m.Subagents, err = p.Subagents.Value.over(*m.Subagents, self)
	}
	return m, Within("subagents", err)
}

func defaultSubagents() *session.Subagents {
	return &session.Subagents{Type: enabled, Inline: &session.Tag{Type: enabled}, Agents: []json.RawMessage{}}
}

func (p subagentsParams) over(s session.Subagents, self string) (_ *session.Subagents, err error) {
	if p.Type == disabled {
		return &session.Subagents{Type: disabled}, nil
	}
	if s.Type == disabled {
		s = *defaultSubagents()
	}
	if p.Inline.Set {
		s.Inline = &session.Tag{Type: cmp.Or(p.Inline.Value.Type, enabled)}
	}
	if i := slices.IndexFunc(p.Agents.Value, func(m RosterEntry) bool { return m.Type == session.AdvisorAgent }); i >= 0 {
		return nil, Invalid(fmt.Sprintf("predefined_agents[%d]", i), "an advisor belongs in multiagent.advisor")
	}
	if p.Agents.Set {
		if s.Agents, err = roster(p.Agents.Value, self); err != nil {
			return nil, Within("predefined_agents", err)
		}
	}
	if s.Inline.Type == disabled && len(s.Agents) == 0 {
		return nil, Invalid("predefined_agents", "must name an agent, since inline_agents is disabled")
	}
	return &s, nil
}

func roster(members []RosterEntry, self string) ([]json.RawMessage, error) {
	entries := []json.RawMessage{}
	seen := map[string]bool{}
	for i, m := range members {
		if m.Type == "self" {
			m = RosterEntry{Type: "agent", ID: self}
		}
		if seen[m.ID] {
			return nil, Invalid(fmt.Sprintf("[%d]", i), "the roster has %s already", cmp.Or(m.ID, "an advisor"))
		}
		entries = append(entries, JSON(m))
		seen[m.ID] = true
	}
	return entries, nil
}

// AddMemberMetadata records an agent's metadata in a [Created.RosterMetadata], under its id.
// The other roster may pin another version of the same agent, whose key then has the version too.
func AddMemberMetadata(roster map[string]Metadata, member *Agent) {
	key := member.ID
	if first, taken := roster[key]; taken && !maps.Equal(first, member.Metadata) {
		key = versionedKey(&member.SessionAgent)
	}
	roster[key] = member.Metadata
}

// MemberMetadata returns what [AddMemberMetadata] has recorded for an agent.
func MemberMetadata(roster map[string]Metadata, member *SessionAgent) Metadata {
	if metadata, found := roster[versionedKey(member)]; found {
		return metadata
	}
	return roster[member.ID]
}

func versionedKey(a *SessionAgent) string { return fmt.Sprintf("%s@%d", a.ID, a.Version) }
