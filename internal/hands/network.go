package hands

import (
	"context"
	"net"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/hands/mounts"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/sandbox"
)

// A Proxy is the sandboxes' way out.
type Proxy interface {
	// Serve answers a sandbox's connections until l fails.
	Serve(ctx context.Context, l net.Listener, box store.Sandbox)

	// Network returns what a sandbox needs to use the proxy.
	Network(ctx context.Context, box store.Sandbox) (guest.Network, error)
}

// A wired hand sends its commands' connections over its link, as our own
// daemon does.
type wired interface {
	Outbound() net.Listener
	SetNetwork(guest.Network)
}

// attach gives a locked slot its hand, and serves that for as long as the link
// is up: background jobs use the network between turns too.
func (p *Pool) attach(s *slot, link sandbox.Hand) {
	s.hand = link
	s.mirror.Store(mounts.New(link))
	p.serve(link, *s.box.Load())
}

func (p *Pool) serve(link sandbox.Hand, box store.Sandbox) {
	if w, ok := link.(wired); ok && p.Proxy != nil {
		p.background.Go(func() { p.Proxy.Serve(p.ctx, w.Outbound(), box) })
	}
}

// wire readies a hand for a call. Placeholders are read each time, since a grip
// can outlast many turns.
func (h *hold) wire(ctx context.Context, link sandbox.Hand) error {
	return h.pool.wire(ctx, link, *h.slot.box.Load())
}

func (p *Pool) wire(ctx context.Context, link sandbox.Hand, box store.Sandbox) error {
	w, ok := link.(wired)
	if !ok || p.Proxy == nil {
		return nil
	}
	network, err := p.Proxy.Network(ctx, box)
	if err == nil {
		w.SetNetwork(network)
	}
	return err
}
