package brain

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/brain/observe"
	"github.com/wakeful/wakeful/internal/brain/scripts"
	"github.com/wakeful/wakeful/internal/hands"
	"github.com/wakeful/wakeful/internal/quota/fair"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/session"
)

// storeRetry is the pause before a commit that failed is tried again.
const storeRetry = 500 * time.Millisecond

// A driver does the I/O for one session while its lease lasts. It decides
// nothing: it commits what the harness says, and then makes what is running
// match what the harness wants.
type driver struct {
	*Brain
	lease     store.Lease
	sandboxes *hands.SessionSandboxes
	scripts   *scripts.Session

	state        *foldedState
	pending      *pendingDecision  // what the harness has decided, until it is committed
	dropped      bool              // a state has been dropped, because its decision was not committed
	unread       bool              // the log may have entries that the state lacks
	resumed      bool              // a takeover has yet to be logged
	results      []harness.Outcome // of the actions that have ended and are not yet logged
	lastResultAt time.Time         // when the last of those actions ended

	running  map[string]*effect // by action id
	finished chan *effect
	effects  sync.WaitGroup
}

// An effect is an action under way.
type effect struct {
	abandon   context.CancelFunc
	interrupt func()
	giveTurn  func() // lets an early action deliver its result
	result    harness.Outcome
	void      bool // it failed after an early start, so it is to be started again
}

func (b *Brain) drive(lease store.Lease, input <-chan struct{}) (err error) {
	d := &driver{Brain: b, lease: lease, resumed: lease.MidTurn, running: map[string]*effect{}, finished: make(chan *effect)}
	ctx, end := b.Observer.Work(fair.For(b.ctx, lease.Tenant), lease.Tenant, lease.Session, lease.MidTurn)
	defer end()
	ctx, cancel := context.WithCancel(ctx)
	d.sandboxes = b.Hands.ForSession(ctx, lease)
	// A lost lease also means that no work is left: the session was deleted, or was settled by
	// a commit whose acknowledgement was lost.
	defer func() { d.sandboxes.Release(err == nil || errors.Is(err, store.ErrFenced)) }()
	d.scripts = b.scriptPool.ForSession(lease.Tenant)
	defer d.scripts.Close()
	defer d.effects.Wait()
	defer cancel()

	for failing := false; ; {
		d.unread = signalled(input) || d.unread // deciding without it would waste the decision
		done, err := d.advance(ctx)
		switch {
		case done, errors.Is(err, store.ErrFenced):
			return err
		case errors.Is(err, store.ErrBehind):
			continue
		case errors.Is(err, store.ErrBadEntry), errors.Is(err, errPanic), errors.Is(err, errNoHarness):
			return d.giveUp(ctx, err)
		case err != nil:
			// Running actions continue, and their results wait until the store is back.
			if !failing && ctx.Err() == nil {
				b.Log.Error("cannot write a session's log; trying until it works", "session", lease.Session, "error", err)
			}
			failing = true
			if !sleep(ctx, storeRetry) {
				return ctx.Err()
			}
			continue
		}
		failing = false

		select {
		case e := <-d.finished:
			if d.running[e.result.ID] == e {
				delete(d.running, e.result.ID)
				if !e.void {
					d.results = append(d.results, e.result)
				}
				d.lastResultAt = time.Now()
			}
		case <-input:
			d.unread = true
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return ctx.Err() // any result from now on only reflects the shutdown
		}
	}
}

// A pendingDecision is a decision that is not yet committed. Its actions start after the
// commit.
type pendingDecision struct {
	store.Decision
	actions []harness.Action
}

// advance makes one decision durable, and then acts on it.
func (d *driver) advance(ctx context.Context) (done bool, err error) {
	defer recoverInto(&err)
	if d.pending == nil {
		if err := d.read(ctx); err != nil {
			return false, err
		}
		d.pending = new(pendingDecision)
		d.pending.Decision, d.pending.actions = d.state.decide(d.resumed, d.results)
	}
	next := d.pending
	for _, a := range next.actions {
		if id, ok := sandboxForCall(a); ok && d.running[a.ID] == nil {
			release := d.sandboxes.Reserve(ctx, id)
			defer release()
		}
	}

	// Starting an action takes a commit even with nothing to log, because the
	// commit is what checks the lease and that no interrupt has come.
	starts := slices.ContainsFunc(next.actions, func(a harness.Action) bool { return d.running[a.ID] == nil })
	if starts || next.Done || len(next.Entries) > 0 {
		err := d.Store.Decide(ctx, d.lease, next.Decision)
		if errors.Is(err, store.ErrUnavailable) {
			return false, err // trying the commit again costs less than folding again
		} else if err != nil {
			d.state = nil
			d.dropped = true
			d.pending = nil
			return false, err
		}
	}
	d.logFailures()
	if len(d.results) > 0 {
		defer d.Observer.Stepped(d.lastResultAt)
	}
	d.resumed = false
	d.pending = nil
	d.results = nil
	if slices.ContainsFunc(next.Entries, func(e session.Entry) bool { return e.Type == session.StatusIdle }) {
		d.endTurn(next.actions)
	}
	d.reconcile(ctx, next.actions)
	return next.Done, nil
}

func (d *driver) logFailures() {
	for _, result := range d.results {
		if result.Err == nil || errors.Is(result.Err, errors.ErrUnsupported) || errors.Is(result.Err, context.Canceled) {
			continue
		}
		cause := observe.ErrorKind(result.Err) // the session's own log has the full message
		if cause == observe.Other {
			cause = result.Err.Error()
		}
		d.Log.Warn("an action failed", "session", d.lease.Session, "event", result.ID, "error", cause)
	}
}

func (d *driver) read(ctx context.Context) error {
	if d.state == nil {
		state, err := d.restore(d.Store.View(ctx, d.lease.Tenant))
		if err != nil {
			return err
		}
		state.refolded = d.dropped
		d.state = state
		d.unread = true
	}
	// Reading until nothing is new leaves little time for input to slip in
	// before the commit, however long the fold took.
	for d.unread {
		from := d.state.seq
		err := d.Store.View(ctx, d.lease.Tenant).Replay(d.lease.Session, from, func(e session.Entry) error {
			d.state.apply(e)
			return nil
		})
		if err != nil {
			return err
		}
		d.unread = d.state.seq > from
	}
	return nil
}

// giveUp ends the turn of a harness that cannot go on, so that the session can
// still be read, archived and deleted.
func (d *driver) giveUp(ctx context.Context, cause error) error {
	d.Log.Error("the harness failed", "session", d.lease.Session, "error", cause)
	head, err := d.Store.View(ctx, d.lease.Tenant).Head(d.lease.Session)
	if err != nil {
		return err
	}
	decision := store.Decision{After: head.Seq, Done: true}
	if head.State.Status != session.Terminated {
		detail := session.ErrorDetail{Type: "unknown_error", Message: "The harness failed; the server's log has the cause.", RetryStatus: session.Tag{Type: session.Exhausted}}
		if errors.Is(cause, errNoHarness) {
			detail.Message = cause.Error()
		}
		failure := session.NewEvent(session.Error, session.ErrorEvent{Error: detail})
		runs := head.State.EndRuns(session.RunResult{Type: session.RunErred, Error: &session.RunError{Type: detail.Type, Message: detail.Message}})
		idle := session.NewEvent(session.StatusIdle, session.Stop{Reason: session.StopReason{Type: session.RetriesExhausted}})
		last := session.Entry{Seq: head.Seq, Time: head.State.Updated}
		for _, e := range slices.Concat([]session.Entry{failure}, runs, []session.Entry{idle}) {
			last = store.Stamp(e, last.Seq, last.Time)
			decision.Entries = append(decision.Entries, last)
		}
	}
	return d.Store.Decide(ctx, d.lease, decision)
}

func (d *driver) reconcile(ctx context.Context, actions []harness.Action) {
	for id, e := range d.running {
		if !slices.ContainsFunc(actions, func(a harness.Action) bool { return a.ID == id }) {
			e.abandon()
			delete(d.running, id)
		}
	}
	for _, a := range actions {
		switch e := d.running[a.ID]; {
		case e == nil:
			d.running[a.ID] = d.start(ctx, a)
		case interrupts(a):
			e.interrupt()
		}
		if !a.Early {
			d.running[a.ID].giveTurn()
		}
	}
}

func (d *driver) start(ctx context.Context, a harness.Action) *effect {
	ctx, abandon := context.WithCancel(ctx)
	interrupted := make(chan struct{})
	e := &effect{abandon: abandon, interrupt: sync.OnceFunc(func() { close(interrupted) })}
	turn := make(chan struct{})
	e.giveTurn = sync.OnceFunc(func() { close(turn) })
	work := ctx
	if a.Generate != nil {
		work, e.interrupt = context.WithCancel(ctx)
	}
	if interrupts(a) {
		e.interrupt()
	}
	after := d.state.seq
	d.effects.Go(func() {
		defer abandon()
		e.result = d.perform(work, a, after, interrupted, turn)
		e.result.ID = a.ID
		if waitsForTurn(a, e.result) {
			e.void = e.result.Err != nil
			select {
			case <-turn:
			case <-ctx.Done():
			}
		}
		select {
		case d.finished <- e:
		case <-ctx.Done():
		}
	})
	return e
}

// interrupts reports whether an action must end now and still return its result.
func interrupts(a harness.Action) bool {
	return a.Execute != nil && a.Execute.Interrupt || a.Generate != nil && a.Generate.Interrupt
}

// waitsForTurn reports whether an outcome is kept back, as [harness.Action.Early] says. One that
// only names an instance is not: the call cannot be sent before that is in the log.
func waitsForTurn(started harness.Action, o harness.Outcome) bool {
	return started.Early && (o.Result != nil || o.Err != nil)
}

var errPanic = errors.New("panic")

// recoverInto keeps a bug in a harness or a provider from ending every session.
func recoverInto(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("%w: %v\n%s", errPanic, p, debug.Stack())
	}
}
