// Package hands looks after a node's sandboxes. It provisions one only when a
// call needs it, keeps the link up between turns, saves and restores its
// workdir, and stops it when it is idle or its place is needed. It never
// sends a call to an instance other than the one that the log names.
package hands

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/quota/fair"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// The limits that a server has unless it is told otherwise.
const (
	DefaultMaxLive     = 256
	DefaultIdleAfter   = 30 * time.Minute
	DefaultBusyLimit   = 24 * time.Hour
	DefaultWorkdirSize = 10 << 30
)

// Config holds a pool's parts and limits.
type Config struct {
	Provider sandbox.Provider // the default
	Named    map[string]sandbox.Provider
	Store    *store.Store
	Proxy    Proxy // without one, sandboxes have no way out

	MaxLive      int           // sandboxes that have processes
	MaxPerTenant int           // of those; zero for no further limit
	IdleAfter    time.Duration // a sandbox that has had no turn and done no work is stopped
	BusyLimit    time.Duration // so is one that has had no turn, whatever its jobs do
	WorkdirSize  int64         // bytes

	Temporary bool // no server is expected to follow this one
}

// A Pool holds the sandboxes that are live or in use.
type Pool struct {
	Config

	ctx                                     context.Context // ends at Close
	cancel                                  context.CancelFunc
	adopting, tending, building, background sync.WaitGroup
	builders                                fair.Gate

	mu     sync.Mutex
	slots  map[string]*slot
	builds map[string]*build     // by layer
	shares map[string]*fair.Gate // of the builders, by tenant
	places
	// kept holds, by session, the slots of unfinished turns that have no brain. A call
	// may be running there, so each counts as a user.
	kept map[string][]*slot

	retiring map[string]bool // by id, the sandboxes of archived sessions that are being saved
	failure  error           // the first of the background's, until Tend reports it
}

// NewPool returns a pool that takes over an earlier server's sandboxes.
func NewPool(ctx context.Context, cfg Config) (*Pool, error) {
	inherited, busy, err := cfg.Store.Live(ctx)
	if err != nil {
		return nil, err
	}
	p := &Pool{Config: cfg, slots: map[string]*slot{}, kept: map[string][]*slot{}, retiring: map[string]bool{}}
	p.builds = map[string]*build{}
	p.shares = map[string]*fair.Gate{}
	p.builders.Limit = maxBuilds
	p.live = map[*slot]bool{}
	p.counts = map[string]int{}
	p.ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	var adoptions []func()
	for _, box := range inherited {
		sessions := busy[box.ID]
		if _, err := p.provider(&box); err != nil || sessions != nil && p.Temporary {
			continue // it is left for a later server
		}
		s := p.enter(box.ID)
		s.box.Store(&box)
		p.count(s, true)
		for _, id := range sessions {
			p.kept[id] = append(p.kept[id], p.enter(box.ID))
		}
		s.locked <- struct{}{}
		adoptions = append(adoptions, func() { p.adopt(p.ctx, s, sessions != nil) })
	}
	for _, adopt := range adoptions {
		p.adopting.Go(adopt)
	}
	return p, nil
}

func (p *Pool) provider(box *store.Sandbox) (sandbox.Provider, error) {
	if box.Provider == "" {
		return p.Provider, nil
	}
	if named := p.Named[box.Provider]; named != nil {
		return named, nil
	}
	return nil, fmt.Errorf("this server was started without the sandbox provider %q", box.Provider)
}

// providerOf is for a slot that has been live, and so is known to have one.
func (p *Pool) providerOf(s *slot) sandbox.Provider {
	provider, _ := p.provider(s.box.Load())
	return provider
}

// adopt links to an inherited sandbox, which would otherwise end by itself. If
// that fails, a call will try again.
func (p *Pool) adopt(ctx context.Context, s *slot, busy bool) {
	defer p.leave(s)
	defer func() { <-s.locked }()
	stop := func(ctx context.Context, s *slot) error { return p.rest(ctx, s, "it had ended while no server had it") }
	if busy {
		stop = p.stop
	}
	hand, err := p.providerOf(s).Join(ctx, s.id)
	if err == nil {
		p.attach(s, hand)
	} else if errors.Is(err, sandbox.ErrNotRunning) && stop(ctx, s) == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.count(s, s.users > 1) // a turn needs the place
	}
}

// Close drops the links and leaves the sandboxes running, but for those that a
// temporary pool has used and no turn needs. Such a pool also finishes what has been
// archived and deleted. Nothing else may be using the pool.
func (p *Pool) Close() (err error) {
	if p.Temporary {
		err = p.endDoomed(p.ctx)
	}
	p.cancel()
	p.adopting.Wait()
	p.tending.Wait()
	p.building.Wait()
	for _, s := range p.slots {
		if p.Temporary && s.ready && s.users == 0 {
			err = errors.Join(err, p.rest(context.Background(), s, "the server that ran it was a temporary one"))
		}
		s.unlink()
	}
	p.background.Wait()
	if p.Temporary {
		err = errors.Join(err, p.Store.FinishDeleting(context.Background()))
	}
	return err
}

// endDoomed ends the sandboxes of archived and deleted sessions, and waits for their last saves.
func (p *Pool) endDoomed(ctx context.Context) error {
	doomed, err := p.Store.Doomed(ctx)
	if len(doomed) == 0 {
		return err
	}
	p.tending.Wait() // for those that Tidy has begun
	doomed, err = p.Store.Doomed(ctx)
	for _, box := range doomed {
		if _, absent := p.provider(&box); absent == nil {
			err = errors.Join(err, p.end(ctx, &box))
		}
	}
	return err
}

// Tidy ends the sandboxes of archived and deleted sessions, and removes the layers
// and blobs that nothing needs.
func (p *Pool) Tidy(ctx context.Context) error {
	doomed, err := p.Store.Doomed(ctx)
	for _, box := range doomed {
		switch _, absent := p.provider(&box); {
		case absent != nil: // it waits for a server that has that
		case box.Fate == store.Stop && box.Live:
			p.retire(box)
		default:
			err = errors.Join(err, p.end(ctx, &box))
		}
	}
	return errors.Join(err, p.dropStrays(ctx), p.adoptOrphans(ctx), p.pruneLayers(ctx), p.Store.Collect(ctx))
}

// retire is end in the background, since the last save may take long.
func (p *Pool) retire(box store.Sandbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.retiring[box.ID] {
		return
	}
	p.retiring[box.ID] = true
	p.inBackground(func(ctx context.Context) error {
		err := p.end(ctx, &box)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.retiring, box.ID)
		return err
	})
}

func (p *Pool) end(ctx context.Context, box *store.Sandbox) error {
	if taken, err := p.Store.Take(ctx, *box); !taken {
		return err
	}
	s := p.enter(box.ID)
	defer p.leave(s)
	s.box.Store(box)
	return s.locked.with(ctx, func() error {
		defer p.forget(s)
		if _, err := p.windDown(ctx, s); err != nil {
			return err
		}
		if box.Fate == store.Stop {
			if err := p.stop(ctx, s); err != nil {
				return err
			}
			return p.Store.Retired(ctx, s.id)
		}
		s.unlink()
		if err := p.providerOf(s).Destroy(ctx, s.id); err != nil {
			return err
		}
		return p.Store.Destroyed(ctx, s.id)
	})
}

// forget frees the place of a slot that no turn will use again. Its caller must be a user.
func (p *Pool) forget(s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unkeep(s)
	p.count(s, false)
	p.seatWaiting()
}

// unkeep needs p.mu held.
func (p *Pool) unkeep(s *slot) {
	for id, slots := range p.kept {
		if i := slices.Index(slots, s); i >= 0 {
			s.users--
			p.kept[id] = slices.Delete(slots, i, i+1)
			if len(slots) == 1 {
				delete(p.kept, id)
			}
		}
	}
}

// rest is stop for a sandbox that no call can be running on. It saves the files first.
// If that cuts jobs short, the clients hear why.
func (p *Pool) rest(ctx context.Context, s *slot, why string) error {
	box := *s.box.Load()
	if err := p.logStop(ctx, s); err != nil {
		s.unlink() // so that it ends by itself if nobody tries again
		return err
	}
	jobs, err := p.windDown(ctx, s)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if jobs > 0 {
		err = p.Store.TellUsers(ctx, box, func(hand wire.Hand) session.Entry {
			return warning("%s was stopped with %d background process(es) still running, because %s.", hand.Describe("The sandbox"), jobs, why)
		})
	}
	return errors.Join(err, p.stop(ctx, s))
}

// stop ends the processes of a sandbox whose slot is locked.
func (p *Pool) stop(ctx context.Context, s *slot) error {
	if err := p.halt(ctx, s); err != nil {
		return err
	}
	return p.Store.Stopped(ctx, s.id)
}
