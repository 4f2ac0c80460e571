package egress

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	lingerTime  = 5 * time.Second
	lingerBytes = 16 << 20

	// A stream has no reset, so a client that is gone looks like one that has half-closed and
	// stopped reading. stallTime limits a write to such a client.
	stallTime = time.Minute
)

var longAgo = time.Unix(1, 0)

// A link makes a sandbox's stream behave like a socket: Close ends pending
// reads and writes, and CloseWrite is the half-close.
type link struct {
	net.Conn
	closed  chan struct{}
	ended   atomic.Bool // the client has half-closed
	reading sync.Mutex
	mu      sync.Mutex // orders deadlines and Close
}

func newLink(conn net.Conn) *link { return &link{Conn: conn, closed: make(chan struct{})} }

func (l *link) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

func (l *link) Read(p []byte) (int, error) {
	l.reading.Lock()
	defer l.reading.Unlock()
	if l.isClosed() {
		return 0, net.ErrClosed
	}
	n, err := l.Conn.Read(p)
	// net/http ends a read with a deadline after each request, and crypto/tls survives only a
	// timeout that calls itself temporary. yamux's timeout does not.
	if isTimeout(err) {
		err = os.ErrDeadlineExceeded
	}
	if errors.Is(err, io.EOF) && !l.ended.Swap(true) {
		_ = l.SetWriteDeadline(time.Now().Add(stallTime)) // for a write that is already stuck
	}
	return n, err
}

func (l *link) Write(p []byte) (int, error) {
	if l.ended.Load() {
		_ = l.SetWriteDeadline(time.Now().Add(stallTime))
	}
	return l.Conn.Write(p)
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

func (l *link) SetDeadline(t time.Time) error      { return l.ifOpen(l.Conn.SetDeadline, t) }
func (l *link) SetReadDeadline(t time.Time) error  { return l.ifOpen(l.Conn.SetReadDeadline, t) }
func (l *link) SetWriteDeadline(t time.Time) error { return l.ifOpen(l.Conn.SetWriteDeadline, t) }

func (l *link) ifOpen(set func(time.Time) error, t time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isClosed() {
		return net.ErrClosed
	}
	return set(t)
}

func (l *link) CloseWrite() error { return closeWrite(l.Conn) }

// Close ends pending reads and writes, and leaves the stream open for [link.linger].
func (l *link) Close() error {
	return l.ifOpen(func(t time.Time) error {
		close(l.closed)
		return l.Conn.SetDeadline(t)
	}, longAgo)
}

// linger discards what the client is still sending after Close, since many clients read an
// early answer only when they have sent their request.
func (l *link) linger() {
	if l.CloseWrite() != nil {
		return
	}
	l.reading.Lock()
	defer l.reading.Unlock()
	if l.Conn.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.CopyN(io.Discard, l.Conn, lingerBytes)
	}
}

func (l *link) abort() {
	l.Close()
	l.Conn.Close()
}
