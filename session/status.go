package session

import "encoding/json"

// Thread is the body of a thread's status events, or the first part of it.
type Thread struct {
	ThreadID  string `json:"session_thread_id"`
	AgentName string `json:"agent_name"`
}

// NewThread is the body of session.thread_created.
type NewThread struct {
	Thread
	WorkflowRunID *string `json:"workflow_run_id"` // null unless a run has created it
}

// The types of [StopReason].
const (
	EndTurn          = "end_turn"          // the work is finished
	RequiresAction   = "requires_action"   // calls wait for the client
	RetriesExhausted = "retries_exhausted" // an error ended the turn
	Refusal          = "refusal"           // the model refused
	BudgetReached    = "budget_reached"    // the turn waits for a higher budget
)

// Stop is the body of session.status_idle.
type Stop struct {
	Reason  StopReason   `json:"stop_reason" is:"required"`
	Details *StopDetails `json:"stop_details"`
}

// StopReason says why a session went idle.
type StopReason struct {
	Type     string   `json:"type" is:"required,oneof=end_turn|requires_action|retries_exhausted|refusal|budget_reached"`
	EventIDs []string `json:"event_ids,omitempty"` // the waiting calls, for [RequiresAction]
}

// StopDetails explain a refusal.
type StopDetails struct {
	Type        string  `json:"type"`
	Category    *string `json:"category"`
	Explanation *string `json:"explanation"`
}

// ThreadStop is the body of session.thread_status_idle.
type ThreadStop struct {
	Thread
	Stop
}

// The retry statuses of an [ErrorDetail].
const (
	Retrying  = "retrying"  // the turn goes on
	Exhausted = "exhausted" // the turn ends
)

// ErrorEvent is the body of session.error.
type ErrorEvent struct {
	Error ErrorDetail `json:"error" is:"required"`
}

// ErrorDetail says what failed, and whether the session tries again.
type ErrorDetail struct {
	Type        string `json:"type"` // one of the API's, such as model_request_failed_error
	Message     string `json:"message"`
	RetryStatus Tag    `json:"retry_status"`

	// What failed, for the types that name it.
	MCPServer     string `json:"mcp_server_name,omitempty"`
	RepositoryURL string `json:"repository_url,omitempty"`
	VaultID       string `json:"vault_id,omitempty"`
	CredentialID  string `json:"credential_id,omitempty"`
}

// RejectedMedia is the body of a session.error of the type media_rejected_error,
// which also names the block that was rejected.
type RejectedMedia struct {
	Error struct {
		ErrorDetail
		EventID *string `json:"event_id"`
		Index   *int32  `json:"content_index"`
	} `json:"error"`
}

// Warning returns a session.error after which the turn goes on.
func Warning(detail ErrorDetail) Entry {
	detail.RetryStatus = Tag{Type: Retrying}
	return NewEvent(Error, ErrorEvent{Error: detail})
}

// Update is the body of session.updated. It holds only what changed.
type Update struct {
	Title    json.RawMessage   `json:"title,omitempty"` // a string, or null if it was removed
	Metadata map[string]string `json:"metadata,omitempty"`
	Agent    *Agent            `json:"agent,omitempty"`
	Budget   json.RawMessage   `json:"budget,omitempty"` // a [Budget], or null if it was removed
}
