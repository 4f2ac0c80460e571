// Package projection folds a session's log into the little that the API must
// know without reading it: status, usage, threads, workflow runs, hands,
// queued input and unanswered calls.
// The store keeps the fold in the same transaction as the entries.
package projection

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// State is the result of folding a log. The zero State is that of an empty log.
type State struct {
	Meter // of all threads together

	// Charged says that the log has a [session.Charged] entry. Up to the first,
	// usage is counted by [InlineCharge].
	Charged bool `json:"charged,omitempty"`

	Budget  *session.Budget `json:"budget,omitempty"`
	Harness string          `json:"harness,omitempty"` // the name of the session's harness

	AsyncTools bool `json:"async_tools,omitempty"`

	Ancestors []string `json:"ancestors,omitempty"` // the sessions that a fork descends from, its parent last

	Threads []Thread    `json:"threads,omitempty"` // the primary, then the children not terminated
	Hands   []wire.Hand `json:"hands,omitempty"`   // the main one first
	Runs    []Run       `json:"runs,omitempty"`    // the workflow runs that have not ended

	Queue []Queued `json:"queue,omitempty"`
	Asks  []Ask    `json:"asks,omitempty"`

	Outcomes []Outcome `json:"outcomes,omitempty"` // those that have not ended

	Operations int  `json:"operations,omitempty"` // operators' calls without a result
	Operating  bool `json:"operating,omitempty"`  // one of them may be running
}

const maxAncestors = 32

// Queued is input that the harness has not taken up.
type Queued struct {
	Seq    int64  `json:"seq"` // of the entry that holds it
	ID     string `json:"id"`
	Type   string `json:"type"`
	Thread string `json:"thread,omitempty"`
}

// An Outcome is a goal that a client has defined.
type Outcome struct {
	ID  string `json:"id"`
	Seq int64  `json:"seq"` // of the event that defined it
}

// An Ask is a call that waits for the client.
type Ask struct {
	ID           string `json:"id"`
	Thread       string `json:"thread,omitempty"`
	Confirmation bool   `json:"confirmation,omitempty"` // the call needs a confirmation, before any result
	Result       bool   `json:"result,omitempty"`
	Worker       bool   `json:"worker,omitempty"` // that result is a user.tool_result
}

var statusAfter = map[string]session.Status{
	session.Created:           session.Idle,
	session.StatusIdle:        session.Idle,
	session.StatusRunning:     session.Running,
	session.StatusRescheduled: session.Rescheduling,
	session.StatusTerminated:  session.Terminated,
}

// Apply folds in the next entry.
func (s *State) Apply(e session.Entry) {
	use := s.useOf(e)
	s.Charged = s.Charged || e.Type == session.Charged
	s.count(e.Time, statusAfter[e.Type], use)
	s.applyThread(e, use)
	s.applyHand(e)
	s.applyRun(e)
	s.applyAsk(e)
	switch e.Type {
	case session.Created:
		created := wire.As[wire.Created](e.Private)
		options, _ := created.AgentMetadata.Options() // the API has checked them
		s.Budget = created.Budget
		s.Harness = options.Harness
		s.AsyncTools = created.AsyncTools
	case session.Forked:
		ancestors := slices.Concat(s.Ancestors, []string{wire.As[wire.Forked](e.Private).SessionID})
		*s = State{Meter: Meter{Status: session.Idle, Updated: s.Updated}, Budget: s.Budget, Harness: s.Harness, AsyncTools: s.AsyncTools, Threads: s.Threads, Hands: s.Hands}
		s.Ancestors = ancestors[max(0, len(ancestors)-maxAncestors):]
	case session.Updated:
		if budget := gjson.GetBytes(e.Body, "budget"); budget.Exists() {
			s.Budget = wire.As[*session.Budget]([]byte(budget.Raw))
		}
	case session.Queued:
		if event, ok := session.Unqueue(e); ok {
			s.Queue = append(s.Queue, Queued{e.Seq, event.ID, event.Type, event.Thread})
		}
	case session.UserDefineOutcome:
		s.Outcomes = append(s.Outcomes, Outcome{wire.As[session.Round](e.Body).OutcomeID, e.Seq})
	case session.EvaluationEnd:
		v := wire.As[session.Verdict](e.Body)
		s.Outcomes = slices.DeleteFunc(s.Outcomes, func(o Outcome) bool { return o.ID == v.OutcomeID && v.Result != session.NeedsRevision })
	case session.UserMessage, session.SystemMessage, session.UserInterrupt:
		s.Queue = slices.DeleteFunc(s.Queue, func(q Queued) bool { return q.ID == e.ID })
	}
}

func (s *State) applyAsk(e session.Entry) {
	switch e.Type {
	case session.AgentToolUse, session.AgentMCPToolUse, session.AgentCustomToolUse:
		permission := gjson.GetBytes(e.Body, "evaluated_permission").Str
		worker := ForWorker(e)
		ask := Ask{ID: e.ID, Thread: e.Thread, Confirmation: permission == session.Ask, Result: worker || e.Type == session.AgentCustomToolUse, Worker: worker}
		if permission != session.Deny && (ask.Confirmation || ask.Result) {
			s.Asks = append(s.Asks, ask)
		}
	case session.UserToolConfirmation:
		c := wire.As[session.Confirmation](e.Body)
		if ask := s.Ask(c.ToolUseID); ask != nil && ask.Result && c.Result == session.Allow {
			ask.Confirmation = false
		} else {
			s.removeAsk(c.ToolUseID)
		}
	case session.AgentToolResult, session.AgentMCPToolResult, session.UserToolResult, session.UserCustomToolResult:
		s.removeAsk(AnsweredCall(e))
	}
}

// MidTurn reports whether a brain may have left something under way.
func (s *State) MidTurn() bool { return s.Status != session.Idle || s.Operating }

// Capped reports whether the budget allows no further model request.
func (s *State) Capped() bool {
	return s.Budget != nil && (s.Unpriced || s.Cost >= s.Budget.MaxListCost.Nano())
}

// Pursued returns the id of an outcome that has not ended, unless an interrupt that will end it is queued.
func (s *State) Pursued() string {
	for _, o := range s.Outcomes {
		if !slices.ContainsFunc(s.Queue, func(q Queued) bool { return q.Type == session.UserInterrupt && q.Thread == "" && q.Seq > o.Seq }) {
			return o.ID
		}
	}
	return ""
}

// ForWorker reports whether a call is one that a self-hosted worker runs.
func ForWorker(call session.Entry) bool { return gjson.GetBytes(call.Private, "worker").Bool() }

// AnsweredCall returns the id of the call that a result or a confirmation is for.
func AnsweredCall(e session.Entry) string {
	switch e.Type {
	case session.UserCustomToolResult:
		return gjson.GetBytes(e.Body, "custom_tool_use_id").Str
	case session.AgentMCPToolResult:
		return gjson.GetBytes(e.Body, "mcp_tool_use_id").Str
	}
	return gjson.GetBytes(e.Body, "tool_use_id").Str
}

func (s *State) removeAsk(id string) {
	s.Asks = slices.DeleteFunc(s.Asks, func(a Ask) bool { return a.ID == id })
}

// Ask returns what the client owes for a call, or nil.
func (s *State) Ask(id string) *Ask {
	if i := slices.IndexFunc(s.Asks, func(a Ask) bool { return a.ID == id }); i >= 0 {
		return &s.Asks[i]
	}
	return nil
}

// AskIDs lists the calls that the session is blocked on, in order. It leaves out an allowed
// call that waits behind another call's confirmation, unless scripts make the calls.
func (s *State) AskIDs() []string {
	var ids []string
	held := map[string]bool{} // by thread
	for _, ask := range s.Asks {
		if ask.Confirmation || !held[ask.Thread] || s.AsyncTools {
			ids = append(ids, ask.ID)
		}
		held[ask.Thread] = held[ask.Thread] || ask.Confirmation
	}
	return ids
}

// Interrupt returns the place in the queue of the first interrupt, or -1.
func (s *State) Interrupt() int {
	return slices.IndexFunc(s.Queue, func(q Queued) bool { return q.Type == session.UserInterrupt })
}
