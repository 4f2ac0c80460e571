package egress

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"
)

const (
	maxHeader   = 256 << 10
	idleTimeout = 90 * time.Second
)

// A poolKey holds all that made a connection acceptable, so that no request reuses a
// connection that it could not have dialled.
type poolKey struct {
	exceptions string // a byte for each rule: whether it applies to the caller
	excepted   bool
	http2      bool
	verbatim   bool // add no Accept-Encoding, and decode nothing
}

func (g *Gateway) exceptionsOf(c Caller) string {
	set := make([]byte, len(g.rules))
	for i, r := range g.rules {
		if r.appliesTo(c) {
			set[i] = 1
		}
	}
	return string(set)
}

type pools struct {
	mu         sync.Mutex
	transports map[poolKey]*http.Transport
}

func (p *pools) get(g *Gateway, key poolKey) *http.Transport {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.transports == nil {
		p.transports = map[poolKey]*http.Transport{}
	}
	if p.transports[key] == nil {
		p.transports[key] = g.newTransport(key)
	}
	return p.transports[key]
}

func (p *pools) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.transports {
		t.CloseIdleConnections()
	}
}

// A hop tells a transport, through the request's context, where to dial.
type hop struct {
	*route
	forwarded bool // plain HTTP handed to the upstream proxy, as few proxies will tunnel to port 80
}

type hopKey struct{}

func (g *Gateway) newTransport(key poolKey) *http.Transport {
	return &http.Transport{
		Proxy: func(req *http.Request) (*url.URL, error) {
			if h := req.Context().Value(hopKey{}).(hop); h.forwarded {
				// Always http, because dialProxy does the TLS.
				return &url.URL{Scheme: "http", User: h.proxy.User, Host: h.proxy.Host}, nil
			}
			return nil, nil
		},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			h := ctx.Value(hopKey{}).(hop)
			if h.forwarded {
				return g.dialProxy(ctx, h.proxy)
			}
			return g.dial(ctx, h.route)
		},
		TLSClientConfig:        &tls.Config{RootCAs: g.config.Roots},
		TLSHandshakeTimeout:    handshakeTimeout,
		ForceAttemptHTTP2:      key.http2,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: time.Minute},
		DisableCompression:     key.verbatim,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: maxHeader,
		MaxIdleConns:           256,
		MaxIdleConnsPerHost:    32,
		IdleConnTimeout:        idleTimeout,
	}
}

// send makes one request along a route, and follows no redirect.
func send(transport *http.Transport, r *route, req *http.Request) (*http.Response, error) {
	forwarded := r.proxy != nil && req.URL.Scheme == "http" && req.Header.Get("Upgrade") == ""
	h := hop{r, forwarded}
	out := req.Clone(context.WithValue(req.Context(), hopKey{}, h))
	out.Trailer = req.Trailer // filled in when the body ends
	// The certificate is checked against the name that the policy allowed.
	out.URL.Host = r.authority(out.URL.Scheme)
	if h.forwarded {
		return sendThrough(transport, r.proxy, out)
	}
	return transport.RoundTrip(out)
}
