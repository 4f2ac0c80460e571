package wire

import "github.com/wakeful/wakeful/session"

// These names have moved to package session.
type (
	ToolName      = session.ToolName
	Message       = session.Message
	Interrupt     = session.Interrupt
	ToolUse       = session.ToolUse
	Evaluation    = session.Evaluation
	Judgement     = session.Judgement
	Confirmation  = session.Confirmation
	ToolResult    = session.ToolResult
	Thread        = session.Thread
	Stop          = session.Stop
	StopReason    = session.StopReason
	StopDetails   = session.StopDetails
	ThreadStop    = session.ThreadStop
	ErrorEvent    = session.ErrorEvent
	ErrorDetail   = session.ErrorDetail
	RejectedMedia = session.RejectedMedia
	Tag           = session.Tag
	Budget        = session.Budget
	Money         = session.Money
	ServerToolUse = session.ServerToolUse
	CacheCreation = session.CacheCreation
	Rubric        = session.Rubric
	Round         = session.Round
	Verdict       = session.Verdict
	ModelConfig   = session.ModelConfig
	Effort        = session.Effort
	Tools         = session.Tools
	Tool          = session.Tool
	ToolSettings  = session.ToolSettings
	ToolConfig    = session.ToolConfig
	MCPServer     = session.MCPServer
	URLSources    = session.URLSources
	URLSource     = session.URLSource
	Multiagent    = session.Multiagent
	Subagents     = session.Subagents
	Advisor       = session.Advisor
	Team          = session.Team
	SkillRef      = session.SkillRef
	Skills        = session.Skills
	RequestEnd    = session.RequestResult
	Usage         = session.Totals
	UsageEvent    = session.UsageReport
	Updated       = session.Update
	ThreadCreated = session.NewThread
	Sent          = session.MessageSent
	Received      = session.MessageReceived
	Defined       = session.OutcomeDefinition
	Policy        = session.PermissionPolicy
)

// So have these.
const (
	GetEvents            = session.GetEvents
	Allow                = session.Allow
	Ask                  = session.Ask
	Deny                 = session.Deny
	EndTurn              = session.EndTurn
	RequiresAction       = session.RequiresAction
	RetriesExhausted     = session.RetriesExhausted
	Refusal              = session.Refusal
	BudgetReached        = session.BudgetReached
	Retrying             = session.Retrying
	Exhausted            = session.Exhausted
	Toolset              = session.Toolset
	MCPToolset           = session.MCPToolset
	CustomTool           = session.CustomTool
	AlwaysAllow          = session.AlwaysAllow
	AlwaysAsk            = session.AlwaysAsk
	Auto                 = session.Auto
	WebFetch             = session.WebFetch
	WebSearch            = session.WebSearch
	InlineAgent          = session.InlineAgent
	AdvisorAgent         = session.AdvisorAgent
	NeedsRevision        = session.NeedsRevision
	Satisfied            = session.Satisfied
	MaxIterationsReached = session.MaxIterationsReached
	Failed               = session.OutcomeFailed
	Interrupted          = session.OutcomeInterrupted
	Grader               = session.GraderThread
)

// And these.
var (
	StandardTools = session.StandardTools
	Judged        = session.Judged
	Warning       = session.Warning
	Queue         = session.Queue
	Unqueue       = session.Unqueue
	Unlist        = session.Unlist
	Listed        = session.Listed
	MoneyOf       = session.MoneyOf
	Event         = session.NewEvent
	Private       = session.NewPrivate
	Adopt         = CheckImported
)
