package harness

import (
	"slices"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// applyOperator follows the calls that people make on a session's hands. They run one
// at a time, in a lane of their own, with the same care as a model's calls.
func (s *Sandboxes) applyOperator(e session.Entry) {
	l := &s.ledger
	switch e.Type {
	case session.OperatorCall:
		l.Waiting = append(l.Waiting, s.operatorCall(e))
	case session.OperatorStarted:
		if len(l.Waiting) > 0 {
			ln := l.lane(Operator)
			ln.Calls = append(ln.Calls, l.Waiting[0])
			l.Waiting = slices.Delete(l.Waiting, 0, 1)
		}
	case session.OperatorResult:
		l.lane(Operator).close(wire.As[wire.OperatorResult](e.Private).ID)
	case session.Queued:
		if interrupt, ok := queuedInterrupt(e); ok && e.Thread == "" && interrupt.ThreadID == "" {
			l.interruptOperator()
		}
	case session.Forked:
		l.Waiting = nil
	}
}

func (s *Sandboxes) operatorCall(e session.Entry) *sandboxCall {
	asked := wire.As[wire.OperatorCall](e.Private)
	c := &sandboxCall{SandboxCall: SandboxCall{ID: e.ID, Name: asked.Name, Input: asked.Input}, Operator: true}
	isAsked := func(tool sandbox.Tool) bool { return tool.Name == asked.Name }
	hand := s.ledger.Hands.Hand(asked.Hand)
	if hand != nil && !hand.Worker && slices.ContainsFunc(s.catalog.Of(*hand), isAsked) {
		c.Sandbox = hand.Sandbox
	} else {
		c.Refusal = "the session has no hand " + wire.Quote(asked.Hand) + " on which the server can run " + wire.Quote(asked.Name) + "."
	}
	return c
}

func (l *ledger) interruptOperator() {
	l.lane(Operator).interrupt()
	for _, c := range l.Waiting {
		c.Refusal = userInterrupted
	}
}

// nextOperatorCall returns the entry that begins a waiting call, if none is under way.
func (l *ledger) nextOperatorCall() (_ session.Entry, due bool) {
	if len(l.Waiting) == 0 || len(l.findLane(Operator).Calls) > 0 {
		return session.Entry{}, false
	}
	started := session.NewPrivate(session.OperatorStarted, wire.OperatorResult{ID: l.Waiting[0].ID})
	started.Thread = Operator
	return started, true
}
