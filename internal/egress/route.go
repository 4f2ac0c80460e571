package egress

import (
	"context"
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// A route says how to reach a target that the address guard has allowed. Only the route's
// addresses are dialled, so a name cannot be rebound to another address after the check.
type route struct {
	target
	addrs    []netip.Addr
	proxy    *url.URL // if set, this upstream proxy is dialled instead
	excepted bool     // exceptions cover wherever the route may lead
}

// route is the address guard: it resolves a target, and refuses the non-public addresses that
// no exception covers. The scheme picks the upstream proxy.
func (g *Gateway) route(ctx context.Context, c Caller, scheme string, t target) (*route, error) {
	proxy, err := g.upstreamFor(scheme, t)
	if err != nil {
		return nil, err
	}
	addrs, err := g.dnsCache.lookup(ctx, t.host, proxy != nil)
	if err != nil {
		return nil, err
	}
	r := &route{target: t, proxy: proxy, excepted: g.hasException(c, t, netip.Addr{})}
	if len(addrs) == 0 {
		if !r.excepted && isInternalName(t.host) {
			return nil, refuse("%s is a name on a private network: the server's operator can allow it with --allow-private %s", t.host, t)
		}
		return r, nil
	}

	var refusal error
	r.excepted = true
	for _, addr := range addrs {
		excepted := g.hasException(c, t, addr)
		if kind := kindOf(addr); kind != "" && !excepted {
			refusal = refuse("%s is %s address: the server's operator can allow it with --allow-private %s", t.host, kind, t)
			continue
		}
		r.addrs = append(r.addrs, addr)
		r.excepted = r.excepted && excepted
	}
	// An upstream proxy picks the address itself, so all must pass.
	if len(r.addrs) == 0 || proxy != nil && refusal != nil {
		return nil, refusal
	}
	return r, nil
}

func (g *Gateway) hasException(c Caller, t target, addr netip.Addr) bool {
	return slices.ContainsFunc(g.rules, func(r rule) bool { return r.appliesTo(c) && r.appliesToTarget(t, addr) })
}

// isInternalName reports whether a name cannot be on the public internet.
func isInternalName(host string) bool {
	dot := strings.LastIndex(host, ".")
	return dot < 0 || slices.Contains([]string{"internal", "local", "localdomain", "localhost", "arpa", "svc", "lan", "corp", "home"}, host[dot+1:])
}

func (g *Gateway) upstreamFor(scheme string, t target) (*url.URL, error) {
	if addr, _ := fixedAddress(t.host); g.config.Upstream == nil || addr.IsLoopback() {
		return nil, nil
	}
	proxy, err := g.config.Upstream(&url.URL{Scheme: scheme, Host: t.authority(scheme)})
	// The cause is left out, as it may quote the proxy's password.
	if err != nil || proxy != nil && (defaultPorts[proxy.Scheme] == 0 || proxy.Hostname() == "") {
		return nil, &failure{errors.New("the server's upstream proxy is not an http or https URL: its operator should check HTTPS_PROXY and HTTP_PROXY")}
	}
	return proxy, nil
}
