package hands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/wakeful/wakeful/internal/hands/install"
	"github.com/wakeful/wakeful/internal/quota/fair"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	maxBuilds, maxBuildsPerTenant = 4, 3 // at once: in all, and for one tenant
	buildLimit                    = time.Hour
)

// A build is one layer being built. All sandboxes that wait for the layer share it.
type build struct {
	waiters int
	cancel  context.CancelFunc // called when the last waiter leaves
	done    chan struct{}
	err     error
}

// awaitLayer returns once a sandbox's layer exists, and builds the layer if need be.
func (p *Pool) awaitLayer(ctx context.Context, record store.Sandbox) error {
	provider, _ := p.provider(&record) // cannot fail for a sandbox that is starting
	layerer, ok := sandbox.As[sandbox.Layerer](provider)
	if !ok {
		return fmt.Errorf("%w: this server's sandbox provider cannot install packages", sandbox.ErrSetup)
	}
	p.mu.Lock()
	b := p.builds[record.Layer]
	if b == nil || b.waiters == 0 {
		b = p.startBuild(layerer, record, b)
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

// startBuild starts a build, which first waits for any abandoned build of the same layer to
// end. It needs p.mu held.
func (p *Pool) startBuild(layerer sandbox.Layerer, record store.Sandbox, abandoned *build) *build {
	ctx, cancel := context.WithCancel(fair.For(p.ctx, record.Tenant))
	b := &build{cancel: cancel, done: make(chan struct{})}
	p.builds[record.Layer] = b
	share := cmp.Or(p.tenantBuilders[record.Tenant], &fair.Gate{Limit: maxBuildsPerTenant})
	p.tenantBuilders[record.Tenant] = share
	p.building.Go(func() {
		if abandoned != nil {
			<-abandoned.done
		}
		b.err = p.build(ctx, layerer, record, share)
		p.mu.Lock()
		defer p.mu.Unlock()
		close(b.done)
		if p.builds[record.Layer] == b {
			delete(p.builds, record.Layer)
		}
	})
	return b
}

func (p *Pool) build(ctx context.Context, layerer sandbox.Layerer, record store.Sandbox, share *fair.Gate) error {
	spec := sandbox.Spec{Image: record.Image, Layer: record.Layer}
	if has, err := layerer.HasLayer(ctx, spec); has || err != nil {
		return err
	}
	recipe, err := p.Store.Recipe(ctx, record)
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
	record.Building = true
	record.InstallingProgram = new(atomic.Bool)
	return layerer.BuildLayer(ctx, spec, func(link sandbox.Hand) error {
		p.serveProxy(link, record)
		if err := p.configureNetwork(ctx, link, record); err != nil {
			return err
		}
		return installRecipe(ctx, link, recipe, record.InstallingProgram)
	})
}

// installRecipe runs the set-up script only after the registries have been closed again. Otherwise
// the script could reach them, by leaving a job running or by putting its own npm on PATH. The
// environment's packages can come first, since listing any requires access to the registries.
func installRecipe(ctx context.Context, link sandbox.Hand, recipe store.Recipe, installingProgram *atomic.Bool) error {
	if err := install.Packages(ctx, link, &recipe.Packages); err != nil {
		return err
	}
	if recipe.Program != nil {
		installingProgram.Store(true)
		err := install.Program(ctx, link, recipe.Program)
		installingProgram.Store(false)
		if err != nil {
			return err
		}
	}
	return install.Setup(ctx, link, recipe.Setup)
}

func (p *Pool) pruneLayers(ctx context.Context) error {
	stale, err := p.Store.StaleLayers(ctx)
	for name, providerName := range stale {
		if layerer, ok := sandbox.As[sandbox.Layerer](p.providerNamed(providerName)); ok { // otherwise the layer is left for a server that has the provider
			if failure := layerer.RemoveLayer(ctx, name); failure != nil {
				err = errors.Join(err, failure)
				continue
			}
			err = errors.Join(err, p.Store.ForgetLayer(ctx, name))
		}
	}
	return err
}
