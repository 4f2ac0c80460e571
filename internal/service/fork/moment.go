package fork

import (
	"errors"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// saveAttempts is how often the default harness tries one checkpoint.
const saveAttempts = 3

var errPast = errors.New("the rest of the log is not needed")

// sandboxed holds the types of the entries that name their sandbox, unless it is the main one.
var sandboxed = map[string]bool{
	session.AgentToolResult: true, session.OperatorResult: true, session.SandboxFailed: true,
	session.CheckpointSaved: true, session.CheckpointFailed: true,
}

// A moment folds a log to find the checkpoint that has the workdir as it was at a cut.
// That is the last one before the cut, unless a call has changed files since. Then it is
// the first that has that call, whose entry can come long after the cut.
//
// Below, a change is a call that may have changed the workdir.
type moment struct {
	cut, seq int64

	turn  int // the cut's, counted from 1
	open  bool
	later bool // a later turn has begun

	// byTurn is for a harness that logs no checkpoints, and so numbers them by turns.
	byTurn bool

	chosen *wire.CheckpointEntry // nil if there is none
	late   *session.Entry        // tells of that checkpoint, if it came after the cut

	unsaved  bool // the chosen one lacks a change from before the cut
	stale    bool // or what background jobs had written
	ahead    bool // it has changes from after the cut
	borrowed bool // the workdir is another session's or a worker's, and stays there

	changesAfter int  // since the cut
	dirty        bool // there has been a change since a checkpoint was last due
	due          bool
	failures     int
	abandoned    bool // no checkpoint will come for the cut
}

// found reports whether the rest of the log can make no difference.
func (m *moment) found() bool {
	switch {
	case m.seq < m.cut:
		return false
	case m.abandoned, m.later && !m.due:
		return true
	}
	return !m.unsaved && !m.byTurn
}

func (m *moment) behind() bool { return m.unsaved || m.stale || m.borrowed }

// number returns that of the newest checkpoint that the fork gets, or -1 for none.
func (m *moment) number() int {
	number := -1
	if m.byTurn {
		number = m.turn
	}
	if m.chosen != nil {
		number = max(number, m.chosen.Number)
	}
	return number
}

func (m *moment) apply(e session.Entry) error {
	m.seq = e.Seq
	// A fork takes only the main hand.
	if !sandboxed[e.Type] || !gjson.GetBytes(e.Private, "sandbox").Exists() {
		m.follow(e)
	}
	if m.found() {
		return errPast
	}
	return nil
}

func (m *moment) pastCut() bool { return m.seq > m.cut }

func (m *moment) follow(e session.Entry) {
	switch e.Type {
	case session.HandAttached:
		if hand := wire.As[wire.Hand](e.Private); hand.Name == wire.MainHand && !m.pastCut() {
			m.borrowed = hand.FromSessionID != "" || hand.Worker
		}
	case session.StatusRunning:
		if !m.open && m.pastCut() {
			m.later = true
		} else if !m.open {
			m.turn++
		}
		m.open = true
	case session.StatusIdle:
		m.open = pauses(e)
		m.demand()
	case session.Forked:
		m.forked()
	case session.AgentToolResult, session.SandboxFailed, session.OperatorResult:
		if gjson.GetBytes(e.Private, "instance").Exists() || gjson.GetBytes(e.Private, "sent").Bool() {
			m.called(e)
		}
	case session.CheckpointSaved:
		m.saved(e)
	case session.CheckpointFailed:
		m.failed(wire.As[wire.CheckpointEntry](e.Private))
	}
}

func (m *moment) demand() {
	m.due = m.due || m.dirty
	m.dirty = false
}

// forked notes that all so far was a parent's, whose chosen checkpoint became the workdir.
func (m *moment) forked() {
	if m.pastCut() {
		m.abandoned = true
		return
	}
	*m = moment{cut: m.cut, seq: m.seq, turn: m.turn, byTurn: m.byTurn, chosen: m.chosen}
}

func (m *moment) called(result session.Entry) {
	effect := wire.WorkdirEffect(gjson.GetBytes(result.Private, "workspace").Str)
	if effect == wire.WorkdirUnchanged {
		return
	}
	if m.pastCut() {
		m.changesAfter++
	} else {
		m.unsaved = true
	}
	m.dirty = true
	if effect == wire.SaveDue || result.Type == session.OperatorResult && !m.open {
		m.demand()
	}
}

func (m *moment) saved(e session.Entry) {
	saved := wire.As[wire.CheckpointEntry](e.Private)
	if saved.Background {
		if !m.pastCut() {
			m.choose(saved)
			m.unsaved = m.unsaved && (m.due || m.dirty) // or else it makes up for one that failed
		}
		return
	}
	m.byTurn = false
	m.failures = 0
	m.due = saved.Lacks > 0
	m.dirty = false
	switch {
	case !m.pastCut():
		m.choose(saved)
		m.unsaved = saved.Lacks > 0
	case m.unsaved && saved.Lacks <= m.changesAfter:
		m.choose(saved)
		m.unsaved = false
		m.ahead = saved.Lacks < m.changesAfter
		if saved.Lacks > 0 {
			saved.Lacks = 0 // the fork's log does not have those calls
			e.Private = wire.JSON(saved)
		}
		m.late = &e
	}
}

// choose keeps the newer of two, since a harness's entry can be overtaken by the server's.
func (m *moment) choose(saved wire.CheckpointEntry) {
	m.stale = false
	if m.chosen == nil || saved.Number >= m.chosen.Number {
		m.chosen = &saved
	}
}

func (m *moment) failed(failure wire.CheckpointEntry) {
	if failure.Background {
		m.stale = m.stale || !m.pastCut()
		return
	}
	m.byTurn = false
	m.failures++
	if m.failures >= saveAttempts || failure.Final {
		m.failures = 0
		m.due = false
		m.dirty = false
		m.abandoned = m.pastCut()
	}
}

// pauses reports whether the turn goes on after an idle event.
func pauses(idle session.Entry) bool {
	reason := wire.As[session.Stop](idle.Body).Reason.Type
	return reason == session.RequiresAction || reason == session.BudgetReached
}
