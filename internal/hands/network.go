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

// attach gives a locked slot its hand, and serves that for as long as the link
// is up: background jobs use the network between turns too.
func (p *Pool) attach(s *slot, hand sandbox.Hand) {
	s.hand = hand
	s.mirror.Store(mounts.New(hand))
	p.serve(hand, *s.box.Load())
}

func (p *Pool) serve(hand sandbox.Hand, box store.Sandbox) {
	if link := guestOf(hand); link != nil && p.Proxy != nil {
		p.background.Go(func() { p.Proxy.Serve(p.ctx, link.Outbound(), box) })
	}
}

// wire readies a hand for a call. Placeholders are read each time, since a grip
// can outlast many turns.
func (h *hold) wire(ctx context.Context, hand sandbox.Hand) error {
	return h.pool.wire(ctx, hand, *h.slot.box.Load())
}

func (p *Pool) wire(ctx context.Context, hand sandbox.Hand, box store.Sandbox) error {
	link := guestOf(hand)
	if link == nil || p.Proxy == nil {
		return nil
	}
	network, err := p.Proxy.Network(ctx, box)
	if err == nil {
		link.SetNetwork(network)
	}
	return err
}
