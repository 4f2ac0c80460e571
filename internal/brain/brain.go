// Package brain keeps sessions moving. It claims those that have work, drives
// each with a harness, and holds nothing that a crash could lose: an idle
// session has no goroutine and no memory here.
package brain

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/brain/observe"
	"github.com/wakeful/wakeful/internal/brain/scripts"
	"github.com/wakeful/wakeful/internal/hands"
	"github.com/wakeful/wakeful/internal/service/repeat"
	"github.com/wakeful/wakeful/internal/service/wakes"
	"github.com/wakeful/wakeful/internal/service/workqueue"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

// Config holds a brain's parts.
type Config struct {
	Store         *store.Store
	Harnesses     map[string]harness.Harness // by name; the key "" is for agents that name no harness
	Setup         harness.Setup              // its tools are those of Hands and ExternalTools
	Model         model.Provider
	Hands         *hands.Pool
	ExternalTools ExternalTools
	Log           *slog.Logger
	Observer      *observe.Observer

	// Retention is how long a settled session is kept. Zero means forever.
	Retention time.Duration

	// OnlyWoken leaves alone the turns that other brains left unfinished.
	OnlyWoken bool
	// NoSessions is for a node that only serves the API.
	NoSessions bool
}

// ExternalTools runs the calls that need no sandbox. It holds the secrets, so that
// neither the brain nor the harness has to.
type ExternalTools interface {
	Discover(context.Context, store.Lease, harness.MCPServer) harness.Outcome
	Invoke(context.Context, store.Lease, *harness.Invoke) (*sandbox.Result, error)
}

// A Brain drives any number of sessions at once.
type Brain struct {
	Config

	ctx                     context.Context
	stop                    context.CancelFunc
	goroutines              sync.WaitGroup
	tidyWanted, sweepWanted chan struct{} // signalled to end doomed sandboxes, and to sweep for unfinished sessions
	saveWanted              chan struct{}
	scriptPool              *scripts.Pool

	mu    sync.Mutex
	awake map[string]chan struct{} // by session; signalled when it has input
}

// Start starts a brain, which at once takes up every unfinished turn.
func Start(cfg Config) *Brain {
	b := &Brain{Config: cfg, tidyWanted: make(chan struct{}, 1), sweepWanted: make(chan struct{}, 1), awake: map[string]chan struct{}{}}
	b.saveWanted = make(chan struct{}, 1)
	b.scriptPool = scripts.NewPool()
	b.ctx, b.stop = context.WithCancel(context.Background())
	b.repeat("checking the storage", repeat.Sweep, nil, b.Store.Ping)
	if b.NoSessions {
		// Only this node can tell which of its own uploads are abandoned.
		b.repeat("collecting garbage", repeat.Sweep, nil, b.Store.Collect)
		return b
	}
	b.Store.Listen(b.handleNotice)
	b.repeat("looking for sessions with work", repeat.Sweep, b.sweepWanted, b.sweep)
	b.repeat("looking for lost workers", repeat.Sweep, nil, func(ctx context.Context) error { return workqueue.Expire(ctx, b.Store) })
	b.repeat("looking for absent harnesses", repeat.Sweep, nil, func(ctx context.Context) error { return wakes.ReportAway(ctx, b.Store) })
	b.repeat("ending sandboxes", repeat.Sweep, b.tidyWanted, b.Hands.Tidy)
	b.repeat("saving and stopping sandboxes", repeat.Sweep, b.saveWanted, b.Hands.Tend)
	if b.Retention > 0 && !b.OnlyWoken {
		b.repeat("deleting old sessions", min(b.Retention/10, time.Hour), nil, b.expire)
	}
	return b
}

// Close stops all work. Commands in sandboxes keep running.
func (b *Brain) Close() {
	b.mu.Lock()
	b.stop()
	b.mu.Unlock()
	b.goroutines.Wait()
}

// Awake returns how many sessions the brain is working on.
func (b *Brain) Awake() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.awake)
}

// ScriptProcesses returns how many processes hold a script.
func (b *Brain) ScriptProcesses() int { return b.scriptPool.Processes() }

func (b *Brain) handleNotice(n store.Notice) {
	switch {
	case n.Doomed:
		repeat.Signal(b.tidyWanted)
	case n.SaveWanted:
		repeat.Signal(b.saveWanted)
	case n.Sweep:
		repeat.Signal(b.sweepWanted)
	case n.Wake != "":
		b.wake(n.Wake, true, !n.Remote || !b.OnlyWoken)
	}
}

// Wake has the brain look at a session's log. It returns at once, and is
// harmless for a session that has no work or has another brain.
func (b *Brain) Wake(sessionID string) { b.wake(sessionID, true, true) }

// wake signals the session's driver to read the log, if notify is set. If the session has no
// driver and start is set, wake starts one.
func (b *Brain) wake(sessionID string, notify, start bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if input, ok := b.awake[sessionID]; ok && notify {
		repeat.Signal(input)
	} else if !ok && start && !b.NoSessions && b.ctx.Err() == nil {
		input := make(chan struct{}, 1)
		b.awake[sessionID] = input
		b.goroutines.Go(func() { b.runSession(sessionID, input) })
	}
}

// runSession drives a session for as long as input keeps coming. If the driver fails, the
// session still needs a brain, and the sweep finds it again.
func (b *Brain) runSession(sessionID string, input chan struct{}) {
	for again := true; again; {
		lease, err := b.Store.ClaimLazily(b.ctx, sessionID)
		if err == nil {
			err = b.drive(lease, input)
		}
		if !errors.Is(err, store.ErrNoWork) && !errors.Is(err, store.ErrFenced) && repeat.Newsworthy(b.ctx, err) {
			b.Log.Warn("left a session unfinished", "session", sessionID, "error", err)
		}

		b.mu.Lock()
		again = signalled(input)
		if !again {
			delete(b.awake, sessionID)
		}
		b.mu.Unlock()
	}
}

// sweep takes up the sessions that a brain, this or another, has left unfinished.
func (b *Brain) sweep(ctx context.Context) error {
	claimable, err := b.Store.Claimable(ctx)
	for _, c := range claimable {
		// A notice of new input may have been lost, and a driver may not know that it has lost
		// its lease.
		b.wake(c.Session, c.Unread || !c.Held, c.Held || !b.OnlyWoken)
	}
	return err
}

func (b *Brain) expire(ctx context.Context) error {
	deleted, err := b.Store.Expire(ctx, b.Retention)
	if deleted > 0 {
		b.Log.Info("deleted the sessions that were past their retention", "count", deleted)
	}
	return err
}

// repeat starts a job that lasts until the brain is closed.
func (b *Brain) repeat(what string, every time.Duration, sooner <-chan struct{}, job func(context.Context) error) {
	b.goroutines.Go(func() { repeat.Run(b.ctx, b.Log, what, every, sooner, job) })
}

func signalled(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
