package egress

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/wakeful/wakeful/internal/egress/redact"
)

// An exchange is one request of a sandbox and its answer.
type exchange struct {
	in, out *http.Request
	target  target
	via     *route
	upload  upload

	signature  *signature        // set if a placeholder has signed it for AWS
	git        bool              // it is on a repository's paths
	download   *Policy           // the sandbox's policy, if it is for a registry's file
	used       []string          // ids of credentials
	redactions map[string]string // secrets to redact from the response, and what replaces each
	redactor   *redact.Replacer
}

// forward serves a request, which either came through a tunnel to a target or names its own
// target. ctx is the sandbox's context.
func (p *proxy) forward(ctx context.Context, w http.ResponseWriter, r *http.Request, tunnel *target) {
	if !p.requests.acquire(r.Context()) {
		panic(http.ErrAbortHandler)
	}
	defer p.requests.release()
	if hasLargeSignedBody(r) {
		if !p.signedBodies.acquire(r.Context()) {
			panic(http.ErrAbortHandler)
		}
		defer p.signedBodies.release()
	}

	x := &exchange{in: r}
	err := p.prepare(x, tunnel)
	rec := newRecord(p.client.Caller, r.Method, x.target, r.URL)
	rec.Credentials = slices.Compact(slices.Sorted(slices.Values(x.used)))
	err = p.audit(ctx, rec, err)
	if err != nil {
		reject(w, r, err)
		return
	}

	_ = http.NewResponseController(w).EnableFullDuplex() // an answer may begin before the request ends
	key := poolKey{excepted: x.via.excepted, http2: r.ProtoMajor == 2, verbatim: true}
	resp, err := send(p.outbound.get(p.Gateway, key), x.via, x.out)
	if r.ProtoMajor == 1 && r.ContentLength != 0 && !x.upload.ended.Load() {
		w.Header().Set("Connection", "close") // the unread rest of the body would block the next request
	}
	if err == nil {
		resp, err = p.followDownload(x, resp)
	}
	if err == nil {
		defer resp.Body.Close()
		err = x.relayResponse(ctx, w, resp)
	}
	if err != nil {
		http.Error(w, explain(err), statusOf(err))
	}
}

// prepare checks a request against the rules, and builds the outbound request.
func (p *proxy) prepare(x *exchange, tunnel *target) error {
	ctx := x.in.Context()
	scheme, err := x.setTarget(tunnel)
	if err != nil {
		return err
	}
	grant, err := p.grant(ctx)
	if err != nil {
		return err
	}
	x.copyRequest(scheme)
	repo := grant.repositoryFor(x.target, x.out)
	x.git = repo != nil
	if !x.git && x.admitDownload(grant) {
		x.download = &grant.Policy
	} else if !x.git {
		if err := grant.check(x.target); err != nil {
			return err
		}
	}
	if x.via, err = p.route(ctx, p.client.Caller, scheme, x.target); err != nil {
		return err
	}
	x.redactions = grant.redactions(x.target)
	mayHaveSecrets := scheme == "https" || x.via.excepted
	if mayHaveSecrets && !x.git {
		x.signature, err = x.findSignature(forHeaders(grant.secretsAt(x.target)))
	}
	if err := cmp.Or(err, x.restrict()); err != nil {
		return err
	}
	if mayHaveSecrets {
		err = x.addCredentials(grant, repo)
	}
	x.redactor = redact.Secrets(x.redactions)
	return err
}

// setTarget sets the target. In a tunnel, every name that the request gives must match the tunnel's
// target, or a shared front end could deliver a secret to another of its customers.
func (x *exchange) setTarget(tunnel *target) (scheme string, err error) {
	r := x.in
	if tunnel == nil {
		if !r.URL.IsAbs() {
			x.target.host = printable(r.Host, maxHost)
			return "", refuse("this is a proxy: send an absolute URL, or CONNECT")
		}
		x.target, err = targetOf(r.URL)
		return r.URL.Scheme, err
	}
	x.target = *tunnel
	scheme = "http"
	if r.Method == http.MethodConnect || r.URL.Opaque != "" {
		return "", refuse("a request inside the tunnel to %s must name a path", tunnel)
	}
	names := []string{r.Host}
	if r.TLS != nil {
		scheme = "https"
		names = append(names, r.TLS.ServerName)
	}
	for _, name := range names {
		if parsed, err := parseTarget(name, tunnel.port); name != "" && (err != nil || parsed != *tunnel) {
			return "", refuse("the request names %s inside a tunnel to %s: the TLS name, the Host header and the tunnel must agree", printable(name, maxHost), tunnel)
		}
	}
	return scheme, nil
}

func (x *exchange) copyRequest(scheme string) {
	r := x.in
	x.out = (&http.Request{
		Method:        r.Method,
		URL:           &url.URL{Scheme: scheme, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery},
		Host:          r.Host,
		Header:        r.Header.Clone(),
		ContentLength: r.ContentLength,
		Trailer:       r.Trailer,
	}).WithContext(r.Context())
	if r.ContentLength != 0 {
		x.upload.body = r.Body
		x.out.Body = io.NopCloser(&x.upload)
	}

	h := x.out.Header
	dropHopByHop(h)
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		h.Set("Te", "trailers")
	}
	if r.Method == http.MethodGet && r.ContentLength == 0 && isWebSocket(r.Header) {
		setWebSocket(h)
	}
	if h["User-Agent"] == nil {
		h.Set("User-Agent", "") // or net/http adds its own
	}
}

// restrict changes the request so that the response comes in a form that can be searched for
// secrets.
func (x *exchange) restrict() error {
	h := x.out.Header
	if strings.EqualFold(x.out.Method, http.MethodTrace) && (len(x.redactions) > 0 || x.via.proxy != nil) {
		return refuse("TRACE is not allowed to %s, because it could echo a credential", x.target)
	}
	if len(x.redactions) > 0 {
		// Some hosts answer HEAD with a body, and net/http logs what it finds on an idle
		// connection. Only our own binary is sure to discard that log.
		x.out.Close = x.out.Method == http.MethodHead
		limitEncodings(h)
		dropped := []string{"Request-Range", "Sec-Websocket-Extensions", "Grpc-Accept-Encoding"}
		if !x.readsObject() {
			if x.signature != nil && h.Get("Range") != "" { // the client would take the whole for the range
				return errSignedRange
			}
			dropped = append(dropped, "Range", "If-Range")
		}
		for _, name := range dropped {
			h.Del(name)
		}
	}
	return nil
}

func dropHopByHop(h http.Header) {
	for _, list := range h["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range []string{"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade"} {
		h.Del(name)
	}
}

// An upload is a request's body that tells whether it has been read to its end.
type upload struct {
	body  io.Reader
	ended atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	if u.ended.Load() {
		return 0, io.EOF // net/http may have closed the body by now
	}
	n, err := u.body.Read(p)
	u.ended.Store(err == io.EOF)
	return n, err
}
