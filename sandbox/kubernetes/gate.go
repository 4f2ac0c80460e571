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
	// maxStrangers is how many connections may be in their handshake at once.
	maxStrangers = 64

	// silenceLimit is how long a link may be silent once there is a later one. A
	// server that is well pings more than twice as often.
	silenceLimit = 10 * time.Second
)

// A gate is a guest's listener. Commands can reach its port, and to the guest any
// connection is a server, which it stays alive for and sends the proxy's traffic
// to. So Accept returns only those that have proved to be one.
type gate struct {
	net.Listener
	silence time.Duration

	proved chan net.Conn
	closed chan struct{}
	latest *serverConn
}

func newGate(l net.Listener, config *tls.Config, silence time.Duration) *gate {
	g := &gate{Listener: l, silence: silence, proved: make(chan net.Conn), closed: make(chan struct{})}
	go g.screen(config)
	return g
}

// screen makes room for each connection by ending the oldest handshake, so that
// idle ones cannot keep a server out.
func (g *gate) screen(config *tls.Config) {
	defer close(g.closed)
	var dismiss [maxStrangers]context.CancelFunc
	for i := 0; ; i = (i + 1) % maxStrangers {
		raw, err := g.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // a shortage of descriptors or memory, which passes
			time.Sleep(100 * time.Millisecond)
			continue
		}
		if dismiss[i] != nil {
			dismiss[i]()
		}
		ctx, cancel := context.WithTimeout(context.Background(), handshakeLimit)
		dismiss[i] = cancel
		go g.admit(ctx, tls.Server(raw, config))
	}
}

func (g *gate) admit(ctx context.Context, conn *tls.Conn) {
	if conn.HandshakeContext(ctx) != nil {
		conn.Close()
		return
	}
	select {
	case g.proved <- conn:
	case <-g.closed:
		conn.Close()
	}
}

// Accept is for one caller at a time.
func (g *gate) Accept() (net.Conn, error) {
	select {
	case conn := <-g.proved:
		if g.latest != nil {
			g.latest.supersede()
		}
		g.latest = &serverConn{Conn: conn, silence: g.silence}
		return g.latest, nil
	case <-g.closed:
		return nil, net.ErrClosed
	}
}

// A serverConn ends if it falls silent after another server has come. The kernel of a
// frozen server keeps its connection up for good, and with it whatever waits on that.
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
