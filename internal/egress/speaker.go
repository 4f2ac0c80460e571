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

// A speaker is a connection whose first bytes can be awaited and looked at.
type speaker struct {
	prefixed
	spoke chan struct{} // closed at the first bytes, or at the end
	first []byte
	err   error
}

func listen(conn net.Conn) *speaker {
	s := &speaker{prefixed: prefixed{Conn: conn}, spoke: make(chan struct{})}
	go func() {
		defer close(s.spoke)
		buf := make([]byte, 4<<10)
		var n int
		n, s.err = conn.Read(buf)
		s.first = buf[:n]
		s.early = buf[:n]
	}()
	return s
}

func (s *speaker) wait(limit time.Duration) bool {
	select {
	case <-s.spoke:
		return true
	case <-time.After(limit):
		return false
	}
}

func (s *speaker) Read(p []byte) (int, error) {
	<-s.spoke
	if len(s.early) == 0 && s.err != nil {
		return 0, s.err
	}
	return s.prefixed.Read(p)
}

// scheme returns "https" for TLS, "http" for HTTP, and "" for silence or
// anything else.
func (s *speaker) scheme() string {
	select {
	case <-s.spoke:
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
