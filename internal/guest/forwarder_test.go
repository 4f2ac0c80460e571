package guest

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/yamux"
)

// serverFor attaches a link to a forwarder, and returns the server's side of it.
func serverFor(t *testing.T, o *forwarder) net.Listener {
	ours, theirs := net.Pipe()
	cfg := yamux.DefaultConfig()
	cfg.LogOutput = io.Discard
	server, _ := newMux(yamux.Client, ours, cfg)
	hand, _ := newMux(yamux.Server, theirs, cfg)
	t.Cleanup(o.use(hand))
	t.Cleanup(func() { server.Close() })
	return outbound{server}
}

func connectThrough(t *testing.T, o *forwarder, l func() net.Listener) (command *net.TCPConn, server net.Conn) {
	address, err := o.open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { o.listener.Close() })
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if server, err = l().Accept(); err != nil {
		t.Fatal(err)
	}
	return conn.(*net.TCPConn), server
}

func TestAConnectionWaitsForALinkAndCanEndOneWay(t *testing.T) {
	o := newForwarder(0)
	command, server := connectThrough(t, o, func() net.Listener { return serverFor(t, o) })
	_, _ = io.WriteString(command, "question")
	_ = command.CloseWrite()
	if got, err := io.ReadAll(server); string(got) != "question" || err != nil {
		t.Fatalf("the server got %q, %v", got, err)
	}
	_, _ = io.WriteString(server, "answer")
	server.Close()
	if got, err := io.ReadAll(command); string(got) != "answer" || err != nil {
		t.Errorf("the command got %q, %v", got, err)
	}
}

// The proxy gives up on a stream that has ended and takes nothing more.
func TestACommandThatGoesAwayInADownloadEndsItsStream(t *testing.T) {
	o := newForwarder(0)
	command, server := connectThrough(t, o, func() net.Listener { return serverFor(t, o) })
	go func() { _, _ = server.Write(make([]byte, 16<<20)) }()
	_, err := command.Read(make([]byte, 1))
	check(t, err)
	command.Close()
	check(t, server.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := server.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v", err)
	}
}

func TestALostLinkDoesNotLookLikeTheEndOfADownload(t *testing.T) {
	o := newForwarder(0)
	l := serverFor(t, o)
	command, server := connectThrough(t, o, func() net.Listener { return l })
	// The download must have begun. Until then, a connection that loses its link waits for the next.
	_, err := io.WriteString(server, "x")
	check(t, err)
	check(t, command.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = command.Read(make([]byte, 1))
	check(t, err)
	l.Close()
	if _, err := io.ReadAll(command); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the download ended with %v, not with a reset", err)
	}
}
