package kubernetes

import (
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// openGate returns one, and what links to it as a server and returns the gate's end.
func openGate(t *testing.T, silence time.Duration) (_ *gate, link func() net.Conn) {
	t.Helper()
	server, own := newKey(), newKey()
	inner, err := pinnedTLSConfig(own, server.Public().(ed25519.PublicKey))
	must(t, err)
	outer, err := pinnedTLSConfig(server, own.Public().(ed25519.PublicKey))
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	g := newGate(l, inner, silence)
	t.Cleanup(func() { g.Close() })
	return g, func() net.Conn {
		conn, err := tls.Dial("tcp", l.Addr().String(), outer)
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		accepted, err := g.Accept()
		must(t, err)
		if accepted.RemoteAddr().String() != conn.LocalAddr().String() {
			t.Fatal("the gate let a stranger in")
		}
		return accepted
	}
}

func TestIdleStrangersDoNotKeepAServerOut(t *testing.T) {
	g, link := openGate(t, time.Minute)
	var strangers []net.Conn
	for range maxHandshakes {
		conn, err := net.Dial("tcp", g.Addr().String())
		must(t, err)
		defer conn.Close()
		strangers = append(strangers, conn)
	}
	must(t, strangers[0].SetReadDeadline(time.Now().Add(handshakeTimeout-time.Second)))
	link()
	if _, err := strangers[0].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the oldest stranger got %v", err)
	}
}

func TestASilentLinkEndsOnceThereIsALaterOne(t *testing.T) {
	_, link := openGate(t, time.Millisecond)
	frozen, ended := link(), make(chan error)
	go func() {
		_, err := frozen.Read(make([]byte, 1))
		ended <- err
	}()
	select {
	case err := <-ended:
		t.Fatalf("the only link ended: %v", err)
	case <-time.After(50 * time.Millisecond):
	}
	link()
	if err := <-ended; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the frozen link got %v", err)
	}
}
