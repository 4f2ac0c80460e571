package guest

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// A mux is a yamux session that can end with hundreds of proxy streams open.
// Reads and writes that are waiting spin until yamux has closed their streams,
// and so many of them starve it for tens of seconds. A deadline ends them first.
type mux struct {
	*yamux.Session
	ended   atomic.Bool
	waiting sync.Map // of *wait
}

// newMux takes yamux.Client or yamux.Server as its side.
func newMux(side func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error), conn io.ReadWriteCloser, cfg *yamux.Config) (m *mux, err error) {
	m = &mux{}
	m.Session, err = side(trunk{conn, m}, cfg)
	return m, err
}

func (m *mux) Close() error {
	m.end()
	return m.Session.Close()
}

func (m *mux) end() {
	m.ended.Store(true)
	for w := range m.waiting.Range {
		_ = w.(*wait).stream.SetDeadline(time.Unix(1, 0))
	}
}

// A trunk is a mux's connection. It sees the ends that yamux comes to by itself.
type trunk struct {
	io.ReadWriteCloser
	mux *mux
}

func (t trunk) Read(p []byte) (int, error) {
	n, err := t.ReadWriteCloser.Read(p)
	if err != nil {
		t.mux.end()
	}
	return n, err
}

func (t trunk) Close() error {
	t.mux.end()
	return t.ReadWriteCloser.Close()
}

// A proxyStream carries one connection of a command.
type proxyStream struct {
	*yamux.Stream
	mux *mux
}

type wait struct{ stream *yamux.Stream }

func (s proxyStream) Read(p []byte) (int, error)  { return s.do(s.Stream.Read, p) }
func (s proxyStream) Write(p []byte) (int, error) { return s.do(s.Stream.Write, p) }

func (s proxyStream) do(op func([]byte) (int, error), p []byte) (int, error) {
	w := &wait{s.Stream}
	s.mux.waiting.Store(w, nil)
	defer s.mux.waiting.Delete(w)
	if s.mux.ended.Load() {
		return 0, net.ErrClosed
	}
	return op(p)
}
