package egress

import (
	"context"
	"crypto/x509"
	"net"
	"net/url"
)

// Config sets up a Gateway.
type Config struct {
	AllowPrivate []Exception

	// Upstream returns the corporate proxy for a URL, or nil to go direct.
	Upstream func(*url.URL) (*url.URL, error)

	// Roots verify hosts and the upstream proxy. Nil means the system's.
	Roots *x509.CertPool

	// Audit is called once for each request or tunnel, before it is sent. If it
	// fails, nothing is sent, and only a *Refusal is shown to the agent.
	Audit func(context.Context, Record) error

	// Resolver and Dial default to the system's. Dial gets an address that the
	// guard has passed, or the upstream proxy's host.
	Resolver Resolver
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
}

// A Gateway checks, records and makes outbound requests.
type Gateway struct {
	config   Config
	rules    []rule
	dnsCache dnsCache
	pools    pools // of the server's own requests; each sandbox has its own
}

// New returns a gateway, or what is wrong with an exception.
func New(config Config) (*Gateway, error) {
	if config.Resolver == nil {
		config.Resolver = net.DefaultResolver
	}
	if config.Dial == nil {
		config.Dial = new(net.Dialer).DialContext
	}
	g := &Gateway{config: config, dnsCache: dnsCache{resolver: config.Resolver}}
	for _, e := range config.AllowPrivate {
		r, err := e.parse()
		if err != nil {
			return nil, err
		}
		g.rules = append(g.rules, r)
	}
	return g, nil
}

// Close drops the idle connections of the server's own requests. A sandbox's
// connections end with its listener.
func (g *Gateway) Close() { g.pools.closeIdle() }
