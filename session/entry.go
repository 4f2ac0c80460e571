// Package session defines a session's log: an append-only sequence of entries
// that is the only truth about it. Everything else is a fold of the log.
package session

import (
	"encoding/json"
	"strconv"
	"time"
)

// An Entry is one record in a session's log. It is never changed.
type Entry struct {
	Seq  int64  // its position, counted from 1 without gaps
	ID   string // assigned when it is appended, unless already set
	Type string
	Time time.Time

	// Thread is the id of the child thread that the entry belongs to, or empty for
	// the primary thread and the session as a whole. Surfaced says that a child's
	// event shows among the session's own too.
	Thread   string
	Surfaced bool

	// Body is a JSON object with the fields of the public event other than
	// id, type and processed_at. It is nil for an entry that clients never see.
	Body json.RawMessage

	// Private is JSON that only the server reads, such as a model's thinking.
	Private json.RawMessage
}

// Two threads are not in the API, and no event creates them.
const (
	OperatorThread = "operator" // runs the calls of a session's operators
	GraderThread   = "grader"   // grades an outcome
)

// Public reports whether clients see the entry.
func (e Entry) Public() bool { return e.Body != nil }

// Event returns a public entry as the API shows it. An entry with no Time is
// shown as not yet processed.
func (e Entry) Event() json.RawMessage {
	out := make([]byte, 0, len(e.Body)+128)
	out = strconv.AppendQuote(append(out, `{"type":`...), e.Type)
	out = strconv.AppendQuote(append(out, `,"id":`...), e.ID)
	out = append(out, `,"processed_at":`...)
	if e.Time.IsZero() {
		out = append(out, "null"...)
	} else {
		out = append(e.Time.UTC().AppendFormat(append(out, '"'), TimeFormat), '"')
	}
	if len(e.Body) <= len("{}") {
		return append(out, '}')
	}
	return append(append(out, ','), e.Body[1:]...)
}

// TimeFormat is RFC 3339 at the log's precision. Its fixed width makes times
// sort as text.
const TimeFormat = "2006-01-02T15:04:05.000000Z07:00"

// The types of public entries, as the API names them.
const (
	UserMessage          = "user.message"
	UserInterrupt        = "user.interrupt"
	UserToolConfirmation = "user.tool_confirmation"
	UserCustomToolResult = "user.custom_tool_result"
	UserToolResult       = "user.tool_result"
	UserDefineOutcome    = "user.define_outcome"
	SystemMessage        = "system.message"

	AgentMessage       = "agent.message"
	AgentThinking      = "agent.thinking"
	AgentToolUse       = "agent.tool_use"
	AgentCustomToolUse = "agent.custom_tool_use"
	AgentToolResult    = "agent.tool_result"
	AgentMCPToolUse    = "agent.mcp_tool_use"
	AgentMCPToolResult = "agent.mcp_tool_result"
	AgentCompacted     = "agent.thread_context_compacted"
	AgentSent          = "agent.thread_message_sent"
	AgentReceived      = "agent.thread_message_received"

	RequestStart = "span.model_request_start"
	RequestEnd   = "span.model_request_end"

	EvaluationStart   = "span.outcome_evaluation_start"
	EvaluationOngoing = "span.outcome_evaluation_ongoing"
	EvaluationEnd     = "span.outcome_evaluation_end"

	StatusRunning     = "session.status_running"
	StatusIdle        = "session.status_idle"
	StatusRescheduled = "session.status_rescheduled"
	StatusTerminated  = "session.status_terminated"

	ThreadCreated     = "session.thread_created"
	ThreadRunning     = "session.thread_status_running"
	ThreadIdle        = "session.thread_status_idle"
	ThreadRescheduled = "session.thread_status_rescheduled"
	ThreadTerminated  = "session.thread_status_terminated"

	Error   = "session.error"
	Updated = "session.updated"
	Usage   = "session.usage"
)

// The types of private entries. Where no shape is given here, an entry's data is the
// default harness's own, and may change.
const (
	// Created opens every log, and holds the agent that the session runs:
	// {"thread_id": …, "agent": …, "agent_metadata": …, "resources": …, "budget": …},
	// as the API shows them.
	Created = "log.created"
	// Forked says that all before it happened in another session, and that this one
	// is idle, with nothing queued, used or running: {"session_id": …, "event_id": …}.
	Forked = "log.forked"
	// Queued holds a message or an interrupt until a harness takes it up by
	// appending its public event: {"id": …, "type": …, "body": …}.
	Queued = "input.queued"
	// Resumed says that a brain took over in the middle of a turn, so that
	// whatever its predecessor was doing may or may not have happened.
	Resumed = "brain.resumed"
	// Charged holds a [Charge]. The driver appends one for each model request that
	// used tokens. A session's usage, cost and budget are counted from these alone.
	Charged = "model.charged"
	// Prefix holds the model, system prompt and tools of the requests that
	// follow it.
	Prefix = "prompt.prefix"
	// Mask takes blocks of earlier messages and results out of the requests
	// that follow it. Like a Prefix, it drops the thinking before it.
	Mask = "prompt.mask"
	// NewContext starts the model's conversation afresh.
	NewContext = "prompt.context"
	// Note holds something that the harness tells the model.
	Note = "prompt.note"
	// OutcomeBegun tells the model of an outcome, once the input before that has
	// been taken up: {"outcome_id": …, "content": …}.
	OutcomeBegun = "outcome.begun"
	// ReplyHeld holds the events of a reply until its calls under the auto policy
	// are judged, and CallJudged is the judgement on one of those.
	ReplyHeld  = "reply.held"
	CallJudged = "call.judged"
	// Unlisted holds a call or a result that the model sees and clients do not,
	// in the form of a Queued entry.
	Unlisted = "prompt.unlisted"
	// HandAttached gives the session a further hand, or says what its first is,
	// and HandDetached takes one away: {"name": …, "sandbox": …, "provider": …}.
	HandAttached = "hand.attached"
	HandDetached = "hand.detached"
	// Remounted changes the resources that the session was created with:
	// {"added": …, "removed": …}, the latter as mount paths.
	Remounted = "resources.changed"
	// Placed holds what the models of a fork or an import are told of its environment.
	Placed = "log.placed"
	// OperatorCall is a call that an operator wants run on a hand: {"hand": …,
	// "name": …, "input": …}. OperatorStarted, {"id": …}, says that it may be
	// running, and OperatorResult is its end: {"id": …, "content": …, "is_error": …}.
	OperatorCall    = "operator.call"
	OperatorStarted = "operator.started"
	OperatorResult  = "operator.result"
	// SandboxStarted names the sandbox instance that later calls go to.
	SandboxStarted = "sandbox.started"
	// SandboxStopped says that the instance was stopped with no call on it.
	SandboxStopped = "sandbox.stopped"
	// SandboxFailed says that a sandbox could not be started or was lost.
	SandboxFailed = "sandbox.failed"
	// ChoreStarted is a call that the harness makes on the sandbox ahead of the
	// model's, such as a clone, and ChoreFinished is its result.
	ChoreStarted  = "chore.started"
	ChoreFinished = "chore.finished"
	// MCPTools holds an MCP server's tools, or says that it could not list them.
	MCPTools = "mcp.tools"
	// CheckpointSaved names a saved state of the workspace, and its turn.
	CheckpointSaved = "checkpoint.saved"
	// CheckpointFailed says why the workspace could not be saved.
	CheckpointFailed = "checkpoint.failed"
)
