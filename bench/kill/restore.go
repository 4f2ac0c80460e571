//go:build linux

package main

import (
	"cmp"
	"context"
	"strings"
	"time"
)

// restorePlan makes a call, which waits for the last turn's checkpoint. No other
// is due while the model stalls, so that is the one which the next call gets.
var restorePlan = strings.Join([]string{idleCommand, stall}, " ")

// loseSandbox removes an idle session's sandbox, so that the session must restore the
// checkpoint that it took during the kills. The servers are down meanwhile, so that they
// cannot save or start a half-removed sandbox.
func loseSandbox(ctx context.Context, c *cluster, m *model, s *session) error {
	s.beforeLoss = s.sandboxes.effects(s.id)
	s.allowAll = true
	ctx, cancel := context.WithCancel(ctx)
	over := make(chan struct{})
	defer func() { cancel(); <-over }()
	go func() {
		defer close(over)
		s.failure = s.play(ctx, s.message(restorePlan, ""), nil)
	}()
	select {
	case <-m.stalled:
	case <-over:
		return nil // the record has the failure
	}

	err := s.awaitResults(ctx)
	if err != nil {
		return err
	}
	if len(c.nodes) > 1 { // that call may have been the first since a move
		s.beforeLoss = s.sandboxes.effects(s.id)
	}
	for _, node := range c.nodes {
		m.across(killed, node.modelKey(), func() { err = cmp.Or(err, node.kill()) })
	}
	if err = cmp.Or(err, s.sandboxes.remove(ctx, s.id)); err != nil {
		return err
	}
	s.lost = true
	if err = c.start(ctx); err == nil {
		<-over
	}
	return err
}

// awaitResults waits until every call has its result in the log. An agent program reports a
// call's end and makes its next request on separate channels, so the request can come first.
func (s *session) awaitResults(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		history, err := s.api.list(ctx, s.eventsPath())
		if err != nil || count(history, isCall) == len((&record{history: history}).results()) {
			return err
		}
		pause(ctx, 10*time.Millisecond)
	}
}
