// Package hands manages a node's sandboxes. It provisions a sandbox only when a call needs
// it, keeps the link to its guest up between turns, saves and restores its workdir, and
// stops it when it is idle or its capacity is needed. It never sends a call to an instance
// other than the one that the log names.
//
// A [Pool] has a slot for each sandbox that is live or in use. A sandbox is live while it
// may have processes, and the number of live sandboxes is limited. A brain uses its
// session's sandboxes through [SessionSandboxes].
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
	Proxy    Proxy // if nil, sandboxes have no outbound network

	MaxLive      int           // sandboxes that have processes
	MaxPerTenant int           // live sandboxes of one tenant; zero for no further limit
	IdleAfter    time.Duration // stop a sandbox that has had no turn and done no work for this long
	BusyLimit    time.Duration // stop a sandbox that has had no turn for this long, even if its jobs are busy
	WorkdirSize  int64         // bytes

	Temporary bool // no server is expected to follow this one
}

// A Pool holds the sandboxes that are live or in use.
type Pool struct {
	Config

	ctx                                          context.Context // ends at Close
	cancel                                       context.CancelFunc
	adopting, backgroundJobs, building, proxying sync.WaitGroup
	builders                                     fair.Gate

	mu             sync.Mutex
	slots          map[string]*slot
	builds         map[string]*build     // by layer
	tenantBuilders map[string]*fair.Gate // limits each tenant's concurrent builds
	capacity
	// kept holds, by session, the slots of unfinished turns that have no brain. A call may
	// still be running in such a slot, so each entry counts as a user of the slot.
	kept map[string][]*slot

	streams openStreams

	retiring map[string]bool // by id, the sandboxes of archived sessions that are being saved
	failure  error           // the first error of a background job, until Tend reports it
}

// NewPool returns a pool that takes over an earlier server's sandboxes.
func NewPool(ctx context.Context, cfg Config) (*Pool, error) {
	inherited, busy, err := cfg.Store.Live(ctx)
	if err != nil {
		return nil, err
	}
	p := &Pool{Config: cfg, slots: map[string]*slot{}, kept: map[string][]*slot{}, retiring: map[string]bool{}}
	p.builds = map[string]*build{}
	p.tenantBuilders = map[string]*fair.Gate{}
	p.builders.Limit = maxBuilds
	p.live = map[*slot]bool{}
	p.counts = map[string]int{}
	p.ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	p.streams.byTenant = map[string]int{}
	p.streams.ctx, p.streams.cancel = context.WithCancel(p.ctx)
	var adoptions []func()
	for _, record := range inherited {
		sessions := busy[record.ID]
		if _, err := p.provider(&record); err != nil || sessions != nil && p.Temporary {
			continue // it is left for a later server
		}
		s := p.enter(record.ID)
		s.record.Store(&record)
		p.setLive(s, true)
		for _, id := range sessions {
			p.kept[id] = append(p.kept[id], p.enter(record.ID))
		}
		s.locked <- struct{}{}
		adoptions = append(adoptions, func() { p.adopt(p.ctx, s, sessions != nil) })
	}
	for _, adopt := range adoptions {
		p.adopting.Go(adopt)
	}
	return p, nil
}

func (p *Pool) provider(record *store.Sandbox) (sandbox.Provider, error) {
	if record.Provider == "" {
		return p.Provider, nil
	}
	if named := p.Named[record.Provider]; named != nil {
		return named, nil
	}
	return nil, fmt.Errorf("this server was started without the sandbox provider %q", record.Provider)
}

// providerOf returns the provider of a slot that has been live, and so is known to have one.
func (p *Pool) providerOf(s *slot) sandbox.Provider {
	provider, _ := p.provider(s.record.Load())
	return provider
}

// adopt links to an inherited sandbox, which would otherwise exit by itself. If linking
// fails, the next call tries again.
func (p *Pool) adopt(ctx context.Context, s *slot, busy bool) {
	defer p.leave(s)
	defer func() { <-s.locked }()
	stop := func(ctx context.Context, s *slot) error {
		return p.saveAndStop(ctx, s, "it had ended while no server had it")
	}
	if busy {
		stop = p.stop
	}
	hand, err := p.providerOf(s).Join(ctx, s.id)
	if err == nil {
		p.attach(s, hand)
	} else if errors.Is(err, sandbox.ErrNotRunning) && stop(ctx, s) == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.setLive(s, s.users > 1) // it stays live only if a turn needs it
	}
}

// Close drops the links and leaves the sandboxes running. A temporary pool also stops the
// sandboxes that it has used and that no turn needs, and finishes cleaning up archived and
// deleted sessions. Nothing else may be using the pool.
func (p *Pool) Close() (err error) {
	p.closeStreams()
	if p.Temporary {
		err = p.endDoomed(p.ctx)
	}
	p.cancel()
	p.adopting.Wait()
	p.backgroundJobs.Wait()
	p.building.Wait()
	for _, s := range p.slots {
		if p.Temporary && s.ready && s.users == 0 {
			err = errors.Join(err, p.saveAndStop(context.Background(), s, "the server that ran it was a temporary one"))
		}
		s.unlink()
	}
	p.proxying.Wait()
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
	p.backgroundJobs.Wait() // for the saves that Tidy has started
	doomed, err = p.Store.Doomed(ctx)
	for _, record := range doomed {
		if _, noProvider := p.provider(&record); noProvider == nil {
			err = errors.Join(err, p.end(ctx, &record))
		}
	}
	return err
}

// Tidy ends the sandboxes of archived and deleted sessions, and removes the layers
// and blobs that nothing needs.
func (p *Pool) Tidy(ctx context.Context) error {
	doomed, err := p.Store.Doomed(ctx)
	for _, record := range doomed {
		switch _, noProvider := p.provider(&record); {
		case noProvider != nil: // the sandbox is left for a server that has its provider
		case record.Fate == store.Stop && record.Live:
			p.retire(record)
		default:
			err = errors.Join(err, p.end(ctx, &record))
		}
	}
	return errors.Join(err, p.dropStrays(ctx), p.adoptOrphans(ctx), p.pruneLayers(ctx), p.Store.Collect(ctx))
}

// retire runs end in the background, since the last save may take a long time.
func (p *Pool) retire(record store.Sandbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.retiring[record.ID] {
		return
	}
	p.retiring[record.ID] = true
	p.inBackground(func(ctx context.Context) error {
		err := p.end(ctx, &record)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.retiring, record.ID)
		return err
	})
}

func (p *Pool) end(ctx context.Context, record *store.Sandbox) error {
	taken, err := p.Store.Take(ctx, *record)
	if !taken {
		return err
	}
	s := p.enter(record.ID)
	defer p.leave(s)
	s.record.Store(record)
	return s.locked.with(ctx, func() error {
		defer p.forget(s)
		if _, err := p.saveBeforeStop(ctx, s); err != nil {
			return err
		}
		if record.Fate == store.Stop {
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

// forget frees the capacity of a slot that no turn will use again. The caller must be a user
// of the slot.
func (p *Pool) forget(s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeKept(s)
	p.setLive(s, false)
	p.admitWaiting()
}

// removeKept removes a slot from p.kept. It needs p.mu held.
func (p *Pool) removeKept(s *slot) {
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

// saveAndStop saves a sandbox's files and then stops it. No call may be running on the
// sandbox. If the stop kills background jobs, clients are told why.
func (p *Pool) saveAndStop(ctx context.Context, s *slot, why string) error {
	record := *s.record.Load()
	if err := p.logStop(ctx, s); err != nil {
		s.unlink() // so that the sandbox exits by itself if nobody tries again
		return err
	}
	jobs, err := p.saveBeforeStop(ctx, s)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if jobs > 0 {
		err = p.Store.TellUsers(ctx, record, func(hand wire.Hand) session.Entry {
			return warning("%s was stopped with %d background process(es) still running, because %s.", hand.Describe("The sandbox"), jobs, why)
		})
	}
	return errors.Join(err, p.stop(ctx, s))
}

// stop ends the processes of a sandbox whose slot is locked.
func (p *Pool) stop(ctx context.Context, s *slot) error {
	if err := p.stopProcesses(ctx, s); err != nil {
		return err
	}
	return p.Store.Stopped(ctx, s.id)
}
