package egress

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"
)

const (
	dialTimeout      = 30 * time.Second
	handshakeTimeout = 30 * time.Second
	dialStagger      = 250 * time.Millisecond
	maxDials         = 8
)

// dial returns a connection to a route's target.
func (g *Gateway) dial(ctx context.Context, r *route) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if r.proxy != nil {
		conn, err = g.dialThrough(ctx, r.proxy, r.target)
	} else {
		conn, err = g.dialFirst(ctx, r.addrs, r.port)
	}
	if err != nil {
		return nil, &failure{fmt.Errorf("cannot connect to %s: %w", r.target, err)}
	}
	return conn, nil
}

// dialFirst races addresses, each with a head start over the next, so that a
// dead one costs little.
func (g *Gateway) dialFirst(ctx context.Context, addrs []netip.Addr, port int) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	addrs = alternate(addrs)
	won := make(chan net.Conn)
	lost := make(chan error, len(addrs))
	attempt := func(addr netip.Addr) {
		conn, err := g.config.Dial(ctx, "tcp", netip.AddrPortFrom(addr, uint16(port)).String())
		if err != nil {
			lost <- err
			return
		}
		select {
		case won <- conn:
		case <-ctx.Done():
			conn.Close()
			lost <- ctx.Err()
		}
	}

	var first error
	for started, failed := 0, 0; failed < len(addrs); {
		var next <-chan time.Time
		if started < len(addrs) {
			go attempt(addrs[started])
			started++
			next = time.After(dialStagger)
		}
		select {
		case conn := <-won:
			return conn, nil
		case err := <-lost:
			first = cmp.Or(first, err)
			failed++
		case <-next:
		}
	}
	return nil, first
}

// alternate takes up to maxDials addresses from the two families in turn.
func alternate(addrs []netip.Addr) (mixed []netip.Addr) {
	var preferred, other []netip.Addr
	for _, addr := range addrs {
		if addr.Is4() == addrs[0].Is4() {
			preferred = append(preferred, addr)
		} else {
			other = append(other, addr)
		}
	}
	for i := range addrs {
		if i < len(preferred) {
			mixed = append(mixed, preferred[i])
		}
		if i < len(other) {
			mixed = append(mixed, other[i])
		}
	}
	return mixed[:min(len(mixed), maxDials)]
}
