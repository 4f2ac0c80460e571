package main

import (
	"slices"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/harness/lifecycle"
	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

const maxSandboxFailures = 3

// A loop asks the model, runs its calls in order, and asks again. It has no retries,
// compaction or confirmations, so it offers only the tools that are always allowed.
type loop struct {
	available []sandbox.Tool
	session   lifecycle.Tracker
	prompt    prompt.Builder
	sandboxes *harness.Sandboxes

	request  string // the id of the open request
	orphaned bool   // the server that opened it is gone
	calls    []call // those without a result
	owed     bool   // the model has something to answer
	prefixed bool   // the log has the system prompt and tools of the agent as it is now
	failed   bool   // the turn ends with an error
}

type call struct {
	harness.SandboxCall
	allowed, started bool
}

func newLoop(setup harness.Setup) harness.State {
	return &loop{available: setup.Tools, sandboxes: harness.NewSandboxes(setup)}
}

func (l *loop) Apply(e session.Entry) {
	l.session.Apply(e)
	l.sandboxes.Apply(e)
	if e.Thread != "" {
		return // an operator's, which the sandboxes see to
	}
	l.prompt.Apply(e)
	switch e.Type {
	case session.UserMessage:
		l.owed = true
	case session.UserInterrupt:
		l.owed = false
	case session.Prefix:
		l.prefixed = true
	case session.Updated:
		l.prefixed = l.prefixed && session.BodyAs[session.Update](e).Agent == nil
	case session.RequestStart:
		l.request = e.ID
		l.orphaned = false
	case session.Resumed:
		l.orphaned = true
	case session.AgentToolUse:
		use := session.BodyAs[session.ToolUse](e)
		asked := harness.SandboxCall{ID: e.ID, Name: use.Name, Input: use.Input}
		l.calls = append(l.calls, call{SandboxCall: asked, allowed: use.Permission == session.Allow})
	case session.RequestEnd:
		l.request = ""
		l.owed = len(l.calls) > 0 || session.BodyAs[session.RequestResult](e).IsError
	case session.AgentToolResult:
		id := session.BodyAs[session.ToolResult](e).CallID()
		l.calls = slices.DeleteFunc(l.calls, func(c call) bool { return c.ID == id })
	case session.Error:
		l.failed = l.failed || session.BodyAs[session.ErrorEvent](e).Error.RetryStatus.Type == session.Exhausted
	case session.StatusIdle, session.Forked:
		l.owed = session.BodyAs[session.Stop](e).Reason.Type == session.BudgetReached
		l.failed = false
	}
	if len(l.calls) > 0 && l.calls[0].allowed && !l.session.Interrupted() {
		l.calls[0].started = true
		l.sandboxes.Start("", l.calls[0].SandboxCall)
	}
}

func (l *loop) Next() harness.Step {
	if entries := l.nextEntries(); len(entries) > 0 {
		return harness.Step{Emit: entries}
	}
	step := l.sandboxes.Next()
	if l.request != "" {
		// An interrupted request still gives an outcome, so the tokens that it used are charged.
		generate := &harness.Generate{Request: l.prompt.Request(), Interrupt: l.session.Interrupted()}
		step.Do = append(step.Do, harness.Action{ID: l.request, Generate: generate})
	}
	return step
}

// nextEntries returns nothing while the loop waits for input, a reply or a result.
func (l *loop) nextEntries() []session.Entry {
	queued := l.session.Queued()
	failures, cause := l.sandboxes.Failures("")
	switch status := l.session.Status(); {
	case status == session.Idle && (len(queued) > 0 || l.owed && !l.session.BudgetReached()):
		return l.session.Start()
	case status != session.Running:
		return nil
	case l.request != "" && l.orphaned:
		return []session.Entry{prompt.EndEvent(l.request, nil, nil)}
	case l.request != "", len(l.calls) > 0 && l.calls[0].started:
		return nil
	case len(l.calls) > 0:
		notRun := session.ToolResult{ToolUseID: l.calls[0].ID, Content: []model.Block{model.TextBlock("This call did not run.")}, IsError: true}
		return []session.Entry{session.NewEvent(session.AgentToolResult, notRun)}
	case l.failed:
		return l.session.Stop(session.RetriesExhausted)
	case failures >= maxSandboxFailures:
		return []session.Entry{giveUp("The sandbox keeps failing: " + cause)}
	case len(queued) > 0:
		return queued
	case !l.owed:
		return l.session.Stop(session.EndTurn)
	case l.session.BudgetReached():
		return l.session.Stop(session.BudgetReached)
	case !l.prefixed:
		return []session.Entry{session.NewPrivate(session.Prefix, prompt.PrefixOf(l.session.Agent(), l.tools()))}
	}
	return []session.Entry{session.NewEvent(session.RequestStart, nil)}
}

func (l *loop) tools() (tools []model.Tool) {
	for _, tool := range l.available {
		policy, enabled := l.session.Agent().Tools.Standard(tool.Name)
		if enabled && policy == session.AlwaysAllow && !tool.Outside {
			tools = append(tools, tool.Tool)
		}
	}
	return tools
}

func (l *loop) Record(o harness.Outcome) []session.Entry {
	if o.ID != l.request {
		return l.sandboxes.Record(o)
	}
	end := prompt.EndEvent(o.ID, o.Reply, o.Err)
	if o.Err != nil && l.session.Interrupted() {
		return []session.Entry{end}
	}
	if o.Err != nil {
		return []session.Entry{end, giveUp(o.Err.Error())}
	}
	if o.Reply.Stop != model.EndTurn && o.Reply.Stop != model.CallTools {
		return []session.Entry{end, giveUp("The reply is unfinished: " + string(o.Reply.Stop))}
	}
	events := prompt.ReplyEvents(o.Reply.Content, o.Previews, func(block model.Block) session.Entry {
		if slices.ContainsFunc(l.tools(), func(tool model.Tool) bool { return tool.Name == block.Name }) {
			return prompt.CallEvent(block, session.Allow)
		}
		return prompt.CallEvent(block, session.Deny)
	})
	return append(events, end)
}

func giveUp(message string) session.Entry {
	detail := session.ErrorDetail{Type: "unknown_error", Message: message, RetryStatus: session.Tag{Type: session.Exhausted}}
	return session.NewEvent(session.Error, session.ErrorEvent{Error: detail})
}
