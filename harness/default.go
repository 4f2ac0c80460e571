package harness

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/harness/internal/permission"
	"github.com/wakeful/wakeful/harness/internal/snapshot"
	"github.com/wakeful/wakeful/harness/internal/surroundings"
	"github.com/wakeful/wakeful/harness/internal/urlsource"
	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// Default is the harness that behaves as the public API describes: each thread asks
// its model and runs the calls in order, those that only read together, until the model
// has no more to say.
func Default(setup Setup) State { return newState(setup, nil) }

func newState(setup Setup, loop *outsideLoop) *state {
	s := &state{setup: setup, Sandboxes: NewSandboxes(setup), URLs: urlsource.Seen{}, Outside: loop}
	s.Team.Threads = []*thread{newThread("", asPrimary)}
	s.link()
	return s
}

// A Policy says how [Default] keeps a conversation within the model's window.
type Policy string

// The policies.
const (
	MaskFirst Policy = "mask"      // old tool outputs go first; a summary follows if that is not enough
	Summarize Policy = "summarize" // a summary replaces the older messages
	KeepAll   Policy = "keep"      // nothing is compacted, and an overflow ends the turn
)

// A Context is a new beginning for the model.
type Context struct {
	System  string // added to the agent's system prompt
	Message string // all that the model has heard so far
	NoTools bool   // the model is offered none
}

// NewContext returns the entry on which [Default] drops its conversation and has
// the model answer a context's message. Emit it in place of a step that has an
// [Intent]. The log and the sandbox stay as they are.
func NewContext(c Context) session.Entry {
	return session.NewPrivate(session.NewContext, prompt.Context(c))
}

// A state is a session: its threads, and what they share. Here and in the types below
// it, fields are exported so that a snapshot holds them.
type state struct {
	// Raise this when Apply comes to give another state for the same log, so that
	// snapshots are refused. A change of the fields does that by itself.
	_ struct{} `version:"2"`

	setup  Setup  `snapshot:"-"`
	recipe Recipe `snapshot:"-"` // of an agent program

	Log          projection.State
	Team         team
	Runs         workflowRuns
	Evaluator    evaluator
	Sandboxes    *Sandboxes
	Surroundings surroundings.State
	Evidence     permission.Evidence
	URLs         urlsource.Seen
	Outside      *outsideLoop // nil unless an outside harness has the primary thread's turns

	Idling      bool          // a thread has gone idle since the session last did
	PrimaryStop *session.Stop // why the primary thread did, if it is one of them
}

// link gives each part its way back to the session.
func (s *state) link() {
	s.Sandboxes.catalog = catalogOf(s.setup)
	s.Team.s = s
	s.Runs.s = s
	s.Evaluator.s = s
	if s.Outside != nil {
		s.Outside.link(s)
	}
	for _, t := range s.threads() {
		t.s = s
		t.Conversation.s = s
	}
}

// threads returns the team's threads, the primary first, and any grader's.
func (s *state) threads() []*thread {
	if s.Evaluator.Grader == nil {
		return s.Team.Threads
	}
	return append(slices.Clip(s.Team.Threads), s.Evaluator.Grader)
}

// thread finds a thread by its id in an entry or in the API, or returns nil.
func (s *state) thread(id string) *thread {
	for _, t := range s.threads() {
		if t.ID == id || t.Ref.ThreadID == id {
			return t
		}
	}
	return nil
}

func (s *state) Apply(e session.Entry) {
	s.Log.Apply(e)
	e = session.Listed(e)
	s.Sandboxes.Apply(e)
	s.Surroundings.Apply(e)
	s.Evaluator.apply(e)
	if t := s.thread(e.Thread); t != nil && !t.isOutsideRequest(e) {
		t.apply(e)
	}
	s.Runs.apply(e)
	s.Team.apply(e)
	s.applySession(e)
	if s.Outside != nil {
		s.Outside.apply(e)
	}
	for _, t := range s.threads() {
		t.startSandboxCalls()
		t.startScripts()
		t.startScriptCalls()
	}
}

// applySession folds in the entries that concern every thread.
func (s *state) applySession(e session.Entry) {
	switch e.Type {
	case session.ThreadIdle:
		s.Idling = true
		if e.Thread == "" {
			s.PrimaryStop = new(wire.As[session.Stop](e.Body))
		}
	case session.StatusIdle:
		s.Idling = false
		s.PrimaryStop = nil
		for _, t := range s.Team.Threads {
			if !t.Phase.isIdle() { // the driver has given the turn up
				t.rest(stopReasonOf(e))
			}
		}
	case session.Resumed:
		for _, t := range s.threads() {
			t.inherit()
		}
	case session.Forked:
		s.Idling = false
		s.PrimaryStop = nil
		for _, t := range s.threads() {
			t.startOver()
		}
	}
	if changesHands(e) {
		for _, t := range s.Team.Threads {
			t.Conversation.CheckPrefix = true
		}
	}
}

// Next lets the workflow runs take a step, then each thread, and then the sandboxes. The first step that has
// entries is taken alone. If none has, all their actions run side by side.
func (s *state) Next() Step {
	if s.Log.Status == session.Terminated {
		return s.Sandboxes.Next()
	}
	all := s.Runs.step()
	if len(all.Emit) > 0 {
		return all
	}
	if s.Idling && len(all.Do) == 0 && !slices.ContainsFunc(s.Team.Threads, (*thread).isActive) {
		usage := session.UsageReport{Usage: s.Log.Usage(s.Log.Updated), Budget: s.Log.Budget}
		return emit(session.NewEvent(session.Usage, usage), session.NewEvent(session.StatusIdle, s.whyIdle()))
	}
	all.Do = append(all.Do, s.Runs.timers()...)
	for _, t := range s.Team.Threads {
		step := t.own(t.step())
		if len(step.Emit) > 0 {
			return step
		}
		all.Do = append(all.Do, step.Do...)
		all.Intent = cmp.Or(all.Intent, step.Intent)
	}
	if s.Log.Status == session.Running && s.Team.onlyRetries() && !s.Runs.anyRunning() {
		return emit(session.NewEvent(session.StatusRescheduled, nil))
	}
	step := s.Sandboxes.Next()
	if len(step.Emit) > 0 {
		return step
	}
	all.Do = append(all.Do, step.Do...)
	return all
}

// whyIdle gives the reason that asks the most of the client.
func (s *state) whyIdle() *session.Stop {
	switch {
	case s.Team.anyIn(awaitingClient):
		return requiresAction(s.Log.AskIDs())
	case s.Team.anyIn(overBudget), s.Runs.awaitBudget():
		return stop(session.BudgetReached)
	case s.PrimaryStop != nil && !pausesTurn(s.PrimaryStop.Reason.Type):
		return s.PrimaryStop
	}
	return stop(session.EndTurn)
}

func (s *state) Record(o Outcome) []session.Entry {
	if entries := s.Sandboxes.Record(o); len(entries) > 0 {
		return slices.Concat(entries, s.recordListings(o, entries), s.reportSetupFailure(entries[0], o.Err))
	}
	if entries := s.Evaluator.recordHeartbeat(o); len(entries) > 0 {
		return entries
	}
	if entries := s.Runs.record(o); len(entries) > 0 {
		return entries
	}
	if s.Outside != nil {
		if entries := s.Outside.record(o); len(entries) > 0 {
			return entries
		}
	}
	for _, t := range s.threads() {
		if entries := t.record(o); len(entries) > 0 {
			return inThread(t.ID, entries)
		}
	}
	return nil
}

// reportSetupFailure tells the client of an environment that cannot be installed, and
// ends the turn of a thread that has no other hand.
func (s *state) reportSetupFailure(failed session.Entry, err error) []session.Entry {
	if failed.Type != session.SandboxFailed || !errors.Is(err, sandbox.ErrSetup) {
		return nil
	}
	message := "The sandbox cannot start, because " + err.Error()
	report := giveUp(message)
	if failed.Thread == session.ProgramThread {
		return []session.Entry{report}
	}
	t := s.thread(failed.Thread)
	if t == nil {
		return nil
	}
	if len(t.Conversation.hands()) > 1 {
		report = sessionWarning(session.ErrorDetail{Type: "unknown_error", Message: message})
	}
	return inThread(t.ID, []session.Entry{report})
}

func (s *state) Snapshot() []byte {
	data, err := snapshot.Marshal(s)
	if err != nil {
		panic(fmt.Sprintf("encoding the harness's state: %v", err)) // its types all encode
	}
	return data
}

func (s *state) Restore(data []byte) error {
	setup := s.setup
	recipe := s.recipe
	kind := s.Outside.kind()
	if err := snapshot.Unmarshal(data, s); err != nil {
		return err
	}
	if s.Outside.kind() != kind {
		return snapshot.ErrStale // the harness's name has been given to another kind since
	}
	s.setup = setup
	s.recipe = recipe
	s.link()
	return nil
}
