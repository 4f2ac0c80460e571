package egress

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
)

const (
	maxActive  = 512 // of a sandbox's connections, and of its requests
	maxWaiting = 4096
)

// A Client is a sandbox as its proxy sees it. All fields are required.
type Client struct {
	Caller
	Authority *Authority

	// Grant is asked for each tunnel and each request, so that a rotation or a
	// new policy takes hold at once. The text of its error is shown to no one.
	Grant func(context.Context) (*Grant, error)
}

// Serve runs one sandbox's proxy until l fails, and then closes the connections that it
// accepted. A connection that has no CloseWrite must half-close on Close.
func (g *Gateway) Serve(l net.Listener, c Client) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	p := &proxy{
		Gateway: g, client: c,
		conns: make(slots, maxActive), requests: make(slots, maxActive), signedBodies: make(slots, maxLargeSignedBodies),
	}
	// Accepting goes on at the limit, or a failed listener would go unnoticed.
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		if p.accepted.Load() >= maxActive+maxWaiting {
			conn.Close()
			continue
		}
		p.accepted.Add(1)
		go p.serve(ctx, conn)
	}
}

type proxy struct {
	*Gateway
	client Client

	accepted        atomic.Int64
	conns, requests slots
	signedBodies    slots
	outbound        pools // not shared, as some hosts tie a login to a connection
}

func (p *proxy) serve(ctx context.Context, conn net.Conn) {
	defer func() {
		if p.accepted.Add(-1) == 0 {
			p.outbound.closeIdle()
		}
	}()
	defer conn.Close()
	if !p.conns.acquire(ctx) {
		return
	}
	defer p.conns.release()

	l := newLink(conn)
	defer context.AfterFunc(ctx, l.abort)()
	defer l.linger()
	l.serveHTTP(ctx, l, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			p.connect(ctx, l, w, r)
		} else {
			p.forward(ctx, w, r, nil)
		}
	})
}

var errNoGrant = &Refusal{Reason: "the server could not read this session's networking and credentials: try again"}

func (p *proxy) grant(ctx context.Context) (*Grant, error) {
	grant, err := p.client.Grant(ctx)
	if err != nil || grant == nil {
		return nil, errNoGrant
	}
	return grant, nil
}

// serveHTTP serves conn, which is the link or a layer on it, until the link closes.
func (l *link) serveHTTP(ctx context.Context, conn net.Conn, handler http.HandlerFunc) {
	server := &http.Server{
		Handler:                      handler,
		BaseContext:                  func(net.Listener) context.Context { return ctx },
		DisableGeneralOptionsHandler: true,
		ReadHeaderTimeout:            handshakeTimeout,
		IdleTimeout:                  idleTimeout,
		MaxHeaderBytes:               maxHeader,
		ErrorLog:                     log.New(io.Discard, "", 0), // or a sandbox could fill the log
	}
	_ = server.Serve(&oneConn{conn, conn.LocalAddr()}) // returns at the second Accept
	<-l.closed
}

// oneConn is a listener that has a single connection.
type oneConn struct {
	conn net.Conn
	addr net.Addr
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	conn, l.conn = l.conn, nil
	if conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.addr }

type slots chan struct{}

func (s slots) acquire(ctx context.Context) bool {
	select {
	case s <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s slots) release() { <-s }
