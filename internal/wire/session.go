package wire

import (
	"bytes"
	"maps"
	"time"

	"github.com/wakeful/wakeful/session"
)

// A Session is a conversation with an agent. Its status, usage and stats come
// from the log each time that it is read.
type Session struct {
	Type               string             `json:"type"`
	ID                 string             `json:"id"`
	Status             session.Status     `json:"status"`
	Title              *string            `json:"title"`
	Agent              SessionAgent       `json:"agent"`
	EnvironmentID      string             `json:"environment_id"`
	DeploymentID       *string            `json:"deployment_id"`
	Metadata           Metadata           `json:"metadata"`
	Usage              session.Totals     `json:"usage"`
	Stats              Stats              `json:"stats"`
	Resources          []Resource         `json:"resources"`
	VaultIDs           []string           `json:"vault_ids"`
	OutcomeEvaluations OutcomeEvaluations `json:"outcome_evaluations"`
	Budget             *session.Budget    `json:"budget"`
	AsyncTools         session.Tag        `json:"async_tools"`
	Dates
}

// Stats say how long a session has existed and worked.
type Stats struct {
	DurationSeconds float64 `json:"duration_seconds"`
	ActiveSeconds   float64 `json:"active_seconds"`
}

// StatsOf returns the stats, as of now, of a session or thread that started at began.
func StatsOf(usage session.Totals, began, now time.Time) Stats {
	return Stats{ActiveSeconds: usage.ActiveSeconds, DurationSeconds: max(now.Sub(began), 0).Round(time.Millisecond).Seconds()}
}

// CreateSession is the body that creates a session.
type CreateSession struct {
	Agent         AgentRef        `json:"agent" is:"required"`
	EnvironmentID string          `json:"environment_id" is:"required,min=1,max=128"`
	Title         *string         `json:"title" is:"max=500"`
	Metadata      MetadataPatch   `json:"metadata" is:"max=64"`
	InitialEvents []InitialEvent  `json:"initial_events" is:"max=50"`
	AsyncTools    Opt[asyncTools] `json:"async_tools" is:"notnull"`
	Resources     []NewResource   `json:"resources" is:"max=608"`
	VaultIDs      []string        `json:"vault_ids" is:"max=50"`
	Budget        *session.Budget `json:"budget"`

	DeploymentID *string // which no client sets
}

type asyncTools struct {
	Type string `json:"type" is:"required,oneof=disabled|enabled"`
}

// AsyncTools returns the setting of a session or a deployment, as the API shows it.
func AsyncTools(enabled bool) session.Tag {
	if enabled {
		return session.Tag{Type: "enabled"}
	}
	return session.Tag{Type: "disabled"}
}

func (a asyncTools) isEnabled() bool { return session.Tag(a) == AsyncTools(true) }

// CheckAsyncTools refuses async tools on a harness that would ignore them.
func (c *Created) CheckAsyncTools() error {
	options, _ := c.AgentMetadata.Options() // which are checked elsewhere
	if c.AsyncTools && options.Harness != "" {
		return Invalid("async_tools", "only the default harness has them, and this agent runs on %s; disable them, or use another agent", Quote(options.Harness))
	}
	return nil
}

// Events returns the initial events in the form of events that are sent later.
func (p *CreateSession) Events() []Input {
	events := make([]Input, len(p.InitialEvents))
	for i := range events {
		events[i] = p.InitialEvents[i].input()
	}
	return events
}

// An AgentRef names the agent for a session, and what to override in it.
type AgentRef struct {
	Type    string `json:"type" is:"required,oneof=agent|agent_with_overrides"`
	ID      string `json:"id" is:"required,min=1,max=128"`
	Version int    `json:"version" is:"min=1"`

	Model      Opt[session.ModelConfig] `json:"model" is:"only=agent_with_overrides,notnull"`
	System     Opt[string]              `json:"system" is:"only=agent_with_overrides,max=100000"`
	Tools      Opt[session.Tools]       `json:"tools" is:"only=agent_with_overrides,max=256"`
	MCPServers Opt[[]session.MCPServer] `json:"mcp_servers" is:"only=agent_with_overrides,max=20"`
	Skills     Opt[session.Skills]      `json:"skills" is:"only=agent_with_overrides,max=500"`
}

func (*AgentRef) longhand(id string) any { return map[string]string{"type": "agent", "id": id} }

// Session returns a new session that runs agent with the overrides applied.
func (p *CreateSession) Session(id string, agent SessionAgent, now Time) (s *Session, err error) {
	p.Agent.Model.assign(&agent.Model)
	p.Agent.Skills.assign(&agent.Skills)
	assignText(p.Agent.System, &agent.System)
	if err := replaceTools(&agent, p.Agent.Tools, p.Agent.MCPServers); err != nil {
		return nil, Within("agent", err)
	}
	s = &Session{
		Type: "session", ID: id, Title: p.Title, Agent: agent, EnvironmentID: p.EnvironmentID, DeploymentID: p.DeploymentID,
		Resources: []Resource{}, VaultIDs: append([]string{}, p.VaultIDs...),
		Budget: p.Budget, AsyncTools: AsyncTools(p.AsyncTools.Value.isEnabled()), Dates: Dates{CreatedAt: now, UpdatedAt: now},
	}
	s.Metadata, err = s.Metadata.patched(p.Metadata)
	return s, err
}

// UpdateSession is the body that updates a session.
type UpdateSession struct {
	Title    Opt[*string]  `json:"title" is:"min=1,max=500"`
	Metadata MetadataPatch `json:"metadata" is:"max=64"`
	Agent    *struct {
		Tools      Opt[session.Tools]       `json:"tools" is:"max=256"`
		MCPServers Opt[[]session.MCPServer] `json:"mcp_servers" is:"max=20"`
	} `json:"agent"`
	VaultIDs []string             `json:"vault_ids"` // reserved by the API
	Budget   Opt[*session.Budget] `json:"budget"`
}

func (p *UpdateSession) finish() error {
	if len(p.VaultIDs) > 0 { // clients may rely on an empty list passing, as it always has
		return Invalid("vault_ids", "cannot be changed once a session exists; change the credentials in its vaults, or start another session")
	}
	return nil
}

// Apply makes the changes to s, and returns the event that tells of them, or
// nil if nothing changed.
func (p *UpdateSession) Apply(s *Session) (_ *session.Update, err error) {
	old := *s
	p.Title.assign(&s.Title)
	p.Budget.assign(&s.Budget)
	if s.Metadata, err = s.Metadata.patched(p.Metadata); err != nil {
		return nil, err
	}
	if p.Agent != nil {
		if err := replaceTools(&s.Agent, p.Agent.Tools, p.Agent.MCPServers); err != nil {
			return nil, Within("agent", err)
		}
		s.Agent.MirrorSelf()
	}

	var event session.Update
	if !Same(old.Title, s.Title) {
		event.Title = JSON(s.Title)
	}
	if !maps.Equal(old.Metadata, s.Metadata) {
		event.Metadata = s.Metadata
	}
	if !Same(old.Agent, s.Agent) {
		event.Agent = &s.Agent
	}
	if !Same(old.Budget, s.Budget) {
		event.Budget = JSON(s.Budget)
	}
	if event.Title == nil && event.Metadata == nil && event.Agent == nil && event.Budget == nil {
		return nil, nil
	}
	return &event, nil
}

// Same reports whether two values look the same to a client.
func Same[T any](a, b T) bool { return bytes.Equal(JSON(a), JSON(b)) }
