package hands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wakeful/wakeful/internal/hands/install"
	"github.com/wakeful/wakeful/internal/quota/fair"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	maxBuilds, maxBuildsEach = 4, 3 // at once: in all, and for one tenant
	buildLimit               = time.Hour
)

// A build is the making of one layer, for all who wait for it.
type build struct {
	waiters int
	cancel  context.CancelFunc // for when there are none
	done    chan struct{}
	err     error
}

// awaitLayer returns once a sandbox's layer is there.
func (p *Pool) awaitLayer(ctx context.Context, box store.Sandbox) error {
	provider, _ := p.provider(&box) // which a sandbox that is starting is known to have
	layerer, ok := sandbox.As[sandbox.Layerer](provider)
	if !ok {
		return fmt.Errorf("%w: this server's sandbox provider cannot install packages", sandbox.ErrSetup)
	}
	p.mu.Lock()
	b := p.builds[box.Layer]
	if b == nil || b.waiters == 0 {
		b = p.begin(layerer, box, b)
	}
	b.waiters++
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		b.waiters--
		if b.waiters == 0 {
			b.cancel()
		}
	}()
	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// begin starts a build, once any abandoned one of the same layer has ended. The caller holds the lock.
func (p *Pool) begin(layerer sandbox.Layerer, box store.Sandbox, abandoned *build) *build {
	ctx, cancel := context.WithCancel(fair.For(p.ctx, box.Tenant))
	b := &build{cancel: cancel, done: make(chan struct{})}
	p.builds[box.Layer] = b
	share := cmp.Or(p.shares[box.Tenant], &fair.Gate{Limit: maxBuildsEach})
	p.shares[box.Tenant] = share
	p.building.Go(func() {
		if abandoned != nil {
			<-abandoned.done
		}
		b.err = p.build(ctx, layerer, box, share)
		p.mu.Lock()
		defer p.mu.Unlock()
		close(b.done)
		if p.builds[box.Layer] == b {
			delete(p.builds, box.Layer)
		}
	})
	return b
}

func (p *Pool) build(ctx context.Context, layerer sandbox.Layerer, box store.Sandbox, share *fair.Gate) error {
	spec := sandbox.Spec{Image: box.Image, Layer: box.Layer}
	if has, err := layerer.HasLayer(ctx, spec); has || err != nil {
		return err
	}
	recipe, err := p.Store.Recipe(ctx, box)
	if err != nil {
		return err
	}
	for _, gate := range []*fair.Gate{share, &p.builders} {
		pass, err := gate.Enter(ctx)
		if err != nil {
			return err
		}
		defer pass.Done()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, buildLimit, fmt.Errorf("%w: it took longer than %v", sandbox.ErrSetup, buildLimit))
	defer cancel()
	box.Building = true
	return layerer.BuildLayer(ctx, spec, func(link sandbox.Hand) error {
		p.serve(link, box)
		if err := p.wire(ctx, link, box); err != nil {
			return err
		}
		return install.Run(ctx, link, &recipe.Packages, recipe.Setup)
	})
}

func (p *Pool) pruneLayers(ctx context.Context) error {
	stale, err := p.Store.StaleLayers(ctx)
	for name, providerName := range stale {
		if layerer, ok := sandbox.As[sandbox.Layerer](p.named(providerName)); ok { // or else it waits for a server that has that
			if failure := layerer.RemoveLayer(ctx, name); failure != nil {
				err = errors.Join(err, failure)
				continue
			}
			err = errors.Join(err, p.Store.ForgetLayer(ctx, name))
		}
	}
	return err
}
