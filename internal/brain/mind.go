package brain

import (
	"fmt"
	"time"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// maxSteps stops a harness that emits for ever without waiting for anything.
const maxSteps = 100_000

// A mind is a harness's state together with its place in the log. It is only
// a cache: when a decision is not committed, the mind is dropped.
type mind struct {
	state harness.State
	stamp func(e session.Entry, afterSeq int64, afterTime time.Time) session.Entry
	seq   int64
	time  time.Time

	// What a wake would have to fold, since the last snapshot.
	unsaved int // in bytes, with some for each entry
	folded  bool
}

// Between folds, a snapshot is due once a wake would read so much.
const maxUnsaved, perEntry = 1 << 20, 2 << 10

func (m *mind) apply(e session.Entry) {
	m.state.Apply(e)
	m.seq = e.Seq
	m.time = e.Time
	m.unsaved += perEntry + len(e.Body) + len(e.Private)
	m.folded = m.folded || e.Type == session.AgentCompacted
}

// snapshot returns one if it is due. Without a fold it waits for the turn's end.
func (m *mind) snapshot(done bool) []byte {
	state, ok := m.state.(harness.Snapshotter)
	if due := m.folded || done && m.unsaved >= maxUnsaved; !ok || !due {
		return nil
	}
	m.unsaved = 0
	m.folded = false
	return state.Snapshot()
}

// restore reports whether a new mind, whose state takes snapshots, took this one.
func (m *mind) restore(s store.Snapshot) bool {
	m.seq = s.Seq
	m.time = s.Time
	return m.state.(harness.Snapshotter).Restore(s.Data) == nil
}

// record returns the harness's entries for an outcome, after the driver's own entry
// for what a model request cost. A harness returns none for an outcome that is in
// the log already, so a commit that is retried does not charge twice.
func (m *mind) record(o harness.Outcome) []session.Entry {
	entries := m.state.Record(o)
	charge, used := o.Charge()
	if !used || len(entries) == 0 {
		return entries
	}
	charge.Thread = entries[0].Thread
	return append([]session.Entry{charge}, entries...)
}

// decide gathers all that can be appended without waiting, so that it takes
// one commit, and returns the actions that may start once it is committed.
func (m *mind) decide(resumed bool, outcomes []harness.Outcome) (store.Decision, []harness.Action) {
	decision := store.Decision{After: m.seq}
	add := func(entries ...session.Entry) {
		for _, e := range entries {
			e = m.stamp(e, m.seq, m.time)
			m.apply(e)
			decision.Entries = append(decision.Entries, e)
		}
	}
	if resumed {
		add(wire.Private(session.Resumed, struct{}{}))
	}
	for _, o := range outcomes {
		add(m.record(o)...)
	}
	for range maxSteps {
		step := m.state.Next()
		if len(step.Emit) == 0 {
			decision.Done = len(step.Do) == 0
			decision.Snapshot = m.snapshot(decision.Done)
			return decision, step.Do
		}
		add(step.Emit...)
	}
	panic(fmt.Sprintf("the harness took %d steps without an action", maxSteps))
}
