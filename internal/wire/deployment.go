package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/session"
)

// A Deployment holds all that a session starts from, and perhaps when.
type Deployment struct {
	Type          string            `json:"type"`
	ID            string            `json:"id"`
	Name          string            `json:"name"`
	Description   *string           `json:"description"`
	Agent         PinnedAgent       `json:"agent"`
	EnvironmentID string            `json:"environment_id"`
	VaultIDs      []string          `json:"vault_ids"`
	InitialEvents []json.RawMessage `json:"initial_events"` // as they were sent
	Resources     []ResourceConfig  `json:"resources"`
	Metadata      Metadata          `json:"metadata"`
	Schedule      *Schedule         `json:"schedule"`
	Status        string            `json:"status"`
	PausedReason  *PausedReason     `json:"paused_reason"`
	Budget        *session.Budget   `json:"budget,omitempty"`
	AsyncTools    session.Tag       `json:"async_tools"`
	Dates
}

// A PinnedAgent names an agent's version. In a request, 0 is the latest.
type PinnedAgent struct {
	Type    string `json:"type" is:"required,oneof=agent"`
	ID      string `json:"id" is:"required,min=1,max=128"`
	Version int    `json:"version" is:"min=1"`
}

func (*PinnedAgent) longhand(id string) any { return new(AgentRef).longhand(id) }

// A ResourceConfig is a [NewResource] as it is stored and shown.
type ResourceConfig struct {
	Type      string `json:"type"`
	MountPath string `json:"mount_path,omitempty"`

	URL      string    `json:"url,omitempty"`
	Token    string    `json:"-"`
	Checkout *Checkout `json:"checkout,omitempty"`

	FileID string `json:"file_id,omitempty"`

	StoreID      string `json:"memory_store_id,omitempty"`
	Access       string `json:"access,omitempty"`
	Instructions string `json:"instructions,omitempty"`
}

// A PausedReason is manual, or an error of a run's type.
type PausedReason struct {
	Type  string       `json:"type"`
	Error *session.Tag `json:"error,omitempty"`
}

// Cron is a schedule as a request gives it. Package schedule checks and evaluates it.
type Cron struct {
	Type       string `json:"type" is:"required,oneof=cron"`
	Expression string `json:"expression" is:"required,min=1,max=256"`
	Timezone   string `json:"timezone" is:"required,min=1,max=256"`
}

// A Schedule is a [Cron] with its times.
type Schedule struct {
	Cron
	LastRunAt *Time  `json:"last_run_at"`
	Upcoming  []Time `json:"upcoming_runs_at"`
}

// Pause sets why d is paused, or with nil makes it active.
func (d *Deployment) Pause(why *PausedReason) {
	d.PausedReason = why
	d.Status = "paused"
	if why == nil {
		d.Status = "active"
	}
}

// Session returns the request that creates a run's session, without its events and its
// repositories' tokens.
func (d *Deployment) Session() *CreateSession {
	in := &CreateSession{
		Agent: AgentRef{Type: d.Agent.Type, ID: d.Agent.ID, Version: d.Agent.Version}, DeploymentID: &d.ID,
		EnvironmentID: d.EnvironmentID, Title: &d.Name, VaultIDs: d.VaultIDs, Budget: d.Budget,
	}
	in.AsyncTools.Value = asyncTools(d.AsyncTools)
	for _, r := range d.Resources {
		in.Resources = append(in.Resources, NewResource(r))
	}
	return in
}

// Events returns the initial events, checked.
func (d *Deployment) Events() ([]Input, error) {
	all := SendEvents{make([]Input, len(d.InitialEvents))}
	for i, raw := range d.InitialEvents {
		event := &all.Events[i]
		err := Decode(raw, event)
		switch {
		case err != nil:
		case !slices.Contains([]string{session.UserMessage, session.UserDefineOutcome, session.SystemMessage}, event.Type):
			err = Invalid("type", "must be user.message, user.define_outcome or system.message")
		case event.Type == session.SystemMessage && !all.takesSystemAt(i):
			err = Invalid("", "a system.message must be the last event, and come straight after a user.message")
		}
		if err != nil {
			return nil, Within(fmt.Sprintf("initial_events[%d]", i), err)
		}
	}
	return all.Events, nil
}

// UpdateDeployment is the body that updates a deployment.
type UpdateDeployment struct {
	Name          Opt[string]            `json:"name" is:"notnull,min=1,max=256"`
	Description   Opt[string]            `json:"description" is:"max=2048"`
	Agent         Opt[PinnedAgent]       `json:"agent" is:"notnull"`
	EnvironmentID Opt[string]            `json:"environment_id" is:"notnull,min=1,max=128"`
	VaultIDs      Opt[[]string]          `json:"vault_ids" is:"max=50"`
	InitialEvents Opt[[]json.RawMessage] `json:"initial_events" is:"notnull,min=1,max=50"`
	Resources     Opt[[]NewResource]     `json:"resources" is:"max=500"`
	Metadata      MetadataPatch          `json:"metadata" is:"max=64"`
	Schedule      Opt[*Cron]             `json:"schedule"`
	Budget        Opt[*session.Budget]   `json:"budget"`
	AsyncTools    Opt[asyncTools]        `json:"async_tools" is:"notnull"`
}

// CreateDeployment is the body that creates a deployment.
type CreateDeployment struct{ UpdateDeployment }

// Deployment returns the new deployment. Its agent's version may be yet to be pinned.
func (p *CreateDeployment) Deployment(id string, now Time) (*Deployment, error) {
	given := []bool{p.Name.Set, p.Agent.Set, p.EnvironmentID.Set, p.InitialEvents.Set}
	if i := slices.Index(given, false); i >= 0 {
		return nil, Invalid([]string{"name", "agent", "environment_id", "initial_events"}[i], "is required")
	}
	d := &Deployment{
		Type: "deployment", ID: id, VaultIDs: []string{}, Resources: []ResourceConfig{}, Status: "active",
		AsyncTools: AsyncTools(false), Dates: Dates{CreatedAt: now, UpdatedAt: now},
	}
	return d, p.Apply(d)
}

// Apply makes the changes to d.
func (p *UpdateDeployment) Apply(d *Deployment) (err error) {
	p.Name.assign(&d.Name)
	assignText(p.Description, &d.Description)
	p.Agent.assign(&d.Agent)
	p.EnvironmentID.assign(&d.EnvironmentID)
	p.InitialEvents.assign(&d.InitialEvents)
	p.Budget.assign(&d.Budget)
	if p.AsyncTools.Set {
		d.AsyncTools = session.Tag(p.AsyncTools.Value)
	}
	if p.VaultIDs.Set {
		d.VaultIDs = append([]string{}, p.VaultIDs.Value...)
	}
	if p.Resources.Set {
		d.Resources = []ResourceConfig{}
		for _, r := range p.Resources.Value {
			d.Resources = append(d.Resources, ResourceConfig(r))
		}
	}
	if p.Schedule.Null {
		d.Schedule = nil
	} else if p.Schedule.Set {
		d.Schedule = &Schedule{Cron: *p.Schedule.Value, LastRunAt: cmp.Or(d.Schedule, &Schedule{}).LastRunAt}
	}
	if d.Metadata, err = d.Metadata.patched(p.Metadata); err == nil {
		_, err = d.Events()
	}
	return err
}

// A Run records that a deployment started a session, or why it could not.
type Run struct {
	Type         string      `json:"type"`
	ID           string      `json:"id"`
	DeploymentID string      `json:"deployment_id"`
	Trigger      Trigger     `json:"trigger_context"`
	SessionID    *string     `json:"session_id"`
	Error        *RunError   `json:"error"`
	Agent        PinnedAgent `json:"agent"`
	CreatedAt    Time        `json:"created_at"`
}

// A Trigger is manual, or a tick of the schedule.
type Trigger struct {
	Type        string `json:"type"`
	ScheduledAt Time   `json:"scheduled_at,omitzero"`
}

// A RunError says why a run has no session.
type RunError struct {
	Type    string `json:"type"`
	Message string `json:"message"`
}
