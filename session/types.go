package session

// The types of public entries, as the API names them. Beside each is the type of its
// body; the others have an empty body.
const (
	UserMessage          = "user.message"            // [Message]
	UserInterrupt        = "user.interrupt"          // [Interrupt]
	UserToolConfirmation = "user.tool_confirmation"  // [Confirmation]
	UserCustomToolResult = "user.custom_tool_result" // [ToolResult]
	UserToolResult       = "user.tool_result"        // [ToolResult]
	UserDefineOutcome    = "user.define_outcome"     // [OutcomeDefinition]
	SystemMessage        = "system.message"          // [Message]

	AgentMessage       = "agent.message" // [Message]
	AgentThinking      = "agent.thinking"
	AgentToolUse       = "agent.tool_use"        // [ToolUse]
	AgentCustomToolUse = "agent.custom_tool_use" // [ToolUse]
	AgentToolResult    = "agent.tool_result"     // [ToolResult]
	AgentMCPToolUse    = "agent.mcp_tool_use"    // [ToolUse]
	AgentMCPToolResult = "agent.mcp_tool_result" // [ToolResult]
	AgentCompacted     = "agent.thread_context_compacted"
	AgentSent          = "agent.thread_message_sent"     // [MessageSent]
	AgentReceived      = "agent.thread_message_received" // [MessageReceived]

	RequestStart = "span.model_request_start"
	RequestEnd   = "span.model_request_end" // [RequestResult]

	EvaluationStart   = "span.outcome_evaluation_start"   // [Round]
	EvaluationOngoing = "span.outcome_evaluation_ongoing" // [Round]
	EvaluationEnd     = "span.outcome_evaluation_end"     // [Verdict]

	StatusRunning     = "session.status_running"
	StatusIdle        = "session.status_idle" // [Stop]
	StatusRescheduled = "session.status_rescheduled"
	StatusTerminated  = "session.status_terminated"

	ThreadCreated     = "session.thread_created"            // [NewThread]
	ThreadRunning     = "session.thread_status_running"     // [Thread]
	ThreadIdle        = "session.thread_status_idle"        // [ThreadStop]
	ThreadRescheduled = "session.thread_status_rescheduled" // [Thread]
	ThreadTerminated  = "session.thread_status_terminated"  // [Thread]

	RunCreated   = "workflow_run.created"        // [NewRun]
	RunRunning   = "workflow_run.status_running" // [Run]
	RunIdle      = "workflow_run.status_idle"    // [Run]
	RunEnded     = "workflow_run.status_ended"   // [RunEnd]
	RunFailed    = "workflow_run.error"          // [RunFailure]
	PhaseStarted = "workflow_run.phase_started"  // [PhaseChange]
	PhaseEnded   = "workflow_run.phase_ended"    // [PhaseChange]

	Error   = "session.error"   // [ErrorEvent]
	Updated = "session.updated" // [Update]
	Usage   = "session.usage"   // [UsageReport]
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
	// TerminalOpened says that a person asked for a terminal on a hand: {"hand": …,
	// "key_id": …, "command": …}. TerminalOutput holds some of what it showed, {"id": …,
	// "data": …}, and TerminalClosed is its end: {"id": …, "exit_status": …, "reason": …}.
	// No model is told of them.
	TerminalOpened = "terminal.opened"
	TerminalOutput = "terminal.output"
	TerminalClosed = "terminal.closed"
	// WakeBegun hands the turn to an outside harness, and WakeEnded takes it back. In between,
	// ModelAsked and EffectAsked hold what that harness asks for, and EffectAnswered what it gets.
	WakeBegun      = "wake.begun"
	WakeEnded      = "wake.ended"
	ModelAsked     = "effect.model"
	EffectAsked    = "effect.asked"
	EffectAnswered = "effect.answered"
	// HarnessAway says that no process of a remote harness has taken the open wake, and
	// HarnessBack that one has since.
	HarnessAway = "harness.away"
	HarnessBack = "harness.back"
	// ProgramCall starts an agent program, or syncs the files that it has changed. ProgramResult
	// is the end of that call, in the form of an OperatorResult.
	ProgramCall   = "program.call"
	ProgramResult = "program.result"
	// ProgramHeard holds what the program has said. ProgramOverdue says that it has not answered
	// in time, and ProgramLost that its process is gone.
	ProgramHeard   = "program.heard"
	ProgramOverdue = "program.overdue"
	ProgramLost    = "program.lost"
	// ScriptAdvanced holds what a workflow's script, or one of async tools, did in its next steps.
	ScriptAdvanced = "script.advanced"
	// RunAnswered holds what a workflow's script gets for one of its agents. RunContinued ends the
	// pause that an interrupt has caused. RunClosing says how a run will end, once its threads have stopped.
	RunAnswered  = "workflow_run.answered"
	RunContinued = "workflow_run.continued"
	RunClosing   = "workflow_run.closing"
	// SandboxStarted names the sandbox instance that later calls go to.
	SandboxStarted = "sandbox.started"
	// SandboxStopped says that the instance was stopped with no call on it.
	SandboxStopped = "sandbox.stopped"
	// SandboxFailed says that a sandbox could not be started or was lost.
	SandboxFailed = "sandbox.failed"
	// SetupStarted is a call that prepares the sandbox ahead of the
	// model's, such as a clone, and SetupFinished is its result.
	SetupStarted  = "chore.started"
	SetupFinished = "chore.finished"
	// MCPTools holds an MCP server's tools, or says that it could not list them.
	MCPTools = "mcp.tools"
	// CheckpointSaved names a saved state of the workdir, and its number.
	CheckpointSaved = "checkpoint.saved"
	// CheckpointFailed says why the workdir could not be saved.
	CheckpointFailed = "checkpoint.failed"
)
