package brain

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

var errNoHarness = errors.New("this server does not have the session's harness")

// newState returns the state of an empty log.
func (b *Brain) newState(name string) (*foldedState, error) {
	newHarness := b.Harnesses[name]
	if _, remote := outside.RemoteName(name); remote && newHarness == nil {
		newHarness = harness.Remote
	}
	if newHarness == nil {
		return nil, fmt.Errorf("%w, %q", errNoHarness, name)
	}
	return &foldedState{harness: newHarness(b.Setup), stamp: store.Stamp}, nil
}

// restore returns the state of a session's last snapshot, or else of an empty log.
func (d *driver) restore(v store.View) (*foldedState, error) {
	s, err := d.newState(d.lease.Harness)
	if err != nil {
		return nil, err
	}
	if _, ok := s.harness.(harness.Snapshotter); !ok {
		return s, nil
	}
	switch snapshot, err := v.Snapshot(d.lease.Session); {
	case errors.Is(err, store.ErrNotFound):
		return s, nil
	case err != nil:
		return nil, err
	case s.restore(snapshot):
		return s, nil
	}
	return d.newState(d.lease.Harness)
}

// Request rebuilds the model request that began with the entry at seq, by folding the log up
// to there and asking the harness. It returns nil if that entry began no request.
func (b *Brain) Request(ctx context.Context, tenant, sessionID string, seq int64) (_ *model.Request, err error) {
	defer recoverInto(&err)
	v := b.Store.View(ctx, tenant)
	head, err := v.Head(sessionID)
	if err != nil {
		return nil, err
	}
	s, err := b.newState(head.State.Harness)
	if err != nil {
		return nil, err
	}
	var id string
	reached := errors.New("reached")
	err = v.Replay(sessionID, 0, func(e session.Entry) error {
		s.apply(e)
		if e.Seq < seq {
			return nil
		}
		id = e.ID
		return reached
	})
	if !errors.Is(err, reached) {
		return nil, err
	}
	_, actions := s.decide(false, nil) // other threads may have had more to log
	for _, a := range actions {
		if a.ID == id && a.Generate != nil {
			return a.Generate.Request, nil
		}
	}
	return nil, nil
}
