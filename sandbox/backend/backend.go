// Package backend turns any place that can run a Linux program into a [sandbox.Provider].
//
// The guest is the part of Wakeful that runs inside a sandbox. It has the tools, runs
// each call at most once, takes checkpoints, fills /mnt and carries the commands'
// connections to the proxy. It needs nothing from outside but one byte stream to a server.
//
// A [Backend] therefore has little to do: it starts the guest somewhere, dials it, and
// ends it. [NewProvider] adds the rest. [Guest] gives the command line that starts the
// guest. Wakeful's local and Docker providers are backends too.
package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/sandbox"
)

// A Backend runs guests. It must be safe for concurrent use, though one server never
// overlaps two operations on one sandbox. An id is 1 to 200 letters, digits and underscores.
//
// A sandbox outlives the server that created it, so a backend should find it by its id
// alone and keep nothing about it in memory.
//
// A backend may also implement [Explainer], and the optional interfaces of package sandbox.
type Backend interface {
	// Create starts a new guest over the files that the sandbox has, if it has any.
	// It first ends an earlier guest, which may be there but not answer. It need not
	// wait until the new guest listens.
	Create(ctx context.Context, spec sandbox.Spec) error

	// Dial returns a new stream to the sandbox's guest. The stream must outlast ctx,
	// and closing it must end a Read or Write that is waiting.
	//
	// If there is no guest, the error must wrap [sandbox.ErrNotRunning], which leads to
	// Create. No other error may wrap it, or a transient fault would end the sandbox's
	// processes.
	Dial(ctx context.Context, id string) (io.ReadWriteCloser, error)

	// Stop ends the guest and all of its commands, and returns once they are gone. It keeps
	// the files if it can; otherwise the next guest gets them from the last checkpoint.
	// Stopping a sandbox that is not running is no error.
	Stop(ctx context.Context, id string) error

	// Destroy is Stop, and also removes the files. Destroying a sandbox that does not
	// exist is no error.
	Destroy(ctx context.Context, id string) error
}

// An Explainer is a [Backend] that can tell why a new guest does not answer, such as from
// the guest's standard error. Without it, a start that has failed takes 30 seconds to say so.
type Explainer interface {
	// Explain returns the error to report in place of cause. It returns nil if the
	// guest may still be starting, and the guest is then dialled again.
	Explain(ctx context.Context, id string, cause error) error
}

// startLimit is how long after Create a guest may take to answer.
const startLimit = 30 * time.Second

// A Provider is the [sandbox.Provider] of a backend's sandboxes.
type Provider struct {
	Backend
}

var _ sandbox.Provider = (*Provider)(nil)

// NewProvider returns the provider whose sandboxes b runs.
func NewProvider(b Backend) *Provider { return &Provider{b} }

// Tools implements [sandbox.Provider].
func (*Provider) Tools() []sandbox.Tool { return guest.Tools() }

// Provision implements [sandbox.Provider]. A guest that does not answer is replaced.
func (p *Provider) Provision(ctx context.Context, spec sandbox.Spec) (sandbox.Hand, error) {
	if err := guest.CheckID(spec.ID); err != nil {
		return nil, err
	}
	link, err := p.join(ctx, spec.ID)
	if errors.Is(err, sandbox.ErrNotRunning) {
		link, err = p.start(ctx, spec)
	}
	if err != nil {
		return nil, fmt.Errorf("provision sandbox %s: %w", spec.ID, err)
	}
	return link, nil
}

// Start creates a guest, replacing any existing guest, and returns a link to it. It is for a
// backend's own use, such as to try out its settings or to build a layer.
func (p *Provider) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Hand, error) {
	if err := guest.CheckID(spec.ID); err != nil {
		return nil, err
	}
	link, err := p.start(ctx, spec)
	if err != nil {
		return nil, err
	}
	return link, nil
}

// Join implements [sandbox.Provider].
func (p *Provider) Join(ctx context.Context, id string) (sandbox.Hand, error) {
	if err := guest.CheckID(id); err != nil {
		return nil, err
	}
	link, err := p.join(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("join sandbox %s: %w", id, err)
	}
	return link, nil
}

// Stop implements [sandbox.Provider].
func (p *Provider) Stop(ctx context.Context, id string) error {
	if err := guest.CheckID(id); err != nil {
		return err
	}
	if err := p.Backend.Stop(ctx, id); err != nil {
		return fmt.Errorf("stop sandbox %s: %w", id, err)
	}
	return nil
}

// Destroy implements [sandbox.Provider].
func (p *Provider) Destroy(ctx context.Context, id string) error {
	if err := guest.CheckID(id); err != nil {
		return err
	}
	if err := p.Backend.Destroy(ctx, id); err != nil {
		return fmt.Errorf("destroy sandbox %s: %w", id, err)
	}
	return nil
}

// errNoGreeting is for a guest that could be dialled, and then did not say who it is.
var errNoGreeting = fmt.Errorf("%w", sandbox.ErrNotRunning)

// join links to a guest that may have been running for long. A guest that any node can
// reach lies across a network, so one failed greeting does not show that it has ended.
func (p *Provider) join(ctx context.Context, id string) (*guest.Link, error) {
	link, err := p.link(ctx, id)
	if _, roams := sandbox.As[sandbox.Roamer](p.Backend); roams && errors.Is(err, errNoGreeting) {
		return p.link(ctx, id)
	}
	return link, err
}

// link dials a guest and greets it.
func (p *Provider) link(ctx context.Context, id string) (*guest.Link, error) {
	stream, err := p.Dial(ctx, id)
	if err != nil {
		return nil, err
	}
	link, err := guest.Attach(ctx, stream)
	switch {
	case err == nil:
		return link, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return nil, fmt.Errorf("%w: %w", errNoGreeting, err)
}

// start creates a guest and links to it. It stops a guest that does not answer. If ctx ends
// first, the guest is left for the server that takes the session over.
func (p *Provider) start(ctx context.Context, spec sandbox.Spec) (*guest.Link, error) {
	if err := guest.CheckSpec(spec); err != nil {
		return nil, err
	}
	if err := p.Create(ctx, spec); err != nil {
		return nil, err
	}
	link, err := p.awaitGuest(ctx, spec.ID)
	if err != nil && ctx.Err() == nil {
		return nil, errors.Join(err, p.Backend.Stop(ctx, spec.ID))
	}
	return link, err
}

// awaitGuest dials a new guest until it answers.
func (p *Provider) awaitGuest(ctx context.Context, id string) (*guest.Link, error) {
	explainer, explains := sandbox.As[Explainer](p.Backend)
	deadline := time.Now().Add(startLimit)
	for pause := time.Millisecond; ; pause = min(pause+pause/4, 500*time.Millisecond) {
		link, err := p.link(ctx, id)
		if !errors.Is(err, sandbox.ErrNotRunning) {
			return link, err
		}
		if explains {
			if reason := explainer.Explain(ctx, id, err); reason != nil {
				return nil, reason
			}
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%v after it was created, %w", startLimit, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
