package guest

import (
	"context"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
)

// A forwarder is the sandbox's end of the egress proxy. It turns each connection to the
// proxy's address into a stream on the newest link, and looks only at whether the proxy refuses
// it. While there is no link, connections wait.
type forwarder struct {
	port     int
	refusals refusals

	mu       sync.Mutex
	changed  sync.Cond
	links    []*mux
	listener net.Listener
}

func newForwarder(port int) *forwarder {
	o := &forwarder{port: port}
	o.changed.L = &o.mu
	return o
}

// open returns the proxy's address. The first call of open starts listening there.
func (o *forwarder) open() (string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.listener != nil {
		return o.listener.Addr().String(), nil
	}
	var plain net.ListenConfig
	plain.SetMultipathTCP(false) // probing for it would slow a sandbox's first call
	l, err := plain.Listen(context.Background(), "tcp", "127.0.0.1:"+strconv.Itoa(o.port))
	if err != nil {
		return "", err
	}
	go serveEach(l, func(conn *net.TCPConn) {
		stream := o.stream()
		go relay(conn, stream, o.refusals.watch(stream))
	})
	o.listener = l
	return l.Addr().String(), nil
}

// serveEach passes on a listener's connections for as long as the guest runs. It takes one at
// a time, so that connections for which the server has no room wait in the kernel.
func serveEach(l net.Listener, serve func(*net.TCPConn)) {
	conns := make(chan net.Conn)
	go func() {
		defer close(conns)
		_ = accept(context.Background(), l, conns) // it fails only if the listener is closed
	}()
	for conn := range conns {
		serve(conn.(*net.TCPConn))
	}
}

// use sends connections over a link until the function returned is called.
func (o *forwarder) use(link *mux) (stop func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.links = append(o.links, link)
	o.changed.Broadcast()
	return func() { o.drop(link) }
}

func (o *forwarder) drop(link *mux) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.links = slices.DeleteFunc(o.links, func(l *mux) bool { return l == link })
}

// stream opens a stream on the newest working link, and waits if there is none.
func (o *forwarder) stream() proxyStream {
	for {
		o.mu.Lock()
		for len(o.links) == 0 {
			o.changed.Wait()
		}
		link := o.links[len(o.links)-1]
		o.mu.Unlock()
		stream, err := link.OpenStream()
		if err == nil {
			return proxyStream{stream, link}
		}
		o.drop(link)
	}
}

// relay copies in both directions, and passes on each side's EOF. It reads the stream through answers.
func relay(conn *net.TCPConn, stream proxyStream, answers io.Reader) {
	defer conn.Close()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		defer stream.Close() // a half-close: reading continues
		_, _ = io.Copy(stream, conn)
	}()
	_, err := io.Copy(conn, answers)
	if err != nil || stream.mux.IsClosed() {
		_ = conn.SetLinger(0) // a download that is cut short must not look complete
		return
	}
	_ = conn.CloseWrite()
	<-sent
}
