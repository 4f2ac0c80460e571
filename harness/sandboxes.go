package harness

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/snapshot"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// Sandboxes keeps the books on a session's sandboxes, for any harness. It provisions
// them, clones repositories, runs each call at most once across crashes, takes
// checkpoints, tells the model when a sandbox was replaced, and runs operators' calls.
//
// A harness passes every entry to Apply, and hands over a call with Start. When it has
// nothing to append itself, it asks Next, and it offers every outcome to Record.
// The call ends with an [session.AgentToolResult] event.
type Sandboxes struct {
	catalog tools.Catalog `snapshot:"-"`
	ledger  ledger
}

// A ledger is what the log says of a session's sandboxes.
type ledger struct {
	Hands projection.State // folded only as far as the hands go
	Boxes []*box           // one for each hand, the main one first
	Lanes []*lane          // one for each thread, and the operator's

	Waiting []*sandboxCall // operators' calls that have not begun
	Project project

	Status session.Status
	Turns  int  // so far, which checkpoints are numbered by
	InTurn bool // the last turn is not over
}

// A SandboxCall is a model's call of a tool that runs in a sandbox.
type SandboxCall struct {
	ID      string // of its tool-use event
	Sandbox string // as in [Execute]
	Name    string
	Input   json.RawMessage

	// Server is as in [Execute]. A call that has one ends with an [session.AgentMCPToolResult]
	// event instead, which goes through [Spill] if Spill is set.
	Server MCPServer
	Spill  bool

	Reply    string // as in [Execute]; it may be empty
	Surfaced bool   // as its tool-use event is

	Background bool // its thread goes on meanwhile

	// Parallel is for a call of a [sandbox.Tool.Parallel] tool, which may be started while other
	// such calls run. If After names an open call of the same thread, on a sandbox or not,
	// this call's result waits for that one's.
	Parallel bool
	After    string
}

// NewSandboxes returns the state of an empty log.
func NewSandboxes(setup Setup) *Sandboxes {
	s := &Sandboxes{catalog: catalogOf(setup)}
	s.ledger.lane("")
	s.ledger.lane(Operator)
	return s
}

func catalogOf(setup Setup) tools.Catalog {
	return tools.Catalog{Default: setup.Tools, Providers: setup.Providers}
}

// Apply folds in the next entry, of any thread.
func (s *Sandboxes) Apply(e session.Entry) {
	l := &s.ledger
	l.applyHands(e)
	l.applyInstances(e)
	l.applyCheckpoints(e)
	l.applyLanes(e)
	l.applySetup(e)
	s.applyOperator(e)
	l.applyStatus(e)
	l.assignInstances()
}

// Start hands over a thread's call. Like any change of state it belongs in the
// harness's Apply, and it does nothing for a call that has been started already.
//
// A thread has one shell, so start its next call after the result of the last, unless both
// are Parallel. Start none while an interrupt is queued: close those with results of the
// harness's own.
func (s *Sandboxes) Start(thread string, call SandboxCall) {
	ln := s.ledger.lane(thread)
	if ln.call(call.ID) != nil {
		return
	}
	ln.Held = false
	ln.HadBackground = ln.HadBackground || call.Background
	c := &sandboxCall{SandboxCall: call}
	if call.Parallel {
		c.Slot = ln.freeSlot()
	}
	ln.Calls = append(ln.Calls, c)
	s.ledger.assignInstances()
}

// Interrupt stops the calls that a thread has started. It belongs in the harness's
// Apply, and is needed only to pass an interrupt on to other threads than its own.
func (s *Sandboxes) Interrupt(thread string) {
	if ln := s.ledger.findLane(thread); ln != nil {
		ln.interrupt()
	}
}

// Next says what to append, or else which actions should be under way in the
// sandboxes. The harness adds those to its own.
func (s *Sandboxes) Next() Step {
	l := &s.ledger
	if l.Status == session.Terminated {
		return do(l.dueSaves()...)
	}
	if entry, due := l.nextOperatorCall(); due {
		return emit(entry)
	}
	var actions []Action
	for _, ln := range l.Lanes {
		for _, c := range ln.Calls {
			step := l.stepCall(ln, c)
			if len(step.Emit) > 0 {
				return emit(inThread(ln.Thread, step.Emit)...)
			}
			actions = append(actions, step.Do...)
		}
	}
	return do(append(actions, l.dueSaves()...)...)
}

// Record returns the entries for the outcome of an action that Next has asked for. For
// any other outcome it returns none.
func (s *Sandboxes) Record(o Outcome) []session.Entry {
	l := &s.ledger
	for _, b := range l.Boxes {
		if b.Saves.due() && o.ID == b.saveID() {
			return l.recordSave(b, o)
		}
	}
	callID, provisioned := strings.CutPrefix(o.ID, provisionPrefix)
	for _, ln := range l.Lanes {
		switch c := ln.call(callID); {
		case c == nil:
		case provisioned:
			return inThread(ln.Thread, l.recordProvision(c, o))
		default:
			return inThread(ln.Thread, s.recordExecute(ln, c, o))
		}
	}
	return nil
}

// Failures returns how often in a row a sandbox has failed the thread in this turn,
// and the last cause. A harness should end a turn that keeps failing.
func (s *Sandboxes) Failures(thread string) (count int, cause string) {
	if ln := s.ledger.findLane(thread); ln != nil {
		return ln.Failures, ln.LastFailure
	}
	return 0, ""
}

// MarshalBinary encodes the state for a harness's snapshot.
func (s *Sandboxes) MarshalBinary() ([]byte, error) { return snapshot.Marshal(&s.ledger) }

// UnmarshalBinary restores the state. It fails if another version encoded it.
func (s *Sandboxes) UnmarshalBinary(data []byte) error { return snapshot.Unmarshal(data, &s.ledger) }

// busy reports whether a thread must wait for a setup call, a listing, or for a call that is being stopped.
// An early call does not count, since it waits for the thread to close the calls ahead of it.
func (s *Sandboxes) busy(thread string) bool {
	ln := s.ledger.findLane(thread)
	return ln != nil && slices.ContainsFunc(ln.Calls, func(c *sandboxCall) bool { return c.isHidden() || c.MaybeSent && !c.isEarly() && !c.Background })
}

func (l *ledger) applyStatus(e session.Entry) {
	switch e.Type {
	case session.Created:
		l.Status = session.Idle
	case session.Forked:
		l.Status = session.Idle
		l.InTurn = false
	case session.StatusRunning:
		l.Status = session.Running
		if !l.InTurn {
			l.beginTurn(e)
		}
	case session.StatusRescheduled:
		l.Status = session.Rescheduling
	case session.StatusIdle:
		l.Status = session.Idle
		l.InTurn = l.InTurn && pausesTurn(stopReasonOf(e))
	case session.StatusTerminated:
		l.Status = session.Terminated
	}
}

func (l *ledger) beginTurn(e session.Entry) {
	l.Turns++
	l.InTurn = true
	l.Project.CloneTried = false
	for _, b := range l.Boxes {
		b.Saves.beginTurn(e)
	}
}

// inThread gives entries to a thread.
func inThread(thread string, entries []session.Entry) []session.Entry {
	for i := range entries {
		e := &entries[i]
		if e.Thread != "" || e.Type == session.StatusRunning {
			continue
		}
		e.Thread = thread
		// The session's own stream shows these events of a child too.
		changesStatus := e.Type == session.ThreadRunning || e.Type == session.ThreadIdle || e.Type == session.ThreadRescheduled
		if changesStatus || e.Surfaced {
			e.Surfaced = thread != "" && thread != session.GraderThread
		}
	}
	return entries
}
