package wire

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// CheckImported returns an entry of an imported log as this server would have
// written it. Its body goes through the same decoder as a request and is encoded
// again. So clients get only events of the API's shape, and no two parsers read an
// entry differently.
func CheckImported(e session.Entry) (_ session.Entry, err error) {
	switch check := importedBodies[e.Type]; {
	case check == nil && e.Public():
		return e, Invalid("type", "%s is not an event that this server knows", Quote(e.Type))
	case check != nil && (len(e.Body) == 0 || e.Body[0] != '{'):
		return e, Invalid("body", "must be an object")
	case check != nil:
		if e.Body, err = check(Clean(e.Body)); err != nil {
			return e, Within("body", err)
		}
	}
	if e.Private != nil {
		e.Private = Clean(JSON(e.Private))
	}
	if check := importedPrivate[e.Type]; check != nil {
		e.Private, err = check(e.Private)
	}
	if e.Type == session.Queued { // the projection stores the ids of queued input
		event, _ := session.Unqueue(e)
		err = Within("id", rule{max: 128}.checkText(event.ID))
	}
	return e, Within("private", err)
}

// An importCheck checks stored JSON and returns it encoded again.
type importCheck func(json.RawMessage) (json.RawMessage, error)

// decodeAs checks JSON against the tags of T, and then against any further checks.
func decodeAs[T any](checks ...func(*T) error) importCheck {
	return func(data json.RawMessage) (json.RawMessage, error) {
		v := new(T)
		if err := decodeStored(data, v); err != nil {
			return nil, err
		}
		for _, check := range checks {
			if err := check(v); err != nil {
				return nil, err
			}
		}
		return JSON(v), nil
	}
}

// decodeStored is [Decode] for valid JSON that a server wrote.
func decodeStored(data json.RawMessage, v any) error {
	return decoder{stored: true}.decodeValue(gjson.ParseBytes(data), reflect.ValueOf(v).Elem(), rule{})
}

// importedPrivate lists the private data that the server reads. The rest is a harness's own.
var importedPrivate = map[string]importCheck{
	session.Created:       decodeAs(checkCreated),
	session.ThreadCreated: decodeAs(checkSpawned),
	session.Remounted:     decodeAs(checkRemounted),
}

var importedBodies = map[string]importCheck{
	session.UserMessage:          message(model.Text, model.Image, model.Document),
	session.SystemMessage:        message(model.Text),
	session.AgentMessage:         message(model.Text),
	session.UserInterrupt:        decodeAs[session.Interrupt](),
	session.UserToolConfirmation: decodeAs[session.Confirmation](),
	session.AgentToolUse:         toolUse(session.AgentToolUse),
	session.AgentCustomToolUse:   toolUse(session.AgentCustomToolUse),
	session.AgentMCPToolUse:      toolUse(session.AgentMCPToolUse),
	session.AgentToolResult:      toolResult(session.AgentToolResult),
	session.AgentMCPToolResult:   toolResult(session.AgentMCPToolResult),
	session.UserCustomToolResult: toolResult(session.UserCustomToolResult),
	session.UserToolResult:       toolResult(session.UserToolResult),
	session.AgentSent:            decodeAs(func(m *session.MessageSent) error { return onlyBlocks(&m.Content, model.Text) }),
	session.AgentReceived:        decodeAs(func(m *session.MessageReceived) error { return onlyBlocks(&m.Content, model.Text) }),
	session.AgentThinking:        decodeAs[struct{}](),
	session.AgentCompacted:       decodeAs[struct{}](),
	session.RequestStart:         decodeAs[struct{}](),
	session.RequestEnd:           decodeAs[session.RequestResult](),
	session.UserDefineOutcome:    decodeAs[session.OutcomeDefinition](),
	session.EvaluationStart:      decodeAs[session.Round](),
	session.EvaluationOngoing:    decodeAs[session.Round](),
	session.EvaluationEnd:        decodeAs[session.Verdict](),
	session.StatusRunning:        decodeAs[struct{}](),
	session.StatusRescheduled:    decodeAs[struct{}](),
	session.StatusTerminated:     decodeAs[struct{}](),
	session.StatusIdle:           decodeAs(checkStop),
	session.ThreadCreated:        decodeAs(checkNewThread),
	session.ThreadRunning:        decodeAs[session.Thread](),
	session.ThreadRescheduled:    decodeAs[session.Thread](),
	session.ThreadTerminated:     decodeAs[session.Thread](),
	session.ThreadIdle:           decodeAs(func(s *session.ThreadStop) error { return checkStop(&s.Stop) }),
	session.RunCreated:           decodeAs(checkNewRun),
	session.RunRunning:           decodeAs(checkRun),
	session.RunIdle:              decodeAs(checkRun),
	session.RunEnded:             decodeAs(func(e *session.RunEnd) error { return checkRun(&e.Run) }),
	session.RunFailed:            decodeAs(func(f *session.RunFailure) error { return checkOptionalRun(f.RunID) }),
	session.PhaseStarted:         phaseChange(session.PhaseStarted),
	session.PhaseEnded:           phaseChange(session.PhaseEnded),
	session.Error:                importError,
	session.Updated:              importUpdate,
	session.Usage:                decodeAs[session.UsageReport](),
}

func message(allowed ...model.BlockType) importCheck {
	return decodeAs(func(m *session.Message) error { return onlyBlocks(&m.Content, allowed...) })
}

// onlyBlocks refuses blocks of other types, and turns null into an empty list.
func onlyBlocks(content *[]model.Block, allowed ...model.BlockType) error {
	for _, block := range *content {
		if !slices.Contains(allowed, block.Type) {
			return Invalid("content", "cannot have a block of the type %s", Quote(string(block.Type)))
		}
	}
	*content = append([]model.Block{}, *content...)
	return nil
}

func toolUse(eventType string) importCheck {
	return decodeAs(func(u *session.ToolUse) error {
		switch {
		case TooDeep(u.Input):
			return Invalid("input", "must be an object of at most %d levels", MaxDepth)
		case (eventType == session.AgentMCPToolUse) != (u.MCPServer != ""):
			return Invalid("mcp_server_name", "belongs to every MCP call and to no other")
		case u.Evaluation != nil && u.Evaluation.Type == session.Auto:
			u.Evaluation = session.Judged(u.Permission)
		}
		return nil
	})
}

// toolResult keeps only the fields that one type of result has.
func toolResult(eventType string) importCheck {
	return decodeAs(func(r *session.ToolResult) error {
		given := *r
		*r = session.ToolResult{Content: append([]model.Block{}, given.Content...), IsError: given.IsError}
		switch eventType {
		case session.AgentToolResult:
			r.ToolUseID = given.ToolUseID
		case session.AgentMCPToolResult:
			r.MCPToolUseID = given.MCPToolUseID
		case session.UserToolResult:
			r.ToolUseID = given.ToolUseID
			r.ThreadID = given.ThreadID
		case session.UserCustomToolResult:
			r.CustomToolUseID = given.CustomToolUseID
			r.ThreadID = given.ThreadID
		}
		if r.CallID() == "" {
			return Invalid("", "names no call")
		}
		return nil
	})
}

func checkNewThread(t *session.NewThread) error {
	return cmp.Or(checkID("session_thread_id", t.ThreadID), checkOptionalRun(t.WorkflowRunID))
}

// checkID requires an id to be spelled like a tool's name.
func checkID(path, id string) error {
	if !ValidToolName(id) {
		return Invalid(path, "%s is not an id", Quote(id))
	}
	return nil
}

// RefusalCategories are those that the API can show.
var RefusalCategories = []string{"cyber", "bio", "frontier_llm", "reasoning_extraction", "general_harms", "cryptanalysis"}

func checkStop(s *session.Stop) error {
	if (s.Reason.Type == session.RequiresAction) != (len(s.Reason.EventIDs) > 0) {
		return Invalid("stop_reason", "has event_ids if it is requires_action, and only then")
	}
	if d := s.Details; d != nil {
		d.Type = session.Refusal
		if d.Category != nil && !slices.Contains(RefusalCategories, *d.Category) {
			d.Category = nil
		}
	}
	return nil
}

var errorTypes = strings.Fields(`
	unknown_error billing_error model_request_failed_error model_overloaded_error model_rate_limited_error
	mcp_connection_failed_error mcp_authentication_failed_error credential_host_unreachable_error
	repository_authentication_error repository_forbidden_error repository_not_found_error
	repository_checkout_error repository_clone_error media_rejected_error`)

func importError(data json.RawMessage) (json.RawMessage, error) {
	if gjson.GetBytes(data, "error.type").Str == "media_rejected_error" {
		return decodeAs(func(e *session.RejectedMedia) error { return checkErrorDetail(e.Error.ErrorDetail) })(data)
	}
	return decodeAs(func(e *session.ErrorEvent) error { return checkErrorDetail(e.Error) })(data)
}

func checkErrorDetail(d session.ErrorDetail) error {
	// Each family of errors has its own fields, and no other family has them.
	families := map[string][]string{"mcp_": {d.MCPServer}, "repository_": {d.RepositoryURL}, "credential_": {d.VaultID, d.CredentialID}}
	for prefix, fields := range families {
		inFamily := strings.HasPrefix(d.Type, prefix)
		if slices.ContainsFunc(fields, func(value string) bool { return inFamily != (value != "") }) {
			return Invalid("error", "does not have the fields of its type")
		}
	}
	return cmp.Or(
		Within("error.type", rule{oneOf: errorTypes}.checkText(d.Type)),
		Within("error.retry_status", rule{oneOf: []string{session.Retrying, session.Exhausted, "terminal"}}.checkText(d.RetryStatus.Type)))
}

func importUpdate(data json.RawMessage) (json.RawMessage, error) {
	var in struct {
		Title    Opt[*string]         `json:"title" is:"max=500"`
		Metadata Metadata             `json:"metadata" is:"max=64"`
		Agent    *session.Agent       `json:"agent"`
		Budget   Opt[*session.Budget] `json:"budget"`
	}
	if err := decodeStored(data, &in); err != nil {
		return nil, err
	}
	update := session.Update{Metadata: in.Metadata, Agent: in.Agent}
	if in.Title.Set {
		update.Title = JSON(in.Title.Value)
	}
	if in.Budget.Set {
		update.Budget = JSON(in.Budget.Value)
	}
	_, err := in.Metadata.patched(nil)
	if err == nil && update.Agent != nil {
		err = Within("agent", checkAgent(update.Agent))
	}
	return JSON(update), err
}
