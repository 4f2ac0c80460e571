package guest

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// A mux is a yamux session that can be closed quickly with hundreds of proxy streams open.
// Blocked reads and writes spin until yamux has closed their streams, and that many of them
// starve yamux for tens of seconds. So a mux first ends them with a deadline.
type mux struct {
	*yamux.Session
	ended   atomic.Bool
	waiting sync.Map // of *pendingIO
}

// newMux takes yamux.Client or yamux.Server as its side.
func newMux(side func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error), conn io.ReadWriteCloser, cfg *yamux.Config) (m *mux, err error) {
	m = &mux{}
	m.Session, err = side(muxConn{conn, m}, cfg)
	return m, err
}

func (m *mux) Close() error {
	m.end()
	return m.Session.Close()
}

func (m *mux) end() {
	m.ended.Store(true)
	for w := range m.waiting.Range {
		_ = w.(*pendingIO).stream.SetDeadline(time.Unix(1, 0))
	}
}

// A muxConn is a mux's connection. It notices when yamux ends the session by itself.
type muxConn struct {
	io.ReadWriteCloser
	mux *mux
}

func (t muxConn) Read(p []byte) (int, error) {
	n, err := t.ReadWriteCloser.Read(p)
	if err != nil {
		t.mux.end()
	}
	return n, err
}

func (t muxConn) Close() error {
	t.mux.end()
	return t.ReadWriteCloser.Close()
}

// A proxyStream carries one connection of a command.
type proxyStream struct {
	*yamux.Stream
	mux *mux
}

type pendingIO struct{ stream *yamux.Stream }

func (s proxyStream) Read(p []byte) (int, error)  { return s.do(s.Stream.Read, p) }
func (s proxyStream) Write(p []byte) (int, error) { return s.do(s.Stream.Write, p) }

func (s proxyStream) do(op func([]byte) (int, error), p []byte) (int, error) {
	w := &pendingIO{s.Stream}
	s.mux.waiting.Store(w, nil)
	defer s.mux.waiting.Delete(w)
	if s.mux.ended.Load() {
		return 0, net.ErrClosed
	}
	return op(p)
}
