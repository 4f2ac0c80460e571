package wire

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Adopt returns an entry of a log from elsewhere as this server would have
// written it. A body is decoded, checked and encoded anew, so that clients get
// only events of the API's shape and no two parsers read it differently.
func Adopt(e session.Entry) (_ session.Entry, err error) {
	if e.Private != nil {
		e.Private = Clean(JSON(e.Private))
	}
	switch adopt := bodies[e.Type]; {
	case adopt == nil && e.Public():
		err = Invalid("type", "%s is not an event that this server knows", Quote(e.Type))
	case adopt != nil && (len(e.Body) == 0 || e.Body[0] != '{'):
		err = Invalid("body", "must be an object")
	case adopt != nil:
		e.Body, err = adopt(Clean(e.Body))
		if err = Within("body", err); err == nil && e.Type == session.ThreadCreated {
			e.Private, err = shaped((*Spawned).recheck)(e.Private)
			err = Within("private", err)
		}
	case e.Type == session.Created:
		e.Private, err = shaped((*Created).recheck)(e.Private)
		err = Within("private", err)
	case e.Type == session.Remounted:
		e.Private, err = shaped((*Remounted).recheck)(e.Private)
		err = Within("private", err)
	case e.Type == session.Queued: // the fold of a log holds the ids of its queue
		err = Within("private.id", rule{max: 128}.checkText(As[queued](e.Private).ID))
	}
	return e, err
}

type adopter func(json.RawMessage) (json.RawMessage, error)

func shaped[T any](check func(*T) error) adopter {
	return func(data json.RawMessage) (json.RawMessage, error) {
		v := new(T)
		if err := json.Unmarshal(data, v); err != nil {
			return nil, Invalid("", "%.200s", err)
		}
		if err := check(v); err != nil {
			return nil, err
		}
		return JSON(v), nil
	}
}

func anything[T any](*T) error { return nil }

var (
	bare   = shaped(anything[struct{}])
	thread = shaped(anything[Thread])

	bodies = map[string]adopter{
		session.UserMessage:          message(model.Text, model.Image, model.Document),
		session.SystemMessage:        message(model.Text),
		session.AgentMessage:         message(model.Text),
		session.UserInterrupt:        shaped(anything[Interrupt]),
		session.UserToolConfirmation: shaped(func(c *Confirmation) error { return oneOf("result", c.Result, Allow, Deny) }),
		session.AgentToolUse:         toolUse(false),
		session.AgentCustomToolUse:   toolUse(false),
		session.AgentMCPToolUse:      toolUse(true),
		session.AgentToolResult:      toolResult(false, func(r *ToolResult) *string { return &r.ToolUseID }),
		session.AgentMCPToolResult:   toolResult(false, func(r *ToolResult) *string { return &r.MCPToolUseID }),
		session.UserCustomToolResult: toolResult(true, func(r *ToolResult) *string { return &r.CustomToolUseID }),
		session.UserToolResult:       toolResult(true, func(r *ToolResult) *string { return &r.ToolUseID }),
		session.AgentSent:            shaped(func(m *Sent) error { return adoptMail(&m.Content) }),
		session.AgentReceived:        shaped(func(m *Received) error { return adoptMail(&m.Content) }),
		session.ThreadCreated:        shaped((*ThreadCreated).recheck),
		session.AgentThinking:        bare,
		session.AgentCompacted:       bare,
		session.RequestStart:         bare,
		session.RequestEnd:           shaped(anything[RequestEnd]),
		session.UserDefineOutcome:    shaped(recheck[Defined]),
		session.EvaluationStart:      shaped(anything[Round]),
		session.EvaluationOngoing:    shaped(anything[Round]),
		session.EvaluationEnd:        shaped((*Verdict).recheck),
		session.StatusRunning:        bare,
		session.StatusRescheduled:    bare,
		session.StatusTerminated:     bare,
		session.StatusIdle:           shaped((*Stop).recheck),
		session.ThreadRunning:        thread,
		session.ThreadRescheduled:    thread,
		session.ThreadTerminated:     thread,
		session.ThreadIdle:           shaped((*ThreadStop).recheck),
		session.Error:                adoptError,
		session.Updated:              shaped((*Updated).recheck),
		session.Usage:                shaped((*UsageEvent).recheck),
	}
)

func oneOf(path, value string, allowed ...string) error {
	return Within(path, rule{oneOf: allowed}.checkText(value))
}

func message(allowed ...model.BlockType) adopter {
	return shaped(func(m *Message) (err error) {
		m.Content, err = adoptBlocks(m.Content, allowed...)
		return err
	})
}

func adoptMail(content *[]model.Block) (err error) {
	*content, err = adoptBlocks(*content, model.Text)
	return err
}

func (c *ThreadCreated) recheck() error {
	c.WorkflowRunID = nil
	if !ValidToolName(c.ThreadID) { // ids are spelled like names
		return Invalid("session_thread_id", "%s is not an id", Quote(c.ThreadID))
	}
	return nil
}

func toolResult(clients bool, callID func(*ToolResult) *string) adopter {
	return shaped(func(r *ToolResult) (err error) {
		kept := ToolResult{IsError: r.IsError}
		if clients {
			kept.ThreadID = r.ThreadID
		}
		*callID(&kept) = *callID(r)
		if *callID(r) == "" {
			return Invalid("", "names no call")
		}
		kept.Content, err = adoptBlocks(r.Content, model.Text, model.Image, model.Document, model.SearchResult)
		*r = kept
		return err
	})
}

// adoptBlocks keeps of each block only the fields of its type.
func adoptBlocks(blocks []model.Block, allowed ...model.BlockType) (kept []model.Block, err error) {
	kept = make([]model.Block, len(blocks))
	for i, b := range blocks {
		source := *cmp.Or(b.Source, &model.Source{})
		filled := source.MediaType != "" && source.Data != "" && source.URL+source.FileID == ""
		linked := source.URL != "" && source == model.Source{Type: "url", URL: source.URL} ||
			source.FileID != "" && source == model.Source{Type: "file", FileID: source.FileID}
		plain := source.Type == "text" && source.MediaType == "text/plain"
		switch {
		case !slices.Contains(allowed, b.Type):
			err = Invalid("content", "cannot have a block of the type %s", Quote(string(b.Type)))
		case b.Type == model.Text && b.Text != "":
			kept[i] = model.TextBlock(b.Text)
		case b.Type == model.Image && (linked || filled && source.Type == "base64"):
			kept[i] = model.Block{Type: b.Type, Source: b.Source}
		case b.Type == model.Document && (linked || filled && (source.Type == "base64" || plain)):
			kept[i] = model.Block{Type: b.Type, Source: b.Source, Title: b.Title, Context: b.Context}
		case b.Type == model.SearchResult && source.Type == "" && source.URL != "" && b.Title != "" && len(b.Content) > 0:
			citations := As[struct {
				Enabled bool `json:"enabled"`
			}](b.Citations)
			kept[i] = model.Block{Type: b.Type, Source: b.Source, Title: b.Title, Citations: JSON(citations)}
			kept[i].Content, err = adoptBlocks(b.Content, model.Text)
		default:
			err = Invalid("content", "has an incomplete %s block", b.Type)
		}
		if err != nil {
			return nil, err
		}
	}
	return kept, nil
}

func toolUse(mcp bool) adopter {
	return shaped(func(u *ToolUse) error {
		switch {
		case len(u.Input) == 0 || u.Input[0] != '{' || TooDeep(u.Input):
			return Invalid("input", "must be an object of at most %d levels", MaxDepth)
		case mcp != (u.MCPServer != ""):
			return Invalid("mcp_server_name", "belongs to every MCP call and to no other")
		}
		evaluation := cmp.Or(u.Evaluation, &Evaluation{Type: AlwaysAllow})
		evaluation.Judgement = nil
		if evaluation.Type == Auto {
			u.Evaluation = Judged(u.Permission)
		}
		return cmp.Or(oneOf("evaluated_permission", u.Permission, Allow, Ask, Deny), oneOf("evaluation", evaluation.Type, AlwaysAllow, AlwaysAsk, Auto))
	})
}

// RefusalCategories are those that the API can show.
var RefusalCategories = []string{"cyber", "bio", "frontier_llm", "reasoning_extraction", "general_harms", "cryptanalysis"}

func (s *Stop) recheck() error {
	if (s.Reason.Type == RequiresAction) != (len(s.Reason.EventIDs) > 0) {
		return Invalid("stop_reason", "has event_ids if it is requires_action, and only then")
	}
	if d := s.Details; d != nil {
		d.Type = Refusal
		if d.Category != nil && !slices.Contains(RefusalCategories, *d.Category) {
			d.Category = nil
		}
	}
	return oneOf("stop_reason", s.Reason.Type, EndTurn, RequiresAction, RetriesExhausted, Refusal, BudgetReached)
}

var errorTypes = strings.Fields(`
	unknown_error billing_error model_request_failed_error model_overloaded_error model_rate_limited_error
	mcp_connection_failed_error mcp_authentication_failed_error credential_host_unreachable_error
	repository_authentication_error repository_forbidden_error repository_not_found_error
	repository_checkout_error repository_clone_error media_rejected_error`)

func adoptError(data json.RawMessage) (json.RawMessage, error) {
	if As[ErrorEvent](data).Error.Type != "media_rejected_error" {
		return shaped((*ErrorEvent).recheck)(data)
	}
	return shaped(func(e *RejectedMedia) error { return (&ErrorEvent{Error: e.Error.ErrorDetail}).recheck() })(data)
}

func (e *ErrorEvent) recheck() error {
	d := e.Error
	for family, names := range map[string][]string{"mcp_": {d.MCPServer}, "repository_": {d.RepositoryURL}, "credential_": {d.VaultID, d.CredentialID}} {
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(d.Type, family) == (name == "") }) {
			return Invalid("error", "does not have the fields of its type")
		}
	}
	return cmp.Or(oneOf("error.type", d.Type, errorTypes...), oneOf("error.retry_status", d.RetryStatus.Type, Retrying, Exhausted, "terminal"))
}

func (u *Updated) recheck() error {
	var in struct {
		Labels
		Budget *Budget `json:"budget"`
	}
	if err := Decode(JSON(map[string]any{"title": u.Title, "metadata": u.Metadata, "budget": u.Budget}), &in); err != nil {
		return err
	}
	if u.Budget != nil {
		u.Budget = JSON(in.Budget)
	}
	if u.Agent == nil {
		return nil
	}
	return Within("agent", u.Agent.recheck())
}

func (u *UsageEvent) recheck() error {
	if cost := u.Usage.ListCost; cost != nil && *cost != MoneyOf(0) {
		if err := recheck(cost); err != nil {
			return Within("usage.list_cost", err)
		}
	}
	if u.Budget == nil {
		return nil
	}
	return Within("budget", recheck(u.Budget))
}
