package guest

import (
	"net"
	"time"
)

const (
	// maxStreams bounds what a guest can make us hold, closed streams included.
	maxStreams = 640

	// drainLimit is how long a command may take to read the rest of a closed stream.
	drainLimit = 10 * time.Minute
)

// Outbound returns the connections that the sandbox's commands make to the
// proxy. Closing it closes the link.
func (l *Link) Outbound() net.Listener { return outbound{l.mux} }

type outbound struct{ *mux }

func (o outbound) Accept() (net.Conn, error) {
	for o.NumStreams() > maxStreams && !o.IsClosed() {
		time.Sleep(50 * time.Millisecond)
	}
	stream, err := o.AcceptStream()
	if err != nil {
		return nil, net.ErrClosed
	}
	return proxyStream{stream, o.mux}, nil
}
