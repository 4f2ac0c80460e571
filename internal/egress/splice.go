package egress

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	minBuffer = 16 << 10
	maxBuffer = 256 << 10

	// A half-close and a client that is gone look alike.
	halfClosedSilence = 5 * time.Minute
)

// pump copies until src ends. Its buffer grows only for a fast source.
func pump(dst io.Writer, src io.Reader) (readErr, writeErr error) {
	buf := make([]byte, minBuffer)
	for {
		n, err := src.Read(buf)
		if n > 0 {
			if _, err := dst.Write(buf[:n]); err != nil {
				return nil, err
			}
		}
		if err == io.EOF {
			return nil, nil
		}
		if err != nil {
			return err, nil
		}
		if n == len(buf) && n < maxBuffer {
			buf = make([]byte, 2*n)
		}
	}
}

// splice joins two connections until both directions have ended.
func splice(ctx context.Context, a, b io.ReadWriteCloser) {
	closeBoth := func() {
		b.Close()
		a.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()

	var active atomic.Bool
	ended := make(chan struct{}, 2)
	oneWay := func(dst, src io.ReadWriteCloser) {
		// After a failed write, dst may still have an answer to be read.
		readErr, _ := pump(dst, activityReader{src, &active})
		if readErr != nil {
			closeBoth()
		} else {
			_ = closeWrite(dst)
		}
		ended <- struct{}{}
	}
	go oneWay(a, b)
	go oneWay(b, a)

	<-ended
	for {
		select {
		case <-ended:
			return
		case <-time.After(halfClosedSilence):
			if !active.Swap(false) {
				return
			}
		}
	}
}

type activityReader struct {
	io.Reader
	active *atomic.Bool
}

func (w activityReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	w.active.Store(true)
	return n, err
}

// hijack takes a connection from net/http along with the bytes that net/http has read ahead.
func hijack(w http.ResponseWriter) (net.Conn, error) {
	conn, rw, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	early, _ := rw.Peek(rw.Reader.Buffered())
	return &prefixedConn{conn, early}, nil
}

// A prefixedConn first returns the bytes that were read too early.
type prefixedConn struct {
	net.Conn
	early []byte
}

func (c *prefixedConn) Read(p []byte) (int, error) {
	if len(c.early) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.early)
	c.early = c.early[n:]
	return n, nil
}

func (c *prefixedConn) CloseWrite() error { return closeWrite(c.Conn) }

// closeWrite falls back on Close, which for a sandbox's stream is a half-close.
func closeWrite(conn io.Closer) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}
