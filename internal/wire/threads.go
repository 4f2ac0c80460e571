package wire

import (
	"encoding/json"
	"slices"

	"github.com/wakeful/wakeful/session"
)

// MaxThreads is how many children a session may have that are not archived.
// Consultations of the advisor and the threads of workflow runs do not count.
const MaxThreads = 25

// AdvisorName is the agent name of a consultation's thread.
const AdvisorName = "anthropic.advisor"

// The tools by which the primary thread calls on others.
const (
	CreateAgentTool = "create_agent"
	SendToAgentTool = "send_to_agent"
	ListAgentsTool  = "list_agents"
	WaitTool        = "wait_for_agents"
	AdvisorTool     = "advisor"
)

// The tools by which a child reports.
const (
	SendToParentTool = "send_to_parent"
	SubmitResultTool = "submit_result"
)

// Spawned is the private data of session.thread_created.
type Spawned struct {
	// Agent has no Multiagent. An inline one has no id or version either, and an
	// advisor only a name, a model and a system prompt.
	Agent SessionAgent `json:"agent"`

	// Hands holds the [Hand.Sandbox] of each hand that the thread may use. Nil allows every
	// hand that the session has at any time.
	Hands []string `json:"hands"`
}

// A Viewpoint is the thread that events are seen from, named as in an entry. The primary
// thread's viewpoint is also the session's, and includes some events of child threads.
type Viewpoint string

// Narrow returns q for the entries that the thread sees.
func (v Viewpoint) Narrow(q session.Query) session.Query {
	q.Thread = string(v)
	q.Primary = v == ""
	return q
}

// Sees reports whether an entry is one of the thread's events.
func (v Viewpoint) Sees(e session.Entry) bool {
	return e.Public() && (e.Thread == string(v) || v == "" && e.Surfaced)
}

// Event returns an event as the thread shows it. From the session's viewpoint, a child's
// call names its thread.
func (v Viewpoint) Event(e session.Entry) json.RawMessage {
	call := e.Type == session.AgentToolUse || e.Type == session.AgentMCPToolUse || e.Type == session.AgentCustomToolUse
	if call && e.Thread != string(v) && len(e.Body) > len("{}") {
		e.Body = slices.Concat([]byte(`{"session_thread_id":`), JSON(e.Thread), []byte(","), e.Body[1:])
	}
	return e.Event()
}

// A SessionThread is a thread as the API shows it.
type SessionThread struct {
	Type          string          `json:"type"`
	ID            string          `json:"id"`
	SessionID     string          `json:"session_id"`
	ParentID      *string         `json:"parent_thread_id"`
	WorkflowRunID *string         `json:"workflow_run_id"`
	Status        session.Status  `json:"status"`
	Agent         any             `json:"agent"` // see [SessionAgent.OfThread]
	Usage         *session.Totals `json:"usage"` // once it has gone idle
	Stats         *Stats          `json:"stats"` // once it has run
	Dates
}
