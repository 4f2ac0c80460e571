package wire

import (
	"encoding/json"
	"regexp"

	"github.com/wakeful/wakeful/model"
)

// The headers of a remote harness's requests, and of the refusals that end its work on a wake.
const (
	LeaseHeader     = "Wakeful-Lease"
	EffectKeyHeader = "Wakeful-Effect-Key"
	QuietHeader     = "Wakeful-Quiet"
	WakeErrorHeader = "Wakeful-Wake-Error"
)

var harnessName = regexp.MustCompile(`^[a-z0-9_-]{1,64}$`)

// CheckHarnessName refuses a name that no remote harness can have. The path is the name's field.
func CheckHarnessName(path, name string) error {
	if !harnessName.MatchString(name) {
		return Invalid(path, "a remote harness's name must be 1 to 64 of a-z, 0-9, - and _, unlike %s", Quote(name))
	}
	return nil
}

// ClaimWake is the body that waits for a wake.
type ClaimWake struct {
	WaitSeconds  *int `json:"wait_seconds" is:"max=60"`
	LeaseSeconds *int `json:"lease_seconds" is:"min=1,max=300"`
}

func (in *ClaimWake) finish() error {
	if in.WaitSeconds == nil {
		in.WaitSeconds = new(30)
	}
	if in.LeaseSeconds == nil {
		in.LeaseSeconds = new(15)
	}
	if *in.WaitSeconds < 0 {
		return Invalid("wait_seconds", "must be at least 0")
	}
	return nil
}

// A Wake is what a claim gives a remote harness.
type Wake struct {
	Type         string `json:"type"`
	ID           string `json:"id"`
	SessionID    string `json:"session_id"`
	Lease        string `json:"lease"`
	LeaseSeconds int    `json:"lease_seconds"`
	Attempt      int64  `json:"attempt"`

	Agent  SessionAgent  `json:"agent"`
	Model  string        `json:"model"`
	System string        `json:"system"`
	Tools  []model.Tool  `json:"tools"`
	Input  []model.Block `json:"input"`
}

// A WakeLease is the reply to a heartbeat.
type WakeLease struct {
	Type         string `json:"type"`
	LeaseSeconds int    `json:"lease_seconds"`
}

// EmitEvents is the body by which a remote harness adds events to its session.
type EmitEvents struct {
	Events []EmittedEvent `json:"events" is:"required,min=1,max=100"`
}

// An EmittedEvent is one of a remote harness's own.
type EmittedEvent struct {
	Type    string `json:"type" is:"required,oneof=agent.message|agent.thinking"`
	Content []struct {
		Type string `json:"type" is:"required,oneof=text"`
		Text string `json:"text" is:"required,min=1"`
	} `json:"content" is:"only=agent.message,required,min=1,max=100"`
}

// CallTool is the body by which a remote harness uses a tool.
type CallTool struct {
	Name  string          `json:"name" is:"required,min=1,max=256"`
	Input json.RawMessage `json:"input" is:"required"`
}

// EndWake is the body that ends a wake.
type EndWake struct {
	Error *string `json:"error" is:"min=1,max=10000"`
	Memo  AnyJSON `json:"memo"`
}

// AnyJSON is a field that takes a value of any type. It is nil for null.
type AnyJSON json.RawMessage

// An EffectDone is the reply to an effect that has no result.
type EffectDone struct {
	Type string `json:"type"`
	ID   string `json:"id"`
}

// A CallResult is the reply to a remote harness's call.
type CallResult struct {
	Type    string        `json:"type"`
	ID      string        `json:"id"` // of the result's event
	Content []model.Block `json:"content"`
	IsError bool          `json:"is_error"`
}

// A LoggedEffect is one that some attempt at a wake has asked for.
type LoggedEffect struct {
	ID  string `json:"id"`
	Key string `json:"key"`
}

// A Memo is what an earlier wake left for later ones.
type Memo struct {
	WakeID string          `json:"wake_id"`
	Memo   json.RawMessage `json:"memo"`
}
