package egress

import (
	"net"
	"regexp"
	"time"
)

const (
	serverFirstDelay = 250 * time.Millisecond
	greetingTimeout  = 5 * time.Second
)

var requestLine = regexp.MustCompile(`^(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|TRACE) /`)

// A peekConn is a connection whose first bytes can be awaited and looked at.
type peekConn struct {
	prefixedConn
	peeked chan struct{} // closed when the first bytes arrive, or the connection ends
	first  []byte
	err    error
}

func newPeekConn(conn net.Conn) *peekConn {
	s := &peekConn{prefixedConn: prefixedConn{Conn: conn}, peeked: make(chan struct{})}
	go func() {
		defer close(s.peeked)
		buf := make([]byte, 4<<10)
		var n int
		n, s.err = conn.Read(buf)
		s.first = buf[:n]
		s.early = buf[:n]
	}()
	return s
}

func (s *peekConn) wait(limit time.Duration) bool {
	select {
	case <-s.peeked:
		return true
	case <-time.After(limit):
		return false
	}
}

func (s *peekConn) Read(p []byte) (int, error) {
	<-s.peeked
	if len(s.early) == 0 && s.err != nil {
		return 0, s.err
	}
	return s.prefixedConn.Read(p)
}

// scheme returns "https" for TLS, "http" for HTTP, and "" for silence or
// anything else.
func (s *peekConn) scheme() string {
	select {
	case <-s.peeked:
	default:
		return ""
	}
	switch {
	// Any type of record, since a server may skip an alert before the hello.
	case len(s.first) > 0 && s.first[0] >= 20 && s.first[0] <= 24:
		return "https"
	case requestLine.Match(s.first):
		return "http"
	}
	return ""
}
