package harness

import (
	"slices"
	"time"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A thread is one agent's conversation, and where its turn stands.
type thread struct {
	s *state `freeze:"-"`

	id     string // as in an entry
	ref    wire.Thread
	status session.Status

	agent   wire.SessionAgent
	options wire.Options
	hands   []string // as in [wire.Spawned]

	prompt  prompt.Builder
	context prompt.Context

	// checkPrefix says that the agent or its hands have changed since the last request.
	checkPrefix  bool
	prefixDigest string // see [thread.applyPrefix]

	// queue holds the entries to take up, in order. Those that other threads or
	// outcomes have caused have no id yet.
	queue []session.Entry

	turn    turn
	request request
	calls   []*call // those without a result, in order
	gauge   gauge
	folds   folds
	report  report

	userMessages []userMessage // the latest, to outlast a summary

	listings map[string]listing // by MCP server
	spills   []spill            // those not yet written

	// What the model has yet to hear along with a result.
	news      map[string]news // by sandbox
	uncloned  []model.Block
	unwritten []model.Block

	remounts int // so many changes of the mounted files it has been told of
	told     told
	guidance guidance
}

type turn struct {
	owed   bool       // the model has something to answer
	ending *wire.Stop // the turn is over once its calls are closed

	blocked  bool // idle until the client answers
	answered bool // which it has done since
	capped   bool // idle until the budget is raised
	warned   bool // of a service that cuts requests
	parked   int  // so much of the queue was there when retries ran out

	mangled         int    // replies in a row that were cut short, empty or unreadable
	problem         string // with the last of them
	pauses          int    // replies in a row that only asked to be continued
	sandboxFailures int    // in a row
	lastFailure     string
	repeats         repeats
}

type request struct {
	id       string   // of the open span, if any
	orphaned bool     // the brain that opened the span is gone
	hearing  *hearing // of its reply, if that is held

	failures  int // in a row
	refusals  int // so many of them were for the request's content
	last      requestEnding
	retryAt   time.Time
	retryID   string
	unthought bool // thinking was dropped since the last success
}

func (s *state) newThread(id string) *thread {
	return &thread{s: s, id: id, status: session.Idle, checkPrefix: true, listings: map[string]listing{}, news: map[string]news{}, guidance: newGuidance()}
}

// apply folds in one of the thread's own entries.
func (t *thread) apply(e session.Entry) {
	t.prompt.Apply(e)
	t.applyAgent(e)
	t.applyPrefix(e)
	t.applyQueue(e)
	t.applyTurn(e)
	t.applyRequest(e)
	t.applyGauge(e)
	t.applyFold(e)
	t.applyContext(e)
	t.applyListing(e)
	t.applyURLs(e)
	t.applyUserMessages(e)
	t.applyRepeats(e)
	t.applyGuidance(e)
	t.applyTold(e)
	t.applyCall(e)
	t.applyHearing(e)
	t.applyChore(e)
	t.applySpill(e)
	t.applyMounts(e)
	t.applyReport(e)
}

// own makes entries the thread's.
func (t *thread) own(entries []session.Entry) []session.Entry {
	for i := range entries {
		switch e := &entries[i]; {
		case e.Thread != "", e.Type == session.StatusRunning:
		case e.Type == session.ThreadRunning, e.Type == session.ThreadIdle, e.Type == session.ThreadRescheduled, e.Surfaced:
			e.Thread = t.id
			e.Surfaced = t.id != "" && t.id != wire.Grader
		default:
			e.Thread = t.id
		}
	}
	return entries
}

// resume notes that whatever was under way may or may not have happened.
func (t *thread) resume() {
	t.request.orphaned = true
	if c := t.inFlight(); c != nil {
		c.sent = true
		c.inherited = true
	}
}

func (t *thread) startOver() {
	clear(t.listings)
	t.queue = nil
	t.turn = turn{}
	t.request = request{}
	t.report = report{}
	t.calls = nil
	t.spills = nil
	t.uncloned = nil
	t.unwritten = nil
	t.news = map[string]news{"": {forked: true}}
	if t.id != Operator {
		t.status = session.Idle
	}
}

func (t *thread) applyAgent(e session.Entry) {
	switch e.Type {
	case session.Created:
		created := wire.As[wire.Created](e.Private)
		t.agent = created.Agent
		t.ref = wire.Thread{ThreadID: created.ThreadID, AgentName: created.Agent.Name}
		t.options, _ = created.AgentMetadata.Options() // the API has checked them
	case session.Updated:
		if agent := wire.As[wire.Updated](e.Body).Agent; agent != nil {
			t.agent = *agent
			t.checkPrefix = true
			clear(t.listings)
		}
	case session.Prefix, session.RequestStart:
		t.checkPrefix = false
	}
}

func (t *thread) applyQueue(e session.Entry) {
	switch e.Type {
	case session.Queued:
		if event, ok := wire.Unqueue(e); ok {
			t.enqueue(event)
		}
	case session.UserMessage, session.SystemMessage, session.UserInterrupt, session.AgentReceived, session.OutcomeBegun:
		i := slices.IndexFunc(t.queue, func(q session.Entry) bool { return q.ID == e.ID })
		if i < 0 {
			i = slices.IndexFunc(t.queue, func(q session.Entry) bool { return q.ID == "" && q.Type == e.Type })
		}
		if i >= 0 {
			t.queue = slices.Delete(t.queue, i, i+1)
		}
	}
}

func (t *thread) enqueue(event session.Entry) {
	if c := t.inFlight(); c != nil && event.Type == session.UserInterrupt && t.interruption() < 0 {
		c.sent = true
	}
	t.queue = append(t.queue, event)
}

// interruption returns the place in the queue of the first interrupt, or -1.
func (t *thread) interruption() int {
	return slices.IndexFunc(t.queue, func(q session.Entry) bool { return q.Type == session.UserInterrupt })
}

func (t *thread) applyTurn(e session.Entry) {
	switch e.Type {
	case session.UserMessage, session.AgentReceived, session.OutcomeBegun:
		t.turn.owed = true
		t.turn.parked = 0
	case session.Note:
		t.turn.owed = true
	case session.UserInterrupt:
		if t.inTurn() {
			t.turn.ending = stop(wire.EndTurn)
		}
	case session.Error:
		if wire.As[wire.ErrorEvent](e.Body).Error.RetryStatus.Type == wire.Exhausted {
			t.turn.ending = stop(wire.RetriesExhausted)
		}
	case session.ThreadRunning:
		t.status = session.Running
		t.turn.blocked = false
		t.turn.capped = false
	case session.ThreadRescheduled:
		t.status = session.Rescheduling
	case session.ThreadIdle:
		t.rest(wire.As[wire.Stop](e.Body).Reason.Type)
	}
}

func (t *thread) rest(reason string) {
	switch t.status, t.turn.ending = session.Idle, nil; reason {
	case wire.RequiresAction:
		t.turn.blocked = true
		t.turn.answered = false
	case wire.BudgetReached:
		t.turn.capped = true
	default:
		t.turn = turn{}
		t.request = request{}
		// A child tries again for each message, since nobody else would wake it.
		if reason == wire.RetriesExhausted && t.id == "" && t.interruption() < 0 {
			t.turn.parked = len(t.queue)
		}
	}
}

func (t *thread) applyRequest(e session.Entry) {
	r := &t.request
	switch e.Type {
	case session.RequestStart:
		r.id = e.ID
		r.orphaned = false
	case session.Prefix:
		r.unthought = r.last.Failure == model.StaleThinking
	case session.AgentCompacted:
		r.last = requestEnding{}
	case session.Note:
		if r.last.Failure == model.Overflow && isGuideNote(e) { // it stands for a longer one
			r.last = requestEnding{}
		}
	case session.RequestEnd:
		ending := wire.As[requestEnding](e.Private)
		r.id = ""
		r.last = ending
		switch {
		case ending.Failure != "":
			r.failures++
			if ending.Failure == model.BadContent || ending.Failure == model.BadMedia {
				r.refusals++
			}
			r.retryID = e.ID
			r.retryAt = e.Time.Add(time.Duration(ending.RetryMS) * time.Millisecond)
		case ending.Stop != "" && t.prompt.Summarizing() != nil:
			*r = request{}
		case ending.Stop != "":
			*r = request{}
			t.turn.applyReply(ending, len(t.calls) > 0)
		}
	}
}

func (t *turn) applyReply(ending requestEnding, calls bool) {
	t.owed = calls || ending.Stop == model.Paused
	t.warned = t.warned || ending.Warned
	if ending.Mangled {
		t.mangled++
		t.problem = ending.Message
	} else {
		t.mangled = 0
	}
	t.pauses++
	if ending.Stop != model.Paused || calls {
		t.pauses = 0
	}
	if ending.Stop == model.Refused {
		t.ending = refusal(ending.Refusal)
	}
}
