package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

// WebhookEvents are the types that an endpoint may ask for, and that are sent.
var WebhookEvents = strings.Fields(`
	session.status_run_started session.status_idled session.requires_action session.budget_reached
	session.status_rescheduled session.status_terminated session.outcome_evaluation_ended session.updated session.deleted
	session.thread_created session.thread_idled session.thread_terminated
	agent.created agent.updated agent.archived
	environment.created environment.updated environment.archived environment.deleted
	vault.created vault.archived vault.deleted
	vault_credential.created vault_credential.archived vault_credential.deleted vault_credential.refresh_failed
	memory_store.created memory_store.archived memory_store.deleted
	deployment.created deployment.updated deployment.paused deployment.unpaused deployment.archived
	deployment_run.started deployment_run.succeeded deployment_run.failed`)

// dormantWebhookEvents are those that the API defines too, and that never happen here.
var dormantWebhookEvents = strings.Fields(`
	session.created session.pending session.running session.idled session.archived agent.deleted deployment.deleted
	external_key.failed external_key.recovered external_storage.failed external_storage.recovered
	user_profile.enforcement_action_opened user_profile.enforcement_action_resolved user_profile.program_status_updated`)

// An Endpoint is where a tenant's webhooks go.
type Endpoint struct {
	ID             string   `json:"id"`
	Name           string   `json:"name"`
	Description    string   `json:"description"`
	URL            string   `json:"url"`
	Events         []string `json:"enabled_events"`
	State          string   `json:"state"`
	DisabledReason string   `json:"disabled_reason"` // always empty: only a client disables one
	CreatedAt      Time     `json:"created_at"`
	UpdatedAt      Time     `json:"updated_at"`
}

// Enabled is the state of an endpoint that gets deliveries.
const Enabled = "enabled"

// A SigningSecret is shown once, when it is made.
type SigningSecret struct {
	Secret string `json:"signing_secret"`
}

// A NewEndpoint is the reply to a [CreateEndpoint].
type NewEndpoint struct {
	*Endpoint
	SigningSecret
}

// CreateEndpoint is the body that creates an endpoint.
type CreateEndpoint struct {
	URL         string   `json:"url" is:"required,min=1,max=2048"`
	Events      []string `json:"enabled_events" is:"required,min=1,max=100"`
	Name        string   `json:"name" is:"max=256"`
	Description string   `json:"description" is:"max=2048"`
}

func (p *CreateEndpoint) finish() error {
	return cmp.Or(checkEndpoint("url", p.URL), checkWebhookEvents(p.Events))
}

// Endpoint returns the new endpoint.
func (p *CreateEndpoint) Endpoint(id string, now Time) *Endpoint {
	return &Endpoint{ID: id, Name: p.Name, Description: p.Description, URL: p.URL, Events: p.Events, State: Enabled, CreatedAt: now, UpdatedAt: now}
}

// UpdateEndpoint is the body that updates an endpoint.
type UpdateEndpoint struct {
	URL         string      `json:"url" is:"min=1,max=2048"`
	Events      []string    `json:"enabled_events" is:"max=100"`
	Name        Opt[string] `json:"name" is:"max=256"`
	Description Opt[string] `json:"description" is:"max=2048"`
	State       string      `json:"state" is:"oneof=enabled|disabled"`
}

func (p *UpdateEndpoint) finish() error {
	if p.URL != "" {
		if err := checkEndpoint("url", p.URL); err != nil {
			return err
		}
	}
	return checkWebhookEvents(p.Events)
}

// Apply makes the changes to e.
func (p *UpdateEndpoint) Apply(e *Endpoint) {
	p.Name.assign(&e.Name)
	p.Description.assign(&e.Description)
	e.URL = cmp.Or(p.URL, e.URL)
	e.State = cmp.Or(p.State, e.State)
	if len(p.Events) > 0 {
		e.Events = p.Events
	}
}

func checkWebhookEvents(types []string) error {
	for i, name := range types {
		if !slices.Contains(WebhookEvents, name) && !slices.Contains(dormantWebhookEvents, name) {
			return Invalid(fmt.Sprintf("enabled_events[%d]", i), "%s is not a type of webhook; those that are sent are %s", Quote(name), strings.Join(WebhookEvents, ", "))
		}
	}
	return nil
}

// An Announcement is an event that endpoints may subscribe to.
type Announcement struct {
	Type string            // such as agent.created
	ID   string            // of the object that the type begins with
	Also map[string]string // further ids, by their fields
}

// Body returns what is posted.
func (a Announcement) Body(id, tenant string, at Time) json.RawMessage {
	kind, _, _ := strings.Cut(a.Type, ".")
	data := map[string]string{"type": a.Type, "id": a.ID, kind + "_id": a.ID, "organization_id": "wakeful", "workspace_id": tenant}
	maps.Copy(data, a.Also)
	return JSON(map[string]any{"type": "event", "id": id, "created_at": at, "data": data})
}

// Announcement tells of something that happened to a credential.
func (c *Credential) Announcement(happened string) Announcement {
	return Announcement{"vault_credential." + happened, c.ID, map[string]string{"vault_id": c.VaultID}}
}

var announced = map[string]string{
	session.StatusRunning: "status_run_started", session.StatusIdle: "status_idled", session.StatusRescheduled: "status_rescheduled",
	session.StatusTerminated: "status_terminated", session.EvaluationEnd: "outcome_evaluation_ended", session.Updated: "updated",
	session.ThreadCreated: "thread_created", session.ThreadIdle: "thread_idled", session.ThreadTerminated: "thread_terminated",
}

// Announcements returns the announcements for an entry in a session's log. Thread events are
// announced only for child threads.
func Announcements(sessionID string, e session.Entry) []Announcement {
	happened, ok := announced[e.Type]
	if !ok || !e.Public() || e.Thread != "" && !e.Surfaced {
		return nil
	}
	a := Announcement{Type: "session." + happened, ID: sessionID}
	if strings.HasPrefix(happened, "thread_") {
		thread := As[session.Thread](e.Body).ThreadID
		a.Also = map[string]string{"session_thread_id": thread}
		if thread == ids.Twin("sthr", sessionID) {
			return nil
		}
	} else if e.Type == session.StatusIdle {
		if reason := As[session.Stop](e.Body).Reason.Type; reason == session.RequiresAction || reason == session.BudgetReached {
			return []Announcement{a, {Type: "session." + reason, ID: sessionID}}
		}
	}
	return []Announcement{a}
}

// The states of a [Delivery].
const (
	Pending        = "pending"
	Delivered      = "delivered"
	DeliveryFailed = "failed"
)

// A Delivery is one event on its way to one endpoint.
type Delivery struct {
	Type          string          `json:"type"`
	ID            string          `json:"id"` // the event's
	EndpointID    string          `json:"webhook_endpoint_id"`
	State         string          `json:"state"` // [Pending], [Delivered] or "failed"
	Attempts      int             `json:"attempts"`
	LastResult    string          `json:"last_result"`
	NextAttemptAt *Time           `json:"next_attempt_at"`
	Event         json.RawMessage `json:"event"`
}
