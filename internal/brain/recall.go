package brain

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

var errNoHarness = errors.New("this server does not have the session's harness")

// newMind returns the mind of an empty log.
func (b *Brain) newMind(name string) (*mind, error) {
	newState := b.Harnesses[name]
	if newState == nil {
		return nil, fmt.Errorf("%w, %q", errNoHarness, name)
	}
	return &mind{state: newState(b.Setup), stamp: store.Stamp}, nil
}

// recall returns the mind of a session's last snapshot, or else of an empty log.
func (d *driver) recall(v store.View) (*mind, error) {
	m, err := d.newMind(d.lease.Harness)
	if err != nil {
		return nil, err
	}
	if _, ok := m.state.(harness.Snapshotter); !ok {
		return m, nil
	}
	switch snapshot, err := v.Snapshot(d.lease.Session); {
	case errors.Is(err, store.ErrNotFound):
		return m, nil
	case err != nil:
		return nil, err
	case m.restore(snapshot):
		return m, nil
	}
	return d.newMind(d.lease.Harness)
}

// Request rebuilds the model request that the entry at a position began, by
// folding the log up to there and asking the harness. It is nil if there was none.
func (b *Brain) Request(ctx context.Context, workspace, sessionID string, seq int64) (_ *model.Request, err error) {
	defer recoverInto(&err)
	v := b.Store.View(ctx, workspace)
	head, err := v.Head(sessionID)
	if err != nil {
		return nil, err
	}
	m, err := b.newMind(head.State.Harness)
	if err != nil {
		return nil, err
	}
	var id string
	reached := errors.New("reached")
	err = v.Replay(sessionID, 0, func(e session.Entry) error {
		m.apply(e)
		if e.Seq < seq {
			return nil
		}
		id = e.ID
		return reached
	})
	if !errors.Is(err, reached) {
		return nil, err
	}
	_, actions := m.decide(false, nil) // other threads may have had more to log
	for _, a := range actions {
		if a.ID == id && a.Generate != nil {
			return a.Generate.Request, nil
		}
	}
	return nil, nil
}
