package wire

import (
	"encoding/json"
	"regexp"

	"github.com/wakeful/wakeful/model"
)

// MainHand names the hand that a session starts with.
const MainHand = "main"

// A Hand is the data of a [session.HandAttached] or [session.HandDetached] entry.
type Hand struct {
	Name string `json:"name"`

	// Sandbox is the id of the stored sandbox, but empty for the first hand. A
	// session never has one sandbox under two names.
	Sandbox string `json:"sandbox,omitempty"`

	Provider      string `json:"provider,omitempty"` // empty for the server's default
	EnvironmentID string `json:"environment_id,omitempty"`
	FromSessionID string `json:"from_session_id,omitempty"` // the owner, if it is shared

	// Worker says that a self-hosted environment's worker runs the hand's calls. A worker
	// takes every call to a tool that it knows, so a session has at most one such hand.
	Worker bool `json:"worker,omitempty"`
}

// OperatorCall is the data of a [session.OperatorCall] entry.
type OperatorCall struct {
	Hand  string          `json:"hand"` // its name
	Name  string          `json:"name"`
	Input json.RawMessage `json:"input"`
	KeyID string          `json:"key_id,omitempty"` // who asked
}

// OperatorResult is the data of a [session.OperatorResult] entry and, with only
// its ID, of a [session.OperatorStarted].
type OperatorResult struct {
	ID       string        `json:"id"` // of the call's entry
	Content  []model.Block `json:"content,omitzero"`
	IsError  bool          `json:"is_error,omitempty"`
	Instance string        `json:"instance,omitempty"` // the sandbox instance that ran the call, if any did
	Sandbox  string        `json:"sandbox,omitempty"`  // as in its [Hand]

	Workdir WorkdirEffect `json:"workspace,omitempty"`
}

// MaxHands is how many hands a session may have.
const MaxHands = 32

// AttachHand is the body that gives a session a hand.
type AttachHand struct {
	Name          string `json:"name" is:"required"`
	EnvironmentID string `json:"environment_id" is:"min=1,max=128"`
	FromSessionID string `json:"from_session_id" is:"min=1,max=128"`
	FromHand      string `json:"from_hand" is:"min=1,max=64"`
}

// Lower case only, so that no two names look alike to a model.
var handName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,31}$`)

func (p *AttachHand) finish() error {
	switch {
	case !handName.MatchString(p.Name):
		return Invalid("name", "must be 1 to 32 of a-z, 0-9, - and _, and begin with a letter or digit, unlike %s", Quote(p.Name))
	case (p.EnvironmentID == "") == (p.FromSessionID == ""):
		return Invalid("", "give either environment_id, for a new sandbox, or from_session_id, to share one")
	case p.FromHand != "" && p.FromSessionID == "":
		return Invalid("from_hand", "goes only with from_session_id")
	}
	return nil
}

// A SessionHand is a hand as the API shows it.
type SessionHand struct {
	Type          string  `json:"type"`
	Name          string  `json:"name"`
	SessionID     string  `json:"session_id"`
	EnvironmentID string  `json:"environment_id"`
	FromSessionID *string `json:"from_session_id"` // the session that owns it, if that is another
	Status        string  `json:"status"`          // running, stopped or self_hosted
}

// Execute is the body that runs a tool on a hand.
type Execute struct {
	Name  string          `json:"name" is:"required,min=1,max=128"`
	Input json.RawMessage `json:"input" is:"required"`
}

// An Execution is an operator's call as the API shows it.
type Execution struct {
	Type string `json:"type"`
	ID   string `json:"id"`
	OperatorCall
	CreatedAt  Time          `json:"created_at"`
	FinishedAt *Time         `json:"finished_at"`
	Content    []model.Block `json:"content"` // null until it has finished
	IsError    bool          `json:"is_error"`
}
