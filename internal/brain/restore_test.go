package brain

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A watchedState notes the first entry that it is given.
type watchedState struct {
	harness.State
	harness.Snapshotter
	first   *atomic.Int64
	upgrade *atomic.Bool
}

func (w watchedState) Apply(e session.Entry) {
	w.first.CompareAndSwap(0, e.Seq)
	w.State.Apply(e)
}

func (w watchedState) Restore(snapshot []byte) error {
	if w.upgrade.Load() {
		return errors.New("another version's")
	}
	return w.Snapshotter.Restore(snapshot)
}

func TestAWakeReadsFromTheLastFold(t *testing.T) {
	r := newRig(t)
	var first atomic.Int64
	var upgrade atomic.Bool
	r.harness = func(setup harness.Setup) harness.State {
		state := harness.Default(setup)
		return watchedState{state, state.(harness.Snapshotter), &first, &upgrade}
	}
	r.brain(func(context.Context, *model.Request) (*model.Reply, error) {
		reply, err := say("ok")
		reply.Window = 4000
		return reply, err
	})
	log := r.store.Log(store.DefaultTenant)
	turn := func(text string) (readFrom int64) {
		updates, cancel := r.store.Subscribe(r.session, false)
		defer cancel()
		first.Store(0)
		for r.send(text); ; <-updates.Ready {
			if info, err := log.Get(t.Context(), r.session); err != nil || info.Settled {
				return first.Load()
			}
		}
	}
	for range 6 {
		turn(strings.Repeat("word ", 300))
	}
	folds, err := log.Events(t.Context(), r.session, session.Query{Types: []string{session.AgentCompacted}})
	if len(folds) == 0 {
		t.Fatal("nothing was folded:", err)
	}
	if from, fold := turn("hi"), folds[len(folds)-1].Seq; from <= fold {
		t.Errorf("the wake read from %d, and the last fold is at %d", from, fold)
	}
	upgrade.Store(true)
	if turn("hi") != 1 {
		t.Error("with a snapshot that is of no use, the wake did not read from the start")
	}
}
