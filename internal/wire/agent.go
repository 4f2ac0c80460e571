package wire

import (
	"cmp"
	"strings"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// An Agent is one version of an agent.
type Agent struct {
	SessionAgent
	Metadata Metadata `json:"metadata"`
	Dates
}

// SessionAgent names the part of an [Agent] that a session copies and runs.
type SessionAgent = session.Agent

// Dates are the times in the life of an object that can be archived.
type Dates struct {
	CreatedAt  Time  `json:"created_at"`
	UpdatedAt  Time  `json:"updated_at"`
	ArchivedAt *Time `json:"archived_at"`
}

// Archive marks the object as archived, unless it already is.
func (d *Dates) Archive(now Time) {
	if d.ArchivedAt == nil {
		d.ArchivedAt = &now
		d.UpdatedAt = now
	}
}

func finishModel(m *session.ModelConfig) error {
	m.Speed = cmp.Or(m.Speed, model.Standard)
	return checkModelID("id", m.ID)
}

func checkModelID(path, id string) error {
	if strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Invalid(path, "%s is not a model id, which is ASCII with no spaces", Quote(id))
	}
	return nil
}

type executionIdentity struct {
	Type    string `json:"type" is:"required,oneof=service_account|aws_role"`
	RoleARN string `json:"role_arn" is:"only=aws_role"`
}

func (e *executionIdentity) finish() error {
	if e.Type == "aws_role" {
		return Invalid("type", `"aws_role" is not supported; use service_account, keep the agent's AWS keys in a vault, `+
			"and start the server with --allow-private HOST for a private endpoint")
	}
	return nil
}

// agentFields are the fields that creating and updating an agent share.
type agentFields struct {
	Description       Opt[string]              `json:"description" is:"max=2048"`
	System            Opt[string]              `json:"system" is:"max=100000"`
	Tools             Opt[session.Tools]       `json:"tools" is:"max=256"`
	Metadata          MetadataPatch            `json:"metadata" is:"max=64"`
	ExecutionIdentity *executionIdentity       `json:"execution_identity"`
	MCPServers        Opt[[]session.MCPServer] `json:"mcp_servers" is:"max=20"`
	Skills            Opt[session.Skills]      `json:"skills" is:"max=500"`
	Multiagent        Opt[*multiagentParams]   `json:"multiagent"`
}

func (f agentFields) applyTo(a *Agent) (err error) {
	assignText(f.Description, &a.Description)
	assignText(f.System, &a.System)
	f.Skills.assign(&a.Skills)
	if err := replaceTools(&a.SessionAgent, f.Tools, f.MCPServers); err != nil {
		return err
	}
	if p := f.Multiagent.Value; p != nil {
		if a.Multiagent, err = p.over(a.Multiagent, a.ID); err != nil {
			return Within("multiagent", err)
		}
	} else if f.Multiagent.Null {
		a.Multiagent = nil
	}
	a.Metadata, err = a.Metadata.patched(f.Metadata)
	return err
}

// assignText updates a field that both null and "" clear.
func assignText(from Opt[string], to **string) {
	switch {
	case from.Value != "":
		*to = &from.Value
	case from.Set:
		*to = nil
	}
}

// CreateAgent is the body that creates an agent.
type CreateAgent struct {
	Name  string              `json:"name" is:"required,min=1,max=256"`
	Model session.ModelConfig `json:"model" is:"required"`
	agentFields
}

// Agent returns the agent's first version.
func (p *CreateAgent) Agent(id string, now Time) (*Agent, error) {
	a := &Agent{
		SessionAgent: SessionAgent{
			Type: "agent", ID: id, Version: 1, Name: p.Name, Model: p.Model,
			Tools: session.Tools{}, MCPServers: []session.MCPServer{}, ExecutionIdentity: session.Tag{Type: "service_account"},
		},
		Dates: Dates{CreatedAt: now, UpdatedAt: now},
	}
	return a, p.applyTo(a)
}

// UpdateAgent is the body that updates an agent.
type UpdateAgent struct {
	Version int                      `json:"version" is:"min=1"`
	Name    Opt[string]              `json:"name" is:"notnull,min=1,max=256"`
	Model   Opt[session.ModelConfig] `json:"model" is:"notnull"`
	agentFields
}

// Apply makes the changes to a.
func (p *UpdateAgent) Apply(a *Agent) error {
	p.Name.assign(&a.Name)
	p.Model.assign(&a.Model)
	return p.applyTo(a)
}
