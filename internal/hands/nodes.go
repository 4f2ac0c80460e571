package hands

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/sandbox"
)

// When several nodes share a database, a sandbox can move from one node to another. This
// file handles sandboxes that have left this node, and those that other nodes have left
// behind.

// isRoamer reports whether any node can reach the provider's sandboxes.
func isRoamer(provider sandbox.Provider) bool {
	_, ok := sandbox.As[sandbox.Roamer](provider)
	return ok
}

// stopProcesses ends the processes of a locked slot's sandbox, unless another node has taken
// the sandbox over.
func (p *Pool) stopProcesses(ctx context.Context, s *slot) error {
	s.unlink()
	if isRoamer(p.providerOf(s)) {
		if here, err := p.Store.Here(ctx, s.id); !here {
			return err
		}
	}
	return p.providerOf(s).Stop(ctx, s.id)
}

// dropStrays cleans up strays: the local remains of sandboxes that other nodes have taken
// over. Their commands must not keep running after the model has been told that they were
// lost.
func (p *Pool) dropStrays(ctx context.Context) error {
	strays, err := p.Store.Strays(ctx, "")
	for _, stray := range strays {
		s := p.enter(stray.ID)
		err = errors.Join(err, s.locked.with(ctx, func() error {
			still, err := p.Store.Strays(ctx, s.id) // the sandbox may have come back to this node
			if len(still) == 0 {
				return err
			}
			if err := p.dropStray(ctx, s, still[0]); err != nil {
				return err
			}
			p.freeStray(s)
			still[0].Obsolete = still[0].Obsolete || isRoamer(p.providerNamed(stray.Provider))
			return p.Store.Cleared(ctx, still[0])
		}))
		p.leave(s)
	}
	return err
}

// providerNamed returns nil if this server lacks the provider.
func (p *Pool) providerNamed(name string) sandbox.Provider {
	provider, _ := p.provider(&store.Sandbox{Provider: name})
	return provider
}

// dropStray stops the stray in a locked slot, or destroys it if it is obsolete. A sandbox
// that any node can reach is only unlinked.
func (p *Pool) dropStray(ctx context.Context, s *slot, stray store.Stray) error {
	s.unlink()
	switch provider := p.providerNamed(stray.Provider); {
	case provider == nil || isRoamer(provider):
		return nil
	case stray.Obsolete:
		return provider.Destroy(ctx, s.id)
	default:
		return provider.Stop(ctx, s.id)
	}
}

// freeStray frees a stray's capacity, unless a turn on this node is about to take the
// sandbox back.
func (p *Pool) freeStray(s *slot) {
	if s.record.Load() == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeKept(s)
	if s.users == 1 {
		p.setLive(s, false)
		p.admitWaiting()
	}
}

// adoptOrphans links to the idle sandboxes that a departed node left behind and that any
// node can reach. Without a link they would exit by themselves.
func (p *Pool) adoptOrphans(ctx context.Context) error {
	if p.Temporary || !isRoamer(p.Provider) && !slices.ContainsFunc(slices.Collect(maps.Values(p.Named)), isRoamer) {
		return nil
	}
	orphans, err := p.Store.Orphans(ctx)
	for _, record := range orphans {
		if p.Live() >= p.MaxLive || !isRoamer(p.providerNamed(record.Provider)) {
			continue
		}
		taken, failure := p.Store.Take(ctx, record)
		if !taken {
			err = errors.Join(err, failure)
			continue
		}
		s := p.enter(record.ID)
		s.record.Store(&record)
		p.adopting.Go(func() {
			s.locked <- struct{}{}
			p.mu.Lock()
			p.setLive(s, true)
			inUse := s.users > 1
			p.mu.Unlock()
			if inUse { // a turn has come, and makes its own link
				<-s.locked
				p.leave(s)
				return
			}
			s.unlink()
			p.adopt(p.ctx, s, false)
		})
	}
	return err
}
