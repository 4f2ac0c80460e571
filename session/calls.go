package session

import (
	"cmp"
	"encoding/json"

	"github.com/wakeful/wakeful/model"
)

// The permissions of a call.
const (
	Allow = "allow" // it may run
	Ask   = "ask"   // it waits for a [Confirmation]
	Deny  = "deny"  // it does not run
)

// ToolUse is the body of agent.tool_use, agent.mcp_tool_use and agent.custom_tool_use.
type ToolUse struct {
	Name       string          `json:"name"`
	MCPServer  string          `json:"mcp_server_name,omitempty"`
	Input      json.RawMessage `json:"input" is:"required"`
	Permission string          `json:"evaluated_permission" is:"required,oneof=allow|ask|deny"`
	Evaluation *Evaluation     `json:"evaluation,omitempty"`
}

// An Evaluation names the [PermissionPolicy] that gave a call its permission.
type Evaluation struct {
	Type      string     `json:"type" is:"required,oneof=always_allow|always_ask|auto"`
	Judgement *Judgement `json:"evaluated_permission,omitempty" is:"only=auto"`
}

// A Judgement is a decision under the [Auto] policy.
type Judgement struct {
	Type   string `json:"type"`
	Reason string `json:"reason_code,omitempty"`
}

// Judged returns the evaluation of a call that got a permission under [Auto].
func Judged(permission string) *Evaluation {
	reasons := map[string]string{Ask: "indeterminate", Deny: "high_risk"}
	return &Evaluation{Type: Auto, Judgement: &Judgement{Type: permission, Reason: reasons[permission]}}
}

// Confirmation is the body of user.tool_confirmation.
type Confirmation struct {
	ToolUseID   string `json:"tool_use_id"`
	Result      string `json:"result" is:"required,oneof=allow|deny"`
	DenyMessage string `json:"deny_message,omitempty"`
	ThreadID    string `json:"session_thread_id,omitempty"` // the child thread that it was routed to
}

// ToolResult is the body of agent.tool_result, agent.mcp_tool_result,
// user.tool_result and user.custom_tool_result. One of its three ids is set, to the
// id of the call's event.
type ToolResult struct {
	ToolUseID       string        `json:"tool_use_id,omitempty"`
	MCPToolUseID    string        `json:"mcp_tool_use_id,omitempty"`
	CustomToolUseID string        `json:"custom_tool_use_id,omitempty"`
	Content         []model.Block `json:"content"`
	IsError         bool          `json:"is_error"`
	ThreadID        string        `json:"session_thread_id,omitempty"` // the child thread that a client's result was routed to
}

// CallID returns the id of the call's event, whichever kind of call it was.
func (r ToolResult) CallID() string { return cmp.Or(r.ToolUseID, r.MCPToolUseID, r.CustomToolUseID) }
