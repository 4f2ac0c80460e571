package fork

import (
	"errors"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// saveAttempts is how often the default harness tries one checkpoint.
const saveAttempts = 3

var errStopReplay = errors.New("the rest of the log is not needed")

// namesSandbox holds the types of the entries that name their sandbox, unless it is the main one.
var namesSandbox = map[string]bool{
	session.AgentToolResult: true, session.AgentMCPToolResult: true, session.OperatorResult: true, session.SandboxFailed: true,
	session.CheckpointSaved: true, session.CheckpointFailed: true,
}

// A checkpointFinder folds a log to find the checkpoint that has the workdir as it was at a
// cut. That is the last checkpoint before the cut, unless a call has changed files since.
// Then it is the first checkpoint that includes that call, whose entry can come long after
// the cut.
//
// Below, a change is a call that may have changed the workdir.
type checkpointFinder struct {
	cut, seq int64

	turn  int // the turn of the cut, counted from 1
	open  bool
	later bool // a later turn has begun

	// byTurn is for a harness that logs no checkpoints, and so numbers them by turns.
	byTurn bool

	chosen *wire.CheckpointEntry // nil if there is none
	late   *session.Entry        // the chosen checkpoint's entry, if it came after the cut

	unsaved  bool // the chosen checkpoint lacks a change from before the cut
	stale    bool // the chosen checkpoint lacks what background jobs had written
	ahead    bool // the chosen checkpoint has changes from after the cut
	borrowed bool // the workdir is another session's or a worker's, and stays there

	changesAfter int  // since the cut
	dirty        bool // there has been a change since a checkpoint was last due
	due          bool
	failures     int
	abandoned    bool // no checkpoint will come for the cut
}

// found reports whether the rest of the log can make no difference.
func (f *checkpointFinder) found() bool {
	switch {
	case f.seq < f.cut:
		return false
	case f.abandoned, f.later && !f.due:
		return true
	}
	return !f.unsaved && !f.byTurn
}

func (f *checkpointFinder) behind() bool { return f.unsaved || f.stale || f.borrowed }

// number returns the number of the newest checkpoint that the fork gets, or -1 for none.
func (f *checkpointFinder) number() int {
	number := -1
	if f.byTurn {
		number = f.turn
	}
	if f.chosen != nil {
		number = max(number, f.chosen.Number)
	}
	return number
}

func (f *checkpointFinder) apply(e session.Entry) error {
	f.seq = e.Seq
	// A fork takes only the main hand.
	if !namesSandbox[e.Type] || !gjson.GetBytes(e.Private, "sandbox").Exists() {
		f.follow(e)
	}
	if f.found() {
		return errStopReplay
	}
	return nil
}

func (f *checkpointFinder) pastCut() bool { return f.seq > f.cut }

func (f *checkpointFinder) follow(e session.Entry) {
	switch e.Type {
	case session.HandAttached:
		if hand := wire.As[wire.Hand](e.Private); hand.Name == wire.MainHand && !f.pastCut() {
			f.borrowed = hand.FromSessionID != "" || hand.Worker
		}
	case session.StatusRunning:
		if !f.open && f.pastCut() {
			f.later = true
		} else if !f.open {
			f.turn++
		}
		f.open = true
	case session.StatusIdle:
		f.open = pauses(e)
		f.markDue()
	case session.Forked:
		f.forked()
	case session.AgentToolResult, session.AgentMCPToolResult, session.SandboxFailed, session.OperatorResult, session.ProgramResult:
		if gjson.GetBytes(e.Private, "instance").Exists() || gjson.GetBytes(e.Private, "sent").Bool() {
			f.called(e)
		}
	case session.CheckpointSaved:
		f.saved(e)
	case session.CheckpointFailed:
		f.failed(wire.As[wire.CheckpointEntry](e.Private))
	}
}

func (f *checkpointFinder) markDue() {
	f.due = f.due || f.dirty
	f.dirty = false
}

// forked notes that the entries so far came from a parent, whose chosen checkpoint became
// the workdir.
func (f *checkpointFinder) forked() {
	if f.pastCut() {
		f.abandoned = true
		return
	}
	*f = checkpointFinder{cut: f.cut, seq: f.seq, turn: f.turn, byTurn: f.byTurn, chosen: f.chosen}
}

func (f *checkpointFinder) called(result session.Entry) {
	effect := wire.WorkdirEffect(gjson.GetBytes(result.Private, "workspace").Str)
	if effect == wire.WorkdirUnchanged {
		return
	}
	if f.pastCut() {
		f.changesAfter++
	} else {
		f.unsaved = true
	}
	f.dirty = true
	if effect == wire.SaveDue || result.Type == session.OperatorResult && !f.open {
		f.markDue()
	}
}

func (f *checkpointFinder) saved(e session.Entry) {
	saved := wire.As[wire.CheckpointEntry](e.Private)
	if saved.Background {
		if !f.pastCut() {
			f.choose(saved)
			f.unsaved = f.unsaved && (f.due || f.dirty) // otherwise this checkpoint makes up for a failed one
		}
		return
	}
	f.byTurn = false
	f.failures = 0
	f.due = saved.Lacks > 0
	f.dirty = false
	switch {
	case !f.pastCut():
		f.choose(saved)
		f.unsaved = saved.Lacks > 0
	case f.unsaved && saved.Lacks <= f.changesAfter:
		f.choose(saved)
		f.unsaved = false
		f.ahead = saved.Lacks < f.changesAfter
		if saved.Lacks > 0 {
			saved.Lacks = 0 // the fork's log does not have those calls
			e.Private = wire.JSON(saved)
		}
		f.late = &e
	}
}

// choose keeps the newer of saved and the chosen checkpoint, because the server's entry can
// be logged ahead of an older one from the harness.
func (f *checkpointFinder) choose(saved wire.CheckpointEntry) {
	f.stale = false
	if f.chosen == nil || saved.Number >= f.chosen.Number {
		f.chosen = &saved
	}
}

func (f *checkpointFinder) failed(failure wire.CheckpointEntry) {
	if failure.Background {
		f.stale = f.stale || !f.pastCut()
		return
	}
	f.byTurn = false
	f.failures++
	if f.failures >= saveAttempts || failure.Final {
		f.failures = 0
		f.due = false
		f.dirty = false
		f.abandoned = f.pastCut()
	}
}

// pauses reports whether the turn goes on after an idle event.
func pauses(idle session.Entry) bool {
	reason := wire.As[session.Stop](idle.Body).Reason.Type
	return reason == session.RequiresAction || reason == session.BudgetReached
}
