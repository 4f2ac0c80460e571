package egress

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
)

type credentialKey struct{}

// WithCredential names, for the audit, the credential that requests made with
// the context carry.
func WithCredential(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, credentialKey{}, id)
}

// Transport makes the server's own requests for a caller. Each request, and so each hop of a
// redirect, passes the policy, the guard and the audit. The error of a forbidden one unwraps
// to a *Refusal. Transports are cheap: the gateway keeps the connections.
func (g *Gateway) Transport(c Caller, p Policy) http.RoundTripper {
	return &transport{g, c, p}
}

type transport struct {
	*Gateway
	caller Caller
	policy Policy
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	r, err := t.admit(req)
	if err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	key := poolKey{exceptions: t.exceptionsOf(t.caller), excepted: r.excepted, http2: true}
	resp, err := send(t.pools.get(t.Gateway, key), r, req)
	if err != nil {
		return nil, err
	}
	resp.Request = req
	return resp, nil
}

func (t *transport) admit(req *http.Request) (r *route, err error) {
	ctx := req.Context()
	to, err := targetOf(req.URL)
	if err == nil {
		err = t.policy.check(to)
	}
	if err == nil {
		r, err = t.serverRoute(ctx, t.caller, req.URL.Scheme, to)
	}
	rec := newRecord(t.caller, cmp.Or(req.Method, http.MethodGet), to, req.URL)
	if id, _ := ctx.Value(credentialKey{}).(string); id != "" {
		rec.Credentials = []string{id}
	}
	return r, t.audit(ctx, rec, err)
}

// serverRoute is the address guard for the server's own requests. It adds the rule that a
// webhook must use https, except on the operator's own networks.
func (g *Gateway) serverRoute(ctx context.Context, c Caller, scheme string, to target) (*route, error) {
	r, err := g.route(ctx, c, scheme, to)
	if err == nil && c.Purpose == Webhook && scheme != "https" && !r.excepted {
		return nil, refuse("a webhook needs an https URL, unless the server's operator names its host with --allow-private %s", to)
	}
	return r, err
}

// Check says why requests to a URL would be refused. It does not look up the host of an https
// URL, because that name need not exist yet.
func (g *Gateway) Check(ctx context.Context, c Caller, u *url.URL) error {
	to, err := targetOf(u)
	if addr, _ := fixedAddress(to.host); err == nil && (addr.IsValid() || u.Scheme != "https") {
		_, err = g.serverRoute(ctx, c, u.Scheme, to)
	}
	return err
}
