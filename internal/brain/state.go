package brain

import (
	"fmt"
	"time"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/session"
)

// maxSteps stops a harness that emits for ever without waiting for anything.
const maxSteps = 100_000

// A foldedState is a harness's state together with its place in the log. It is only a cache:
// the state is dropped when a decision is not committed.
type foldedState struct {
	harness harness.State
	stamp   func(e session.Entry, afterSeq int64, afterTime time.Time) session.Entry
	seq     int64
	time    time.Time

	// What a wake would have to fold, since the last snapshot.
	unsaved   int // in bytes, plus perEntry for each entry
	compacted bool

	snapshotSize int // of the last snapshot, in bytes

	// refolded says that an earlier state was dropped in this turn. That may well happen again,
	// as with a remote harness, whose effects arrive while the brain decides.
	refolded bool
}

// Between compactions, a snapshot is due once a wake would read maxUnsaved bytes.
const maxUnsaved, perEntry = 1 << 20, 2 << 10

// maxUnsavedInTurn bounds what a crash in a long turn, such as a workflow run's, leaves to fold again.
// After a larger snapshot the bound is that snapshot's size, so that snapshots do not cost far more than the log.
const maxUnsavedInTurn = 8 << 20

// maxSnapshot is well below the gigabyte at which a database refuses a value, and with it the whole commit.
const maxSnapshot = 256 << 20

func (s *foldedState) apply(e session.Entry) {
	s.harness.Apply(e)
	s.seq = e.Seq
	s.time = e.Time
	s.unsaved += perEntry + len(e.Body) + len(e.Private)
	s.compacted = s.compacted || e.Type == session.AgentCompacted
}

// snapshot returns a snapshot if one is due: after a compaction or, once enough is unsaved, at
// the end of a turn, after a refold, or in a long turn.
func (s *foldedState) snapshot(done bool) []byte {
	state, ok := s.harness.(harness.Snapshotter)
	due := s.compacted || (done || s.refolded) && s.unsaved >= maxUnsaved || s.unsaved >= max(maxUnsavedInTurn, s.snapshotSize)
	if !ok || !due {
		return nil
	}
	s.unsaved = 0
	s.compacted = false
	data := state.Snapshot()
	s.snapshotSize = len(data)
	if len(data) > maxSnapshot {
		return nil
	}
	return data
}

// restore loads a snapshot into a new state, and reports whether the harness accepted it. The
// harness must be a [harness.Snapshotter].
func (s *foldedState) restore(snapshot store.Snapshot) bool {
	s.seq = snapshot.Seq
	s.time = snapshot.Time
	s.snapshotSize = len(snapshot.Data)
	return s.harness.(harness.Snapshotter).Restore(snapshot.Data) == nil
}

// record returns the harness's entries for an action's result, preceded by the driver's own
// entry for what a model request cost. A harness returns no entries for a result that is
// already in the log, so a retried commit does not charge twice.
func (s *foldedState) record(o harness.Outcome) []session.Entry {
	entries := s.harness.Record(o)
	charge, used := o.Charge()
	if !used || len(entries) == 0 {
		return entries
	}
	charge.Thread = entries[0].Thread
	return append([]session.Entry{charge}, entries...)
}

// decide gathers all that can be appended without waiting, so that it takes
// one commit, and returns the actions that may start once it is committed.
func (s *foldedState) decide(resumed bool, results []harness.Outcome) (store.Decision, []harness.Action) {
	decision := store.Decision{After: s.seq}
	add := func(entries ...session.Entry) {
		for _, e := range entries {
			e = s.stamp(e, s.seq, s.time)
			s.apply(e)
			decision.Entries = append(decision.Entries, e)
		}
	}
	if resumed {
		add(session.NewPrivate(session.Resumed, struct{}{}))
	}
	for _, o := range results {
		add(s.record(o)...)
	}
	for range maxSteps {
		step := s.harness.Next()
		if len(step.Emit) == 0 {
			decision.Done = len(step.Do) == 0
			decision.Snapshot = s.snapshot(decision.Done)
			return decision, step.Do
		}
		add(step.Emit...)
	}
	panic(fmt.Sprintf("the harness took %d steps without an action", maxSteps))
}
