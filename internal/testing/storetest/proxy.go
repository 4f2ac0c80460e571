package storetest

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"testing"
)

// A Proxy stands between a test's store and PostgreSQL, so that the test can
// take the database away without disturbing others.
type Proxy struct {
	URL string // of the database, through the proxy

	listener net.Listener

	mu          sync.Mutex
	thawed      sync.Cond
	cut, frozen bool
	lose        []byte
	conns       []net.Conn
}

// NewProxy returns a proxy to a database that lasts as long as the test.
func NewProxy(t testing.TB, database string) *Proxy {
	t.Helper()
	p, err := StartProxy(database)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// StartProxy returns one that lasts until Close.
func StartProxy(database string) (*Proxy, error) {
	u, err := url.Parse(database)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	target := u.Host
	u.Host = listener.Addr().String()
	p := &Proxy{URL: u.String(), listener: listener}
	p.thawed.L = &p.mu
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, target)
		}
	}()
	return p, nil
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	p.listener.Close()
	p.Cut()
}

// Cut closes all connections, and each new one at once.
func (p *Proxy) Cut() { p.set(true, false) }

// Freeze keeps connections open, and passes nothing on.
func (p *Proxy) Freeze() { p.set(false, true) }

// Mend ends a cut or a freeze.
func (p *Proxy) Mend() { p.set(false, false) }

func (p *Proxy) set(cut, frozen bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = cut
	p.frozen = frozen
	if cut {
		for _, conn := range p.conns {
			conn.Close()
		}
	}
	p.thawed.Broadcast()
}

// LoseCommit lets the next transaction that sends text commit, and closes its
// connection in place of the answer.
func (p *Proxy) LoseCommit(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lose = []byte(text)
}

func (p *Proxy) serve(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	p.mu.Lock()
	p.conns = append(p.conns, client, server)
	p.mu.Unlock()

	doomed := false
	go p.pipe(server, client, func(data []byte) bool {
		if p.lose != nil && bytes.Contains(data, p.lose) {
			doomed = true
			p.lose = nil
		}
		return true
	})
	p.pipe(client, server, func(data []byte) bool { return !doomed || !bytes.Contains(data, []byte("COMMIT")) })
}

// pipe copies for as long as pass agrees, which it calls with p.mu held.
func (p *Proxy) pipe(to, from net.Conn, pass func([]byte) bool) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		p.mu.Lock()
		for p.frozen {
			p.thawed.Wait()
		}
		open := err == nil && !p.cut && pass(buffer[:n])
		p.mu.Unlock()
		if !open {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
