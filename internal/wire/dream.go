package wire

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/model"
)

// The statuses of a dream. The last three are final.
const (
	DreamPending   = "pending"
	DreamRunning   = "running"
	DreamCompleted = "completed"
	DreamFailed    = "failed"
	DreamCanceled  = "canceled"
)

// DreamStatuses lists the statuses of a dream.
var DreamStatuses = []string{DreamPending, DreamRunning, DreamCompleted, DreamFailed, DreamCanceled}

// A Dream is a job that reads a memory store and past sessions, and writes a better store.
type Dream struct {
	Type           string         `json:"type"`
	ID             string         `json:"id"`
	Status         string         `json:"status"`
	Inputs         []DreamInput   `json:"inputs"`
	Outputs        []DreamOutput  `json:"outputs"`
	OutputBehavior OutputBehavior `json:"output_behavior"`
	Model          DreamModel     `json:"model"`
	Instructions   *string        `json:"instructions"`
	SessionID      *string        `json:"session_id"`
	Usage          model.Usage    `json:"usage"`
	Error          *DreamError    `json:"error"`
	CreatedAt      Time           `json:"created_at"`
	EndedAt        *Time          `json:"ended_at"`
	ArchivedAt     *Time          `json:"archived_at"`
}

// Ended reports whether the dream's status is final.
func (d *Dream) Ended() bool { return d.EndedAt != nil }

// InputStoreID returns the id of the memory store that the dream reads.
func (d *Dream) InputStoreID() string { return cmp.Or(d.Inputs[0].StoreID, d.Inputs[1].StoreID) }

// InputSessionIDs returns the ids of the sessions that the dream reads, sorted.
func (d *Dream) InputSessionIDs() []string {
	return slices.Concat(d.Inputs[0].SessionIDs, d.Inputs[1].SessionIDs)
}

// InPlace reports whether the dream writes to the store that it reads.
func (d *Dream) InPlace() bool { return d.OutputBehavior.StoreID != "" }

// A DreamInput is a memory store or a list of sessions.
type DreamInput struct {
	Type       string   `json:"type" is:"required,oneof=memory_store|sessions"`
	StoreID    string   `json:"memory_store_id,omitempty" is:"only=memory_store,required,min=1,max=128"`
	SessionIDs []string `json:"session_ids,omitempty" is:"only=sessions,required,min=1,max=100"`
}

func (in *DreamInput) finish() error {
	for i, id := range in.SessionIDs {
		path := fmt.Sprintf("session_ids[%d]", i)
		if id == "" || len(id) > 128 {
			return Invalid(path, "%s is not the id of a session", Quote(id))
		}
		if slices.Contains(in.SessionIDs[:i], id) {
			return Invalid(path, "%s appears twice", Quote(id))
		}
	}
	slices.Sort(in.SessionIDs)
	return nil
}

// A DreamOutput names the memory store that holds a dream's result.
type DreamOutput struct {
	Type    string `json:"type"`
	StoreID string `json:"memory_store_id"`
}

// OutputBehavior says whether a dream writes to a copy of its store, or to the store itself.
type OutputBehavior struct {
	Type    string `json:"type" is:"required,oneof=create_new|update_existing"`
	StoreID string `json:"memory_store_id,omitempty" is:"only=update_existing,required,min=1,max=128"`
}

// A DreamModel is the model that does a dream's work.
type DreamModel struct {
	ID    string `json:"id" is:"required,min=1,max=256"`
	Speed string `json:"speed" is:"oneof=standard"`
}

func (*DreamModel) longhand(id string) any { return map[string]string{"id": id} }

func (m *DreamModel) finish() error {
	m.Speed = model.Standard
	return checkModelID("id", m.ID)
}

// A DreamError says why a dream failed.
type DreamError struct {
	Type    string `json:"type"`
	Message string `json:"message"`
}

func (e *DreamError) Error() string { return e.Message }

// CreateDream is the body that creates a dream.
type CreateDream struct {
	Inputs         []DreamInput   `json:"inputs" is:"required,max=100"`
	Model          DreamModel     `json:"model" is:"required"`
	Instructions   *string        `json:"instructions" is:"min=1,max=4096"`
	OutputBehavior OutputBehavior `json:"output_behavior"`
}

// Dream returns the new dream.
func (p *CreateDream) Dream(id string, now Time) (*Dream, error) {
	if len(p.Inputs) != 2 || p.Inputs[0].Type == p.Inputs[1].Type {
		return nil, Invalid("inputs", "must hold exactly one memory_store entry and one sessions entry")
	}
	d := &Dream{
		Type: "dream", ID: id, Status: DreamPending, Inputs: p.Inputs, Outputs: []DreamOutput{},
		OutputBehavior: p.OutputBehavior, Model: p.Model, Instructions: p.Instructions, CreatedAt: now,
	}
	d.OutputBehavior.Type = cmp.Or(d.OutputBehavior.Type, "create_new")
	if d.InPlace() && d.OutputBehavior.StoreID != d.InputStoreID() {
		return nil, Invalid("output_behavior.memory_store_id", "must be the memory store in inputs, which is %s", Quote(d.InputStoreID()))
	}
	return d, nil
}

// DreamEnvironmentID is the environment_id of every dream's session.
const DreamEnvironmentID = "env_dream"

// DreamEnvironment returns the environment of dreams' sessions: the default sandbox, with no
// network. It is not stored, so no client can change it or give it to another session.
func DreamEnvironment() *Environment {
	networking := Networking{Type: "limited"}.over(Networking{})
	return &Environment{Type: "environment", ID: DreamEnvironmentID, Name: "dream", Config: EnvironmentConfig{Type: "cloud", Networking: networking}}
}
