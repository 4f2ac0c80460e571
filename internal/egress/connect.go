package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
)

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

// A tunnel is a CONNECT request in progress.
type tunnel struct {
	*proxy
	link   *link
	conn   net.Conn
	target target
	via    *route
	denied error // the policy's refusal, from which a repository's paths are exempt
	record func(decision error) error
}

// connect serves a CONNECT request. It uses the sandbox's context, because a request's context
// ends at a half-close.
func (p *proxy) connect(ctx context.Context, l *link, w http.ResponseWriter, r *http.Request) {
	defer l.Close()
	conn, err := hijack(w)
	if err != nil {
		return
	}
	t := &tunnel{proxy: p, link: l, conn: conn}
	t.record = func(decision error) error {
		return p.audit(ctx, newRecord(p.client.Caller, r.Method, t.target, &url.URL{}), decision)
	}
	mustIntercept, err := t.authorize(ctx, r.RequestURI)
	if err == nil && mustIntercept {
		t.inspect(ctx)
		return
	}
	var remote net.Conn
	err = t.record(err)
	if err == nil {
		remote, err = p.dial(ctx, t.via)
	}
	if err != nil {
		t.decline(ctx, r.UserAgent(), err)
		return
	}
	_, _ = io.WriteString(conn, established) // splice will notice a broken connection
	splice(ctx, conn, remote)
}

// authorize checks the tunnel's target, and reports whether the proxy has to intercept the
// requests in the tunnel.
func (t *tunnel) authorize(ctx context.Context, authority string) (mustIntercept bool, err error) {
	if t.target, err = parseTarget(authority, 0); err != nil {
		return false, err
	}
	grant, err := t.grant(ctx)
	if err != nil {
		return false, err
	}
	t.denied = grant.check(t.target)
	repos := grant.repositoriesAt(t.target)
	downloads := len(grant.downloadsAt(ctx, t.target)) > 0
	if t.denied != nil && len(repos) == 0 && !downloads {
		return false, t.denied
	}
	t.via, err = t.route(ctx, t.client.Caller, "https", t.target)
	return t.denied != nil || downloads || len(grant.redactions(t.target)) > 0, err
}

// inspect serves a tunnel to a host that has a credential. TLS and HTTP are intercepted, and
// any other protocol is passed on.
func (t *tunnel) inspect(ctx context.Context) {
	if _, err := io.WriteString(t.conn, established); err != nil {
		return
	}
	client := newPeekConn(t.conn)
	if t.denied != nil || t.target.port == defaultPorts["https"] {
		client.wait(handshakeTimeout)
		t.intercept(ctx, client)
		return
	}
	if client.wait(serverFirstDelay) && client.scheme() != "" {
		t.intercept(ctx, client)
		return
	}

	// A silent client may be slow, or waiting for a greeting.
	err := t.record(nil)
	t.record = func(decision error) error { return decision }
	var remote net.Conn
	if err == nil {
		remote, err = t.dial(ctx, t.via)
	}
	if err != nil {
		writeError(t.conn, http.MethodConnect, err)
		return
	}
	server := newPeekConn(remote)
	select {
	case <-client.peeked:
	case <-server.peeked:
	}
	if client.scheme() == "" {
		splice(ctx, client, server)
		return
	}
	remote.Close()
	t.intercept(ctx, client)
}

// intercept serves the requests in a tunnel. The audit records those requests instead of the
// tunnel.
func (t *tunnel) intercept(ctx context.Context, client *peekConn) {
	var used atomic.Bool
	served := t.serveTunneled(ctx, client, func(w http.ResponseWriter, r *http.Request) {
		used.Store(true)
		t.forward(ctx, w, r, &t.target)
	})
	if !served {
		refusal := cmp.Or(t.denied, refuse("%s has a credential, so only HTTP and HTTPS may go there", t.target))
		writeError(t.conn, http.MethodConnect, t.record(refusal))
	} else if !used.Load() {
		_ = t.record(t.denied)
	}
}

// decline answers a CONNECT that failed. curl and git print only the status code of such an
// answer, so they get the error inside a tunnel that leads to no host.
func (t *tunnel) decline(ctx context.Context, userAgent string, cause error) {
	tool, _, _ := strings.Cut(userAgent, "/")
	if _, err := canonical(t.target.host); err != nil || tool != "curl" && tool != "git" {
		writeError(t.conn, http.MethodConnect, cause)
		return
	}
	// The guest reads the reason here, since it cannot see into the tunnel, and curl --fail prints no body.
	if _, err := io.WriteString(t.conn, "HTTP/1.1 200 "+explain(cause)+"\r\n\r\n"); err != nil {
		return
	}
	client := newPeekConn(t.conn)
	client.wait(greetingTimeout)
	served := t.serveTunneled(ctx, client, func(w http.ResponseWriter, r *http.Request) { reject(w, r, cause) })
	if !served {
		writeError(t.conn, http.MethodConnect, cause)
	}
}

// serveTunneled returns false if the client speaks neither TLS nor HTTP.
func (t *tunnel) serveTunneled(ctx context.Context, client *peekConn, handler http.HandlerFunc) bool {
	switch client.scheme() {
	case "http":
		t.link.serveHTTP(ctx, client, handler)
	case "https":
		conn := tls.Server(newBatcher(client), &tls.Config{
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return t.client.Authority.leaf(t.target.host) },
			// HTTP/1.1 is faster here and has a reason phrase. gRPC offers only h2.
			NextProtos:             []string{"http/1.1", "h2"},
			SessionTicketsDisabled: true, // their keys would die with the connection
		})
		t.link.serveHTTP(ctx, conn, handler)
	default:
		return false
	}
	return true
}
