package kubernetes

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"
)

const (
	// maxHandshakes is how many connections may be in their handshake at once.
	maxHandshakes = 64

	// silenceLimit is how long a link may be silent once a newer link exists. A healthy server
	// pings more than twice in that time.
	silenceLimit = 10 * time.Second
)

// A gate is a guest's listener, which authenticates connections. Commands can reach its port,
// and the guest treats any connection as a server: it stays alive for the connection and sends
// it the proxy's traffic. So Accept returns only the connections that have proved to be from a
// server.
type gate struct {
	net.Listener
	silence time.Duration

	authenticated chan net.Conn
	closed        chan struct{}
	latest        *serverConn
}

func newGate(l net.Listener, config *tls.Config, silence time.Duration) *gate {
	g := &gate{Listener: l, silence: silence, authenticated: make(chan net.Conn), closed: make(chan struct{})}
	go g.acceptLoop(config)
	return g
}

// acceptLoop accepts connections. It makes room for each by cancelling the oldest handshake, so
// that idle connections cannot keep a server out.
func (g *gate) acceptLoop(config *tls.Config) {
	defer close(g.closed)
	var cancels [maxHandshakes]context.CancelFunc
	for i := 0; ; i = (i + 1) % maxHandshakes {
		raw, err := g.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // a temporary shortage of descriptors or memory
			time.Sleep(100 * time.Millisecond)
			continue
		}
		if cancels[i] != nil {
			cancels[i]()
		}
		ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
		cancels[i] = cancel
		go g.admit(ctx, tls.Server(raw, config))
	}
}

func (g *gate) admit(ctx context.Context, conn *tls.Conn) {
	if conn.HandshakeContext(ctx) != nil {
		conn.Close()
		return
	}
	select {
	case g.authenticated <- conn:
	case <-g.closed:
		conn.Close()
	}
}

// Accept is for one caller at a time.
func (g *gate) Accept() (net.Conn, error) {
	select {
	case conn := <-g.authenticated:
		if g.latest != nil {
			g.latest.supersede()
		}
		g.latest = &serverConn{Conn: conn, silence: g.silence}
		return g.latest, nil
	case <-g.closed:
		return nil, net.ErrClosed
	}
}

// A serverConn ends if it falls silent after another server has connected. The kernel of a
// frozen server would otherwise keep the connection open forever, and block whatever waits on
// it.
type serverConn struct {
	net.Conn
	silence    time.Duration
	superseded atomic.Bool
}

func (c *serverConn) supersede() {
	c.superseded.Store(true)
	_ = c.SetReadDeadline(time.Now().Add(c.silence)) // which fails only if it has ended already
}

func (c *serverConn) Read(p []byte) (int, error) {
	if c.superseded.Load() {
		c.supersede()
	}
	return c.Conn.Read(p)
}
