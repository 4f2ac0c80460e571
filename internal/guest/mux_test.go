package guest

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/hashicorp/yamux"
)

// A slowClose holds yamux between the start of its Close and that of its streams.
type slowClose struct {
	net.Conn
	release chan struct{}
}

func (c slowClose) Close() error {
	<-c.release
	return c.Conn.Close()
}

func TestWaitingStreamsDoNotSpinWhileTheirLinkCloses(t *testing.T) {
	ours, theirs := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, theirs) }()
	conn := slowClose{ours, make(chan struct{})}
	defer close(conn.release)
	m, err := newMux(yamux.Client, conn, yamux.DefaultConfig())
	check(t, err)
	stream, err := m.OpenStream()
	check(t, err)

	ended := make(chan error, 2)
	for _, op := range []func([]byte) (int, error){proxyStream{stream, m}.Read, proxyStream{stream, m}.Write} {
		go func() {
			_, err := op(make([]byte, 1<<20))
			ended <- err
		}()
	}
	for waiting := 0; waiting < 2; time.Sleep(time.Millisecond) {
		waiting = 0
		for range m.waiting.Range {
			waiting++
		}
	}
	go m.Close()
	for range 2 {
		select {
		case err := <-ended:
			if err == nil {
				t.Error("a stream outlived its link")
			}
		case <-time.After(time.Minute):
			t.Fatal("a stream waits for yamux to close it")
		}
	}
}
