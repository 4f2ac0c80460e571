package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// These bound what a trial spends, also where no price is known.
const (
	maxTrialRequests = 15       // of one session
	maxTrialText     = 16 << 10 // bytes that the model streams in one turn

	// localLimit is the timeout for a model that may run on a CPU.
	localLimit = 15 * time.Minute
)

// openTrialSession makes a session that no screen shows. The caller must discard it.
func openTrialSession(ctx context.Context, c *client.Client, p *client.SessionPlan) (*client.Conversation, error) {
	// A signal must not cancel this request, or the session could be created without its id being known.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), client.CleanUpLimit)
	defer cancel()
	created, err := p.Create(ctx, c, "wakeful doctor")
	if err != nil {
		return nil, err
	}
	v := &client.Conversation{Client: c, SessionID: created.Get("id").Str, Screen: terminal.Screen{Stdout: io.Discard, Stderr: io.Discard}}
	v.Screen.Ended = true
	return v, nil
}

// A trial is a session of a [checkup], with what its events have shown so far.
type trial struct {
	*client.Conversation
	budget   client.Dollars // zero if the model has no price
	patience time.Duration  // for one turn

	requests   []model.Usage // of each that has ended
	lastFailed bool          // the last of them
	compacted  bool
}

// A trialTurn is the result of one message.
type trialTurn struct {
	answer string
	calls  []gjson.Result
	pieces int // in which its text was streamed
	bytes  int // of that text
	took   time.Duration

	retried *diagnosis // a failure that one more attempt got past
	failure *diagnosis // what ended the turn early
}

// A diagnosis is what went wrong, and what to do about it.
type diagnosis struct {
	kind        string // the type of the session's error, if it was one
	detail, fix string
}

// ask sends a message and waits for the turn to end. It answers each tool call with what tool returns.
func (t *trial) ask(ctx context.Context, tool func() string, content ...model.Block) *trialTurn {
	turn := &trialTurn{}
	began := time.Now()
	limited, cancel := context.WithTimeoutCause(ctx, t.patience, fmt.Errorf("no whole answer came in %v", t.patience))
	defer cancel()
	reassure := time.AfterFunc(30*time.Second, func() { t.Remark("Still waiting for the model, for up to %v a step.", t.patience) })
	defer reassure.Stop()

	events := []client.Fields{{"type": session.UserMessage, "content": content}}
	for len(events) > 0 && turn.failure == nil {
		err := t.exchange(limited, turn, events)
		switch {
		case limited.Err() != nil:
			turn.failure = &diagnosis{detail: context.Cause(limited).Error(), fix: "see the model service's log or status page; for a local model, choose one that this machine can run faster"}
		case turn.failure == nil && err != nil:
			turn.failure = &diagnosis{detail: client.Explain(err).Error(), fix: "run this again; if it ends the same way, try another model"}
		}
		events = nil
		for _, id := range t.Screen.Waiting {
			events = append(events, client.Fields{"type": session.UserCustomToolResult, "custom_tool_use_id": id, "content": []model.Block{model.TextBlock(tool())}})
		}
	}
	turn.took = time.Since(began)
	t.Stop(ctx)
	return turn
}

// exchange sends events, and follows the session until it is idle or the turn has failed.
func (t *trial) exchange(ctx context.Context, turn *trialTurn, events []client.Fields) error {
	turn.failure = t.overLimit(turn)
	if turn.failure != nil {
		return nil
	}
	if _, err := t.Send(ctx, events...); err != nil {
		return err
	}
	_, err := t.Stream(ctx, func(event gjson.Result) bool {
		t.observe(turn, event)
		return turn.failure != nil
	})
	if err == nil && !t.Screen.Ended {
		err = errors.New("the connection to the server was lost")
	}
	return cmp.Or(err, t.Screen.Failure)
}

func (t *trial) observe(turn *trialTurn, event gjson.Result) {
	switch event.Get("type").Str {
	case wire.EventDelta:
		turn.pieces++
		turn.bytes += len(event.Get("delta.content.text").Str)
		turn.failure = t.overLimit(turn)
	case session.RequestStart:
		turn.failure = t.overLimit(turn)
	case session.RequestEnd:
		end := wire.As[session.RequestResult](terminal.Raw(event))
		t.requests = append(t.requests, end.Usage)
		t.lastFailed = end.IsError
	case session.AgentMessage:
		turn.answer = terminal.TextOf(event, "")
	case session.AgentCustomToolUse:
		turn.calls = append(turn.calls, event)
	case session.AgentCompacted:
		t.compacted = true
	case session.Error:
		// One failed attempt is normal. A session would then retry for minutes, but the doctor stops early.
		d := diagnose(event.Get("error"), t.lastFailed)
		if t.lastFailed && turn.retried == nil && d.passes() && event.Get("error.retry_status.type").Str == session.Retrying {
			turn.retried = d
		} else {
			turn.failure = d
		}
	case session.StatusIdle:
		if event.Get("stop_reason.type").Str == session.BudgetReached {
			turn.failure = &diagnosis{detail: "the conversation reached its budget of " + t.budget.String(), fix: runawayFix}
		}
	}
}

const runawayFix = "the model goes on far longer than these questions need: check its chat template and its price, or choose another"

func (t *trial) overLimit(turn *trialTurn) *diagnosis {
	switch {
	case len(t.requests) >= maxTrialRequests:
		return &diagnosis{detail: fmt.Sprintf("the conversation was stopped after %d requests", maxTrialRequests), fix: runawayFix}
	case turn.bytes > maxTrialText:
		return &diagnosis{detail: fmt.Sprintf("the answer was stopped after %d KiB", maxTrialText>>10), fix: runawayFix}
	}
	return nil
}

// The types of error that the steps tell apart.
const (
	rateLimited   = "model_rate_limited_error"
	mediaRejected = "media_rejected_error"
)

// passes reports whether the error is temporary, so that a retry is worth waiting for.
func (d *diagnosis) passes() bool { return d.kind != rateLimited && d.kind != mediaRejected }

// diagnose chooses the fix for a session's error, whose message often names the setting at fault.
func diagnose(failure gjson.Result, requestFailed bool) *diagnosis {
	d := &diagnosis{kind: failure.Get("type").Str, detail: failure.Get("message").Str}
	switch {
	case d.kind == "billing_error":
		d.fix = "add credit to the provider's account, or raise its spend limit"
	case d.kind == rateLimited:
		d.fix = "run this again in a minute, or raise the account's rate limit; sessions wait and retry"
	case !requestFailed:
		d.fix = "the service answers, but not usably: change any setting named there, check its chat template and output limit, or choose a stronger model"
	case d.kind == "model_overloaded_error" || failure.Get("retry_status.type").Str == session.Retrying:
		d.fix = "check the provider's address and that its service is up, then run this again; sessions retry for some minutes"
	}
	return d
}

func promptTokens(u model.Usage) int64 { return u.Input + u.CacheRead + u.CacheWrite }
