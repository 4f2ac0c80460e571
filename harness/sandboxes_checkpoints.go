package harness

import (
	"errors"
	"fmt"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

const (
	// saveEvery is how much of a long turn may pass between checkpoints that are deferred.
	saveEvery = 5 * time.Minute

	maxSaveAttempts = 3
	savePause       = time.Second // between attempts
)

// saves follows what a sandbox's last checkpoint lacks.
//
// A call's result says what the call means for the next checkpoint, as a
// [wire.WorkdirEffect]. Usually a checkpoint is due at once or not at all.
type saves struct {
	Unsaved int       // calls that may have changed the workdir since the last checkpoint
	Dirty   bool      // such a call has ended since a checkpoint was last due
	Since   time.Time // of the last attempt, or of the turn's start

	// After a checkpoint is given up, and until one succeeds or a turn begins:
	Failing  bool // saves are deferred, or every call would wait for their attempts
	Reported bool // the client has heard that the workdir is too large

	Pending pendingSave
}

// A pendingSave is a checkpoint that is due.
type pendingSave struct {
	ID       string // of the entry that made it due; empty if none is due
	Turn     int
	Covered  int  // how many of the unsaved calls had ended by then
	Again    bool // another checkpoint fell due meanwhile
	Attempts int
	RetryAt  time.Time
}

// saveSuccess is the data of a [session.CheckpointSaved] entry.
type saveSuccess struct {
	Checkpoint
	Sandbox string `json:"sandbox,omitempty"`
	Lacks   int    `json:"lacks,omitempty"` // other threads' calls that ended while it was taken
}

// saveFailure is the data of a [session.CheckpointFailed] entry.
type saveFailure struct {
	Sandbox  string `json:"sandbox,omitempty"`
	Turn     int    `json:"turn"`
	Cause    string `json:"cause"`
	Final    bool   `json:"final,omitempty"` // another attempt would fail too
	TooLarge bool   `json:"too_large,omitempty"`
}

func (s *saves) due() bool { return s.Pending.ID != "" }

// effectOf says what a call that has just given its result means for the next checkpoint.
func (b *box) effectOf(o Outcome) wire.WorkdirEffect {
	switch {
	case b == nil || b.Instance.Files == "":
		return wire.SaveDeferred
	case o.Unchanged && (b.Saves.Unsaved == 0 || b.Saves.due()): // or else the log has yet to say that all is saved
		return wire.WorkdirUnchanged
	case b.Saves.Failing:
		return wire.SaveDeferred
	}
	return wire.SaveDue
}

// used notes that a call has, or may have, run on the sandbox.
func (s *saves) used(e session.Entry, effect wire.WorkdirEffect, turn int) {
	if effect == wire.WorkdirUnchanged {
		return
	}
	s.Unsaved++
	s.Dirty = true
	overdue := !s.due() && e.Time.Sub(s.Since) >= saveEvery
	if effect == wire.SaveDue || overdue {
		s.demand(e, turn)
	}
}

func (s *saves) demand(e session.Entry, turn int) {
	switch {
	case !s.Dirty:
	case s.due():
		s.Pending.Again = true
	default:
		s.Dirty = false
		s.Pending = pendingSave{ID: e.ID, Turn: turn, Covered: s.Unsaved}
	}
}

// end notes that the checkpoint that was due is taken, or given up.
func (s *saves) end(e session.Entry, turn int) {
	again := s.Pending.Again
	s.Pending = pendingSave{}
	s.Since = e.Time
	if again {
		s.demand(e, turn)
	}
}

func (s *saves) beginTurn(e session.Entry) {
	s.Since = e.Time
	s.Failing = false
	s.Reported = false
}

func (l *ledger) applyCheckpoints(e session.Entry) {
	switch {
	case e.Type == session.StatusIdle, e.Type == session.OperatorResult && l.Status == session.Idle:
		for _, b := range l.Boxes {
			b.Saves.demand(e, l.Turns)
		}
	case e.Type == session.CheckpointSaved && l.boxOf(e) != nil:
		l.boxOf(e).applySaved(e, l.Turns)
	case e.Type == session.CheckpointFailed && l.boxOf(e) != nil:
		l.boxOf(e).applySaveFailure(e, l.Turns)
	}
}

// isBackground reports whether the pool took a checkpoint by itself, so that it is not the one that may be due.
func isBackground(e session.Entry) bool { return wire.As[wire.CheckpointEntry](e.Private).Background }

func (b *box) applySaved(e session.Entry, turn int) {
	b.Oversize = ""
	b.Saves.Failing = false
	b.Saves.Reported = false
	if !isBackground(e) {
		b.Saves.Unsaved -= b.Saves.Pending.Covered
		b.Saves.end(e, turn)
	}
}

func (b *box) applySaveFailure(e session.Entry, turn int) {
	if isBackground(e) {
		return
	}
	s := &b.Saves
	failure := wire.As[saveFailure](e.Private)
	s.Pending.ID = e.ID
	s.Pending.Attempts++
	s.Pending.RetryAt = e.Time.Add(savePause)
	if failure.Final || s.Pending.Attempts >= maxSaveAttempts {
		s.Failing = !failure.TooLarge // too large is found out quickly, and the next call may mend it
		s.Reported = failure.TooLarge
		s.end(e, turn)
	}
	if failure.TooLarge {
		b.Oversize = failure.Cause
	}
}

// dueSaves returns the checkpoints to take. They run beside the models and past
// the idle event. Only calls that have no target yet wait for them.
func (l *ledger) dueSaves() (actions []Action) {
	for _, b := range l.Boxes {
		if b.Saves.due() {
			save := &Save{Sandbox: b.Hand.Sandbox, Turn: b.Saves.Pending.Turn, Keep: true, NotBefore: b.Saves.Pending.RetryAt}
			actions = append(actions, Action{ID: b.saveID(), Save: save})
		}
	}
	return actions
}

func (b *box) saveID() string { return "save " + b.Saves.Pending.ID + " " + b.Hand.Sandbox }

func (l *ledger) recordSave(b *box, o Outcome) (entries []session.Entry) {
	// A sandbox can be stopped between its save and this entry. No call must target it then.
	if o.Instance.ID != "" && o.Instance.ID != b.Stopped && o.Instance != b.Instance {
		entries = append(entries, session.NewPrivate(session.SandboxStarted, sandboxStart{Instance: o.Instance, Sandbox: b.Hand.Sandbox}))
	}
	if o.Err == nil {
		saved := saveSuccess{Checkpoint: o.Checkpoint, Sandbox: b.Hand.Sandbox}
		if b.Saves.Dirty {
			saved.Lacks = b.Saves.Unsaved - b.Saves.Pending.Covered
		}
		return append(entries, session.NewPrivate(session.CheckpointSaved, saved))
	}
	failure := saveFailure{Sandbox: b.Hand.Sandbox, Turn: b.Saves.Pending.Turn, Cause: o.Err.Error(), TooLarge: errors.Is(o.Err, sandbox.ErrTooLarge)}
	unsupported := errors.Is(o.Err, errors.ErrUnsupported)
	failure.Final = failure.TooLarge || unsupported
	entries = append(entries, session.NewPrivate(session.CheckpointFailed, failure))

	lastTry := failure.Final || b.Saves.Pending.Attempts+1 >= maxSaveAttempts
	known := failure.TooLarge && b.Saves.Reported
	if lastTry && !unsupported && !known && l.Status != session.Terminated {
		message := fmt.Sprintf("%s was not checkpointed: %s. Its files are still in the sandbox, and a later call tries again.", b.Hand.Describe("The workspace"), failure.Cause)
		entries = append(entries, session.Warning(session.ErrorDetail{Type: "unknown_error", Message: message}))
	}
	return entries
}
