package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// progress is where a session stands, as far as its events have been read.
type progress struct {
	began   time.Time               // the turn, which lasts through its approvals
	usage   gjson.Result            // the last session.usage
	calls   map[string]gjson.Result // of this turn, but for those that have been confirmed
	waiting []string                // the calls that the session has stopped for
	awaited string                  // a message of ours, before which no turn's end is ours
	lead    string                  // the agent's own thread, which is the first to run

	running bool  // by its last status event
	ended   bool  // there is no more to wait for
	closed  bool  // it is archived or deleted
	failure error // why the turn did not end well
}

// errCutShort is the failure of an interrupted turn, whose stop reason is that of a finished one.
var errCutShort = errors.New("the turn was interrupted")

func (p *progress) track(event gjson.Result) {
	switch id := event.Get("id").Str; event.Get("type").Str {
	case session.StatusRunning:
		if p.waiting == nil {
			p.began = event.Get("processed_at").Time()
			p.calls = nil
		}
		p.running = true
		p.ended = false
		p.waiting = nil
		p.failure = nil
	case session.UserMessage:
		if id == p.awaited {
			p.awaited = ""
		}
		if errors.Is(p.failure, errCutShort) { // a message behind an interrupt starts a new turn
			p.failure = nil
		}
	case session.UserInterrupt:
		if thread := event.Get("session_thread_id").Str; (p.running || p.waiting != nil) && (thread == "" || thread == p.lead) {
			p.failure = errCutShort
		}
	case session.ThreadRunning:
		p.lead = cmp.Or(p.lead, event.Get("session_thread_id").Str)
	case session.AgentToolUse, session.AgentMCPToolUse, session.AgentCustomToolUse:
		if p.calls == nil {
			p.calls = map[string]gjson.Result{}
		}
		p.calls[id] = event
	case session.UserToolConfirmation:
		delete(p.calls, event.Get("tool_use_id").Str)
	case session.Error:
		if event.Get("error.retry_status.type").Str != wire.Retrying {
			p.failure = errors.New(event.Get("error.message").Str)
		}
	case session.EvaluationEnd:
		if result := event.Get("result").Str; result == wire.Failed || result == wire.MaxIterationsReached {
			p.failure = errors.New("the work has not passed its grading: " + strings.ReplaceAll(result, "_", " "))
		}
	case session.Usage:
		p.usage = event
	case session.StatusIdle:
		p.stop(event)
	case session.StatusTerminated, "session.deleted":
		p.running = false
		p.ended = true
		p.closed = true
		p.waiting = nil
		p.failure = errors.New("the session has been archived or deleted")
	}
}

func (p *progress) stop(idle gjson.Result) {
	p.running = false
	p.ended = true
	p.waiting = nil
	switch reason := idle.Get("stop_reason.type").Str; {
	case reason == wire.EndTurn:
		p.ended = p.awaited == ""
	case reason == wire.RequiresAction:
		for _, id := range idle.Get("stop_reason.event_ids").Array() {
			p.waiting = append(p.waiting, id.Str)
		}
	case reason == wire.BudgetReached:
		p.failure = overBudget(p.usage)
	case p.failure == nil:
		p.failure = errors.New(strings.TrimSpace("the turn stopped with " + reason + ". " + idle.Get("stop_details.explanation").Str))
	}
}

// unapproved returns the calls that wait for a person.
func (p *progress) unapproved() (calls []gjson.Result) {
	for _, id := range p.waiting {
		if p.calls[id].Get("evaluated_permission").Str == "ask" {
			calls = append(calls, p.calls[id])
		}
	}
	return calls
}

func (p *progress) elapsed(event gjson.Result) string {
	if p.began.IsZero() {
		return asDuration(0)
	}
	return asDuration(event.Get("processed_at").Time().Sub(p.began))
}

// spent says what the whole session has used.
func (p *progress) spent() string {
	usage, in := p.usage.Get("usage"), int64(0)
	for _, field := range []string{"input_tokens", "cache_read_input_tokens", "cache_creation.ephemeral_5m_input_tokens", "cache_creation.ephemeral_1h_input_tokens"} {
		in += usage.Get(field).Int()
	}
	cost := "no known price"
	if amount := usage.Get("list_cost.amount"); amount.Exists() {
		cost = asCost(amount)
	}
	return fmt.Sprintf("%s tokens in, %s out, %s", humanize.Comma(in), humanize.Comma(usage.Get("output_tokens").Int()), cost)
}
