package hands

import (
	"context"
	"net"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/hands/mounts"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/sandbox"
)

// A Proxy carries the sandboxes' outbound traffic.
type Proxy interface {
	// Serve answers a sandbox's connections until l fails.
	Serve(ctx context.Context, l net.Listener, record store.Sandbox)

	// Network returns what a sandbox needs to use the proxy.
	Network(ctx context.Context, record store.Sandbox) (guest.Network, error)
}

// attach gives a locked slot its hand, and serves the hand's outbound traffic for as long as
// the link is up: background jobs use the network between turns too.
func (p *Pool) attach(s *slot, hand sandbox.Hand) {
	s.hand = hand
	s.syncer.Store(mounts.New(hand))
	p.serveProxy(hand, *s.record.Load())
}

func (p *Pool) serveProxy(hand sandbox.Hand, record store.Sandbox) {
	if link := guestOf(hand); link != nil && p.Proxy != nil {
		p.proxying.Go(func() { p.Proxy.Serve(p.ctx, link.Outbound(), record) })
	}
}

// configureNetwork gives a hand its proxy settings before a call. Placeholders are read each
// time, since a [SessionSandboxes] can last for many turns.
func (h *handle) configureNetwork(ctx context.Context, hand sandbox.Hand) error {
	return h.pool.configureNetwork(ctx, hand, *h.slot.record.Load())
}

func (p *Pool) configureNetwork(ctx context.Context, hand sandbox.Hand, record store.Sandbox) error {
	link := guestOf(hand)
	if link == nil || p.Proxy == nil {
		return nil
	}
	network, err := p.Proxy.Network(ctx, record)
	if err == nil {
		link.SetNetwork(network)
	}
	return err
}
