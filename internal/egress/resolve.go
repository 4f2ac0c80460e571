package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"
)

// LocalHost and its subdomains name the server's own machine. A sandbox's
// localhost is the sandbox.
const LocalHost = "host.wakeful.internal"

const (
	lookupTimeout = 15 * time.Second
	// A network with a corporate proxy may never answer for outside names.
	proxiedLookupTimeout = 3 * time.Second

	dnsCacheTTL   = 10 * time.Second
	maxDNSEntries = 1024
)

// A Resolver looks names up, as a *net.Resolver does.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// fixedAddress returns the address of a host that needs no lookup.
func fixedAddress(host string) (netip.Addr, bool) {
	if host == "localhost" || host == LocalHost || strings.HasSuffix(host, "."+LocalHost) {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	}
	addr, err := netip.ParseAddr(host)
	return addr, err == nil
}

// A dnsCache keeps DNS answers briefly, because every request is checked, even a request that
// will reuse an open connection.
type dnsCache struct {
	resolver Resolver

	mu      sync.Mutex
	entries map[string]dnsEntry
}

type dnsEntry struct {
	addrs   []netip.Addr
	expires time.Time
}

// lookup resolves a host. For a proxied host, a failed lookup is not an error, and returns no
// address.
func (d *dnsCache) lookup(ctx context.Context, host string, proxied bool) ([]netip.Addr, error) {
	if addr, ok := fixedAddress(host); ok {
		return []netip.Addr{addr}, nil
	}
	d.mu.Lock()
	known := d.entries[host]
	d.mu.Unlock()
	if time.Now().Before(known.expires) && (proxied || len(known.addrs) > 0) {
		return known.addrs, nil
	}

	timeout := lookupTimeout
	if proxied {
		timeout = proxiedLookupTimeout
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	found, err := d.resolver.LookupNetIP(limited, "ip", host)
	if ctx.Err() != nil { // a cancelled lookup must not be cached as "no address"
		return nil, ctx.Err()
	}
	if len(found) == 0 && !proxied {
		return nil, lookupError(host, err)
	}
	var addrs []netip.Addr
	for _, addr := range found {
		addrs = append(addrs, addr.Unmap())
	}
	d.remember(host, addrs)
	return addrs, nil
}

func (d *dnsCache) remember(host string, addrs []netip.Addr) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.entries == nil || len(d.entries) >= maxDNSEntries {
		d.entries = map[string]dnsEntry{}
	}
	d.entries[host] = dnsEntry{addrs, time.Now().Add(dnsCacheTTL)}
}

// lookupError leaves out the address of the name server.
func lookupError(host string, err error) error {
	cause := "no such host"
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		cause = dns.Err[strings.LastIndex(dns.Err, ":")+1:]
	} else if err != nil {
		cause = err.Error()
	}
	return &failure{fmt.Errorf("cannot look up %s: %s", host, strings.TrimSpace(cause))}
}
