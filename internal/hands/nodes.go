package hands

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/sandbox"
)

// What follows from sharing a database: sandboxes go on without this node, and come to it.

func roams(provider sandbox.Provider) bool {
	_, ok := sandbox.As[sandbox.Roamer](provider)
	return ok
}

// halt ends the processes of a locked slot's sandbox, unless they are another node's by now.
func (p *Pool) halt(ctx context.Context, s *slot) error {
	s.unlink()
	if roams(p.providerOf(s)) {
		if here, err := p.Store.Here(ctx, s.id); !here {
			return err
		}
	}
	return p.providerOf(s).Stop(ctx, s.id)
}

// dropStrays ends what is left here of the sandboxes that other nodes have taken. Their
// commands must not run on behind the back of a model that was told of their loss.
func (p *Pool) dropStrays(ctx context.Context) error {
	strays, err := p.Store.Strays(ctx, "")
	for _, stray := range strays {
		s := p.enter(stray.ID)
		err = errors.Join(err, s.locked.with(ctx, func() error {
			still, err := p.Store.Strays(ctx, s.id) // or has it come back?
			if len(still) == 0 {
				return err
			}
			if err := p.drop(ctx, s, still[0]); err != nil {
				return err
			}
			p.vacate(s)
			still[0].Obsolete = still[0].Obsolete || roams(p.named(stray.Provider))
			return p.Store.Cleared(ctx, still[0])
		}))
		p.leave(s)
	}
	return err
}

// named returns nil if this server lacks that provider.
func (p *Pool) named(name string) sandbox.Provider {
	provider, _ := p.provider(&store.Sandbox{Provider: name})
	return provider
}

// drop deals with the stray in a locked slot.
func (p *Pool) drop(ctx context.Context, s *slot, stray store.Stray) error {
	s.unlink()
	switch provider := p.named(stray.Provider); {
	case provider == nil || roams(provider):
		return nil
	case stray.Obsolete:
		return provider.Destroy(ctx, s.id)
	default:
		return provider.Stop(ctx, s.id)
	}
}

// vacate frees a stray's place, unless a turn here is about to take the sandbox back.
func (p *Pool) vacate(s *slot) {
	if s.box.Load() == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unkeep(s)
	if s.users == 1 {
		p.count(s, false)
		p.seatWaiting()
	}
}

// adoptOrphans links to the idle sandboxes that a node has left and that any can reach,
// which would otherwise end by themselves.
func (p *Pool) adoptOrphans(ctx context.Context) error {
	if p.Temporary || !roams(p.Provider) && !slices.ContainsFunc(slices.Collect(maps.Values(p.Named)), roams) {
		return nil
	}
	orphans, err := p.Store.Orphans(ctx)
	for _, box := range orphans {
		if p.Live() >= p.MaxLive || !roams(p.named(box.Provider)) {
			continue
		}
		if taken, failure := p.Store.Take(ctx, box); !taken {
			err = errors.Join(err, failure)
			continue
		}
		s := p.enter(box.ID)
		s.box.Store(&box)
		p.adopting.Go(func() {
			s.locked <- struct{}{}
			p.mu.Lock()
			p.count(s, true)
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
