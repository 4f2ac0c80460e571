package terminal

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/session"
)

// progress is a session's state, computed from the events read so far.
type progress struct {
	Began          time.Time               // the turn, which lasts through its approvals
	usage          gjson.Result            // the last session.usage
	Calls          map[string]gjson.Result // of this turn, but for those that have been confirmed
	Waiting        []string                // the calls that the session has stopped for
	AwaitedMessage string                  // a message of ours, before which no turn's end is ours
	primaryThread  string                  // the agent's own thread, which is the first to run
	Workflows      Workflows

	Running bool  // by its last status event
	Ended   bool  // there is no more to wait for
	Closed  bool  // it is archived or deleted
	Failure error // why the turn did not end well
}

// ErrTurnInterrupted is the error for an interrupted turn. The API gives such a turn the same
// stop reason as a finished one.
var ErrTurnInterrupted = errors.New("the turn was interrupted")

func (p *progress) Track(event gjson.Result) {
	p.Workflows.Track(event)
	switch id := event.Get("id").Str; event.Get("type").Str {
	case session.StatusRunning:
		if p.Waiting == nil {
			p.Began = event.Get("processed_at").Time()
		}
		if p.Waiting == nil && !p.Running { // one thread's call may wait while another's request is retried
			p.Calls = nil
		}
		p.Running = true
		p.Ended = false
		p.Waiting = nil
		p.Failure = nil
	case session.UserMessage:
		if id == p.AwaitedMessage {
			p.AwaitedMessage = ""
		}
		if errors.Is(p.Failure, ErrTurnInterrupted) { // a message behind an interrupt starts a new turn
			p.Failure = nil
		}
	case session.UserInterrupt:
		if thread := event.Get("session_thread_id").Str; (p.Running || p.Waiting != nil) && (thread == "" || thread == p.primaryThread) {
			p.Failure = ErrTurnInterrupted
		}
	case session.ThreadRunning:
		p.primaryThread = cmp.Or(p.primaryThread, event.Get("session_thread_id").Str)
	case session.AgentToolUse, session.AgentMCPToolUse, session.AgentCustomToolUse:
		if p.Calls == nil {
			p.Calls = map[string]gjson.Result{}
		}
		p.Calls[id] = event
	case session.UserToolConfirmation:
		delete(p.Calls, event.Get("tool_use_id").Str)
	case session.Error:
		if event.Get("error.retry_status.type").Str != session.Retrying {
			p.Failure = errors.New(event.Get("error.message").Str)
		}
	case session.EvaluationEnd:
		if result := event.Get("result").Str; result == session.OutcomeFailed || result == session.MaxIterationsReached {
			p.Failure = errors.New("the work has not passed its grading: " + strings.ReplaceAll(result, "_", " "))
		}
	case session.Usage:
		p.usage = event
	case session.StatusIdle:
		p.stop(event)
	case session.StatusTerminated, "session.deleted":
		p.Running = false
		p.Ended = true
		p.Closed = true
		p.Waiting = nil
		p.Failure = errors.New("the session has been archived or deleted")
	}
}

func (p *progress) stop(idle gjson.Result) {
	p.Running = false
	p.Ended = true
	p.Waiting = nil
	switch reason := idle.Get("stop_reason.type").Str; {
	case reason == session.EndTurn:
		p.Ended = p.AwaitedMessage == ""
	case reason == session.RequiresAction:
		for _, id := range idle.Get("stop_reason.event_ids").Array() {
			p.Waiting = append(p.Waiting, id.Str)
		}
	case reason == session.BudgetReached:
		p.Failure = overBudget(p.usage)
	case p.Failure == nil:
		p.Failure = errors.New(strings.TrimSpace("the turn stopped with " + reason + ". " + idle.Get("stop_details.explanation").Str))
	}
}

// Unapproved returns the calls that wait for a person.
func (p *progress) Unapproved() (calls []gjson.Result) {
	for _, id := range p.Waiting {
		if p.Calls[id].Get("evaluated_permission").Str == "ask" {
			calls = append(calls, p.Calls[id])
		}
	}
	return calls
}

func (p *progress) elapsed(event gjson.Result) string {
	if p.Began.IsZero() {
		return AsDuration(0)
	}
	return AsDuration(event.Get("processed_at").Time().Sub(p.Began))
}

// describeUsage says what the whole session has used.
func (p *progress) describeUsage() string {
	usage, in := p.usage.Get("usage"), int64(0)
	for _, field := range []string{"input_tokens", "cache_read_input_tokens", "cache_creation.ephemeral_5m_input_tokens", "cache_creation.ephemeral_1h_input_tokens"} {
		in += usage.Get(field).Int()
	}
	cost := "no known price"
	if amount := usage.Get("list_cost.amount"); amount.Exists() {
		cost = AsCost(amount)
	}
	return fmt.Sprintf("%s tokens in, %s out, %s", humanize.Comma(in), humanize.Comma(usage.Get("output_tokens").Int()), cost)
}

// overBudget says why a session stopped, from its last session.usage event.
func overBudget(event gjson.Result) error {
	spent := event.Get("usage.list_cost.amount")
	if !spent.Exists() {
		return errors.New("the session used tokens that have no price, which its budget cannot measure; remove the budget through the API to go on")
	}
	return fmt.Errorf("the session has cost %s and reached its budget of %s; raise that through the API to go on, or run again with a higher --budget",
		InDollars(spent.Int()), InDollars(event.Get("budget.max_list_cost.amount").Int()))
}
