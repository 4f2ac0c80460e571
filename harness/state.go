package harness

import (
	"cmp"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// Default is the harness that behaves as the public API describes: each thread
// calls its model and runs the calls in order until the model has no more.
func Default(setup Setup) State {
	s := &state{setup: setup, urls: map[string][]source{}}
	s.threads = []*thread{s.newThread("")}
	s.operator.thread = s.newThread(Operator)
	s.operator.thread.status = session.Running
	return s
}

// A state is a session: its threads, and what they share.
type state struct {
	// Raise this when Apply comes to give another state for the same log, so that
	// snapshots are refused. A change of the fields does that by itself.
	_ struct{} `version:"1"`

	setup Setup `freeze:"-"`

	log      projection.State
	threads  []*thread // the primary first
	operator operator
	boxes    []*box // one for each of log.Hands
	repos    repos
	guides   guides
	survey   survey
	mounts   mounts
	urls     map[string][]source
	roster   map[string]wire.Metadata // by agent

	surroundings *wire.Surroundings // as the system prompt has them
	placed       *wire.Surroundings // those of a fork or an import

	outcomes []*outcome // those that have not ended, in order
	pursuing bool       // the first has begun

	// What a judge is told.
	wishes []string // the user's messages
	deeds  []deed   // the latest calls of all threads

	turns  int        // so far
	begun  bool       // the last of them is not over
	idling bool       // a thread has gone idle since the session last did
	stop   *wire.Stop // the primary's, if it is one of them
}

func (s *state) primary() *thread { return s.threads[0] }

// workers returns the threads, the operator's and any grader's.
func (s *state) workers() []*thread {
	all := append(slices.Clip(s.threads), s.operator.thread)
	if grader := s.grader(); grader != nil {
		all = append(all, grader)
	}
	return all
}

// thread finds one by its id in an entry or in the API.
func (s *state) thread(id string) *thread {
	switch id {
	case Operator:
		return s.operator.thread
	case wire.Grader:
		return s.grader()
	}
	if i := slices.IndexFunc(s.threads, func(t *thread) bool { return t.id == id || t.ref.ThreadID == id }); i >= 0 {
		return s.threads[i]
	}
	return nil
}

func (s *state) Apply(e session.Entry) {
	s.log.Apply(e)
	e = wire.Listed(e)
	s.applyBox(e) // while a result's call is still open
	s.applyCheckpoint(e)
	if t := s.thread(e.Thread); t != nil {
		t.apply(e)
	}
	s.applyTeam(e)
	s.applyOperator(e)
	s.applySurroundings(e)
	s.applySurvey(e)
	s.applyOutcome(e)
	s.applyStatus(e)
	for _, t := range s.workers() {
		t.aim()
	}
}

func (s *state) applyStatus(e session.Entry) {
	switch e.Type {
	case session.Created:
		created := wire.As[wire.Created](e.Private)
		cloned := wire.OfType(created.Resources, wire.RepositoryResource)
		s.repos = repos{all: cloned, missing: cloned}
		s.roster = created.RosterMetadata
		s.mounts = mounts{first: wire.OfType(created.Resources, wire.FileResource), present: created.Resources, skills: created.Skills}
	case session.Remounted:
		s.mounts.present = wire.As[wire.Remounted](e.Private).Apply(s.mounts.present)
		s.mounts.changes++
	case session.Resumed:
		for _, t := range s.workers() {
			t.resume()
		}
	case session.StatusRunning:
		if !s.begun {
			s.turns++
			s.begun = true
			s.repos.tried = false
			for _, b := range s.boxes {
				b.saves.beginTurn(e)
			}
		}
	case session.ThreadIdle:
		s.idling = true
		if e.Thread == "" {
			s.stop = new(wire.As[wire.Stop](e.Body))
		}
	case session.StatusIdle:
		reason := wire.As[wire.Stop](e.Body).Reason.Type
		s.begun = s.begun && pauses(reason)
		s.idling = false
		s.stop = nil
		for _, t := range s.threads {
			if t.status != session.Idle { // the driver has given the turn up
				t.rest(reason)
			}
		}
	case session.Forked:
		s.startOver()
	}
}

// pauses reports whether a turn goes on after going idle for a reason.
func pauses(reason string) bool { return reason == wire.RequiresAction || reason == wire.BudgetReached }

// startOver keeps the conversations and drops all else that was the parent's.
func (s *state) startOver() {
	s.threads = slices.DeleteFunc(s.threads, (*thread).advises)
	s.outcomes = nil
	s.pursuing = false
	for _, t := range s.workers() {
		t.startOver()
	}
	s.operator.waiting = nil
	s.operator.halted = false
	s.begun = false
	s.idling = false
	s.stop = nil
	s.repos = repos{all: s.repos.all, missing: s.repos.all}
}

func (s *state) Next() Step {
	if s.log.Status == session.Terminated {
		return Step{Do: s.dueSaves()}
	}
	if s.idling && !slices.ContainsFunc(s.threads, (*thread).astir) {
		usage := wire.UsageEvent{Usage: s.log.Usage(s.log.Updated), Budget: s.log.Budget}
		return emit(wire.Event(session.Usage, usage), wire.Event(session.StatusIdle, s.whyIdle()))
	}
	var all Step
	for _, t := range s.workers() {
		if t.id == wire.Grader {
			continue
		}
		step := t.next()
		if t.id != "" {
			step.Intent = ""
		}
		if len(step.Emit) > 0 {
			return Step{Emit: t.own(step.Emit), Intent: step.Intent}
		}
		for _, a := range step.Do {
			a.Thread = cmp.Or(a.Thread, t.id)
			all.Do = append(all.Do, a)
		}
		all.Intent += step.Intent
	}
	if s.log.Status == session.Running && !s.anyIs(session.Running) && s.anyIs(session.Rescheduling) {
		return emit(wire.Event(session.StatusRescheduled, nil))
	}
	all.Do = append(all.Do, s.dueSaves()...)
	return all
}

func (s *state) anyIs(status session.Status) bool {
	return slices.ContainsFunc(s.threads, func(t *thread) bool { return t.status == status })
}

// whyIdle gives the reason that asks the most of the client.
func (s *state) whyIdle() *wire.Stop {
	switch {
	case slices.ContainsFunc(s.threads, func(t *thread) bool { return t.turn.blocked }):
		return requiresAction(s.log.AskIDs())
	case slices.ContainsFunc(s.threads, func(t *thread) bool { return t.turn.capped }):
		return stop(wire.BudgetReached)
	case s.stop != nil && !pauses(s.stop.Reason.Type):
		return s.stop
	}
	return stop(wire.EndTurn)
}

func (s *state) Record(o Outcome) []session.Entry {
	if ref, ok := strings.CutPrefix(o.ID, discoverPrefix); ok {
		id, server, _ := strings.Cut(ref, " ")
		if t := s.thread(id); t != nil {
			return t.own(t.recordListing(server, o))
		}
	}
	for _, b := range s.boxes {
		if b.saves.due() && o.ID == b.saveID() {
			return s.recordSave(b, o)
		}
	}
	if goal := s.outcome(); s.grader() != nil && o.ID == goal.grading.beatID {
		return []session.Entry{wire.Event(session.EvaluationOngoing, goal.round())}
	}
	for _, t := range s.workers() {
		if entries := t.record(o); entries != nil {
			return t.own(entries)
		}
	}
	return nil
}

func emit(entries ...session.Entry) Step { return Step{Emit: entries} }

func do(action Action) Step { return Step{Do: []Action{action}} }
