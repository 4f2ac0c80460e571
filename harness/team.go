package harness

import (
	"slices"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// applyTeam folds in what one thread does to another.
func (s *state) applyTeam(e session.Entry) {
	switch e.Type {
	case session.ThreadCreated:
		s.addThread(e)
	case session.ThreadTerminated:
		if t := s.thread(e.Thread); t != nil && t != s.primary() {
			// The session may have been waiting on this one.
			s.idling = s.idling || t.inTurn() || t.turn.capped
			s.threads = slices.DeleteFunc(s.threads, func(other *thread) bool { return other == t })
		}
	case session.AgentSent:
		sent := wire.As[wire.Sent](e.Body)
		if from, to := s.thread(e.Thread), s.thread(sent.To); from != nil && to != nil {
			to.enqueue(wire.Event(session.AgentReceived, wire.Received{From: from.ref.ThreadID, AgentName: from.childName(), Content: sent.Content}))
		}
	case session.AgentToolResult:
		if e.Thread == "" && wire.As[waitResult](e.Private).Waits {
			s.primary().turn.owed = false // until a message wakes it
		}
	case session.Queued:
		if event, ok := wire.Unqueue(e); ok && event.Type == session.UserInterrupt && e.Thread == "" {
			s.spreadInterrupt(wire.As[wire.Interrupt](event.Body).ThreadID == "")
		}
	}
}

func (s *state) addThread(e session.Entry) {
	ref, spawned := wire.As[wire.Thread](e.Body), wire.As[wire.Spawned](e.Private)
	if s.thread(ref.ThreadID) != nil || s.log.Thread(ref.ThreadID) == nil {
		return
	}
	t, primary := s.newThread(ref.ThreadID), s.primary()
	t.ref = ref
	t.agent = spawned.Agent
	t.hands = spawned.Hands
	if t.agent.ID == primary.agent.ID || t.agent.Type == wire.InlineAgent {
		t.options = primary.options
	} else {
		t.options, _ = s.roster[t.agent.ID].Options() // the API has checked them
	}
	if c := primary.nextCall(); c != nil {
		c.begun = true
	}
	s.threads = append(s.threads, t)
}

// spreadInterrupt passes an interrupt of the primary thread on to its advisor
// or, if it is for all, to everything that is under way.
func (s *state) spreadInterrupt(all bool) {
	for _, t := range s.threads[1:] {
		if t.inTurn() && (all || t.advises()) {
			t.enqueue(wire.Event(session.UserInterrupt, wire.Interrupt{ThreadID: t.id}))
		}
	}
	if grader := s.grader(); grader != nil {
		grader.enqueue(wire.Event(session.UserInterrupt, nil)) // which it never takes up
	}
	if all {
		s.operator.interrupt()
	}
}

func (t *thread) advises() bool { return t.id != "" && t.agent.Type == wire.AdvisorAgent }

// childName is empty for the primary thread, as in the events of a message.
func (t *thread) childName() string {
	if t.id == "" {
		return ""
	}
	return t.ref.AgentName
}

func mail(to wire.Thread, content []model.Block) session.Entry {
	return wire.Event(session.AgentSent, wire.Sent{To: to.ThreadID, AgentName: to.AgentName, Content: content})
}
