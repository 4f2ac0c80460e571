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
	savePause       = time.Second // between them
)

// saves follows what a sandbox's last checkpoint lacks.
//
// A call's result says what the call means for the next checkpoint, as a
// [wire.WorkspaceEffect]. Usually one is due at once or not at all.
type saves struct {
	unsaved int       // calls that may have changed the workspace since
	dirty   bool      // such a call has ended since a checkpoint was last due
	since   time.Time // of the last attempt, or of the turn's start

	// After a checkpoint is given up, and until one succeeds or a turn begins:
	failing  bool // saves are deferred, or every call would wait for their attempts
	reported bool // the client has heard that the workspace is too large

	pending pendingSave
}

// A pendingSave is a checkpoint that is due.
type pendingSave struct {
	id       string // of the entry that made it due; empty if none is
	turn     int
	covered  int  // so many of the unsaved calls had ended by then
	again    bool // another fell due meanwhile
	attempts int
	retryAt  time.Time
}

func (v *saves) due() bool { return v.pending.id != "" }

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

// effectOf says what a call that has just given its result means for the next checkpoint.
func (b *box) effectOf(o Outcome) wire.WorkspaceEffect {
	switch {
	case b == nil || b.instance.Files == "":
		return wire.SaveDeferred
	case o.Unchanged && (b.saves.unsaved == 0 || b.saves.due()): // or else the log has yet to say that all is saved
		return wire.WorkspaceUnchanged
	case b.saves.failing:
		return wire.SaveDeferred
	}
	return wire.SaveDue
}

// used notes that a call has, or may have, run on the sandbox.
func (v *saves) used(e session.Entry, effect wire.WorkspaceEffect, turn int) {
	if effect == wire.WorkspaceUnchanged {
		return
	}
	v.unsaved++
	v.dirty = true
	if effect == wire.SaveDue || !v.due() && e.Time.Sub(v.since) >= saveEvery {
		v.demand(e, turn)
	}
}

func (v *saves) demand(e session.Entry, turn int) {
	switch {
	case !v.dirty:
	case v.due():
		v.pending.again = true
	default:
		v.dirty = false
		v.pending = pendingSave{id: e.ID, turn: turn, covered: v.unsaved}
	}
}

// end notes that the checkpoint that was due is taken, or given up.
func (v *saves) end(e session.Entry, turn int) {
	again := v.pending.again
	v.pending = pendingSave{}
	v.since = e.Time
	if again {
		v.demand(e, turn)
	}
}

func (v *saves) beginTurn(e session.Entry) {
	v.since = e.Time
	v.failing = false
	v.reported = false
}

func (s *state) applyCheckpoint(e session.Entry) {
	if e.Type == session.StatusIdle || e.Type == session.OperatorResult && s.log.Status == session.Idle {
		for _, b := range s.boxes {
			b.saves.demand(e, s.turns)
		}
	}
	if e.Type != session.CheckpointSaved && e.Type != session.CheckpointFailed || s.boxOf(e) == nil {
		return
	}
	b := s.boxOf(e)
	v := &b.saves
	if e.Type == session.CheckpointSaved {
		b.oversize = ""
		v.failing = false
		v.reported = false
	}
	if wire.As[wire.CheckpointEntry](e.Private).Background {
		return // it is not the one that may be due
	}
	if e.Type == session.CheckpointSaved {
		v.unsaved -= v.pending.covered
		v.end(e, s.turns)
		return
	}
	failure := wire.As[saveFailure](e.Private)
	v.pending.id = e.ID
	v.pending.attempts++
	v.pending.retryAt = e.Time.Add(savePause)
	if failure.Final || v.pending.attempts >= maxSaveAttempts {
		v.failing = !failure.TooLarge // which is found out quickly, and which the next call may mend
		v.reported = failure.TooLarge
		v.end(e, s.turns)
	}
	if failure.TooLarge {
		b.oversize = failure.Cause
	}
}

// dueSaves returns the checkpoints to take. They run beside the models and past
// the idle event; only calls that are not yet aimed at their sandbox wait.
func (s *state) dueSaves() (actions []Action) {
	for _, b := range s.boxes {
		if b.saves.due() {
			save := &Save{Sandbox: b.Sandbox, Turn: b.saves.pending.turn, Keep: true, NotBefore: b.saves.pending.retryAt}
			actions = append(actions, Action{ID: b.saveID(), Save: save})
		}
	}
	return actions
}

func (b *box) saveID() string { return "save " + b.saves.pending.id + " " + b.Sandbox }

func (s *state) recordSave(b *box, o Outcome) (entries []session.Entry) {
	// A sandbox can be stopped between its save and this entry. No call must be aimed at it then.
	if o.Instance.ID != "" && o.Instance.ID != b.stopped && o.Instance != b.instance {
		entries = append(entries, wire.Private(session.SandboxStarted, sandboxStart{Instance: o.Instance, Sandbox: b.Sandbox}))
	}
	if o.Err == nil {
		saved := saveSuccess{Checkpoint: o.Checkpoint, Sandbox: b.Sandbox}
		if b.saves.dirty {
			saved.Lacks = b.saves.unsaved - b.saves.pending.covered
		}
		return append(entries, wire.Private(session.CheckpointSaved, saved))
	}
	failure := saveFailure{Sandbox: b.Sandbox, Turn: b.saves.pending.turn, Cause: o.Err.Error(), TooLarge: errors.Is(o.Err, sandbox.ErrTooLarge)}
	unsupported := errors.Is(o.Err, errors.ErrUnsupported)
	failure.Final = failure.TooLarge || unsupported
	entries = append(entries, wire.Private(session.CheckpointFailed, failure))

	lastTry := failure.Final || b.saves.pending.attempts+1 >= maxSaveAttempts
	known := failure.TooLarge && b.saves.reported
	if lastTry && !unsupported && !known && s.log.Status != session.Terminated {
		message := fmt.Sprintf("%s was not checkpointed: %s. Its files are still in the sandbox, and a later call tries again.", b.Describe("The workspace"), failure.Cause)
		entries = append(entries, errorEvent("unknown_error", message, wire.Retrying))
	}
	return entries
}
