package main

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/service/triggers"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

const wakeRounds = 7

// readLog takes a finished session's figures from its database.
func (t *trial) readLog(ctx context.Context) (err error) {
	db, err := store.Config{Dir: t.dir, Triggers: triggers.All, Log: slog.Default()}.Open(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	v := db.View(ctx, store.DefaultTenant)
	err = v.Replay(t.id, 0, func(e session.Entry) error {
		switch t.entries++; {
		case e.Type == session.RequestEnd:
			return t.count(wire.As[session.RequestResult](e.Body).Usage)
		case e.Type != session.AgentCompacted:
		case wire.As[prompt.Compaction](e.Private).Mask != nil:
			t.masks++
		default:
			t.summaries++
		}
		return nil
	})
	if err != nil || !t.isDefault() {
		return err
	}
	return t.timeWakes(v)
}

// timeWakes measures the median time of each way to wake. It alternates between them, so that
// drift affects both equally.
func (t *trial) timeWakes(v store.View) error {
	var samples [2][]time.Duration
	for i := range 2 * wakeRounds {
		began := time.Now()
		if err := wake(v, t.id, i%2 == 0); err != nil {
			return err
		}
		samples[i%2] = append(samples[i%2], time.Since(began))
	}
	slices.Sort(samples[0])
	slices.Sort(samples[1])
	t.fromSnapshot = samples[0][wakeRounds/2]
	t.fromStart = samples[1][wakeRounds/2]
	return nil
}

// wake does what a brain does before its first decision.
func wake(v store.View, id string, useSnapshot bool) (err error) {
	state := harness.Default(harness.Setup{Tools: hands{}.Tools()})
	var snapshot store.Snapshot
	if useSnapshot {
		if snapshot, err = v.Snapshot(id); err == nil {
			err = state.(harness.Snapshotter).Restore(snapshot.Data)
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) { // a short session has none
			return err
		}
	}
	return v.Replay(id, snapshot.Seq, func(e session.Entry) error {
		state.Apply(e)
		return nil
	})
}
