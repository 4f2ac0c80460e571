package api

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/quota/fair"
	"github.com/wakeful/wakeful/internal/service/refusal"
)

// The memory that requests hold is bounded for each tenant and for the node. The amounts
// count stored or sent bytes. Decoding and encoding make a few copies of those.
const (
	// uncounted is about what a connection costs anyway. Smaller requests never wait.
	uncounted = 64 << 10

	downloadBytes = 1 << 20 // a download holds one chunk at a time
	contextBytes  = 8 << 20 // for the harness's state, from which a model request is rebuilt

	// Imports are limited by number and not by size, because a small compressed archive can
	// hold a very large entry.
	importsPerTenant = 4
	maxImports       = 6
	importWait       = 2 * fair.StallLimit
)

// inFlight has a budget for each kind of request, so that long transfers delay no page.
type inFlight struct {
	reads, downloads, bodies, imports fair.Budget
}

func newInFlight() *inFlight {
	return &inFlight{
		reads:     fair.Budget{Share: 32 << 20, Total: 256 << 20, Free: uncounted},
		downloads: fair.Budget{Share: 64 << 20, Total: 256 << 20, Free: uncounted},
		bodies:    fair.Budget{Share: 64 << 20, Total: 256 << 20, Free: uncounted},
		imports:   fair.Budget{Share: importsPerTenant, Total: maxImports},
	}
}

// bound puts a route under a budget. It chooses by the method, so that a new route is
// bounded too.
func (f *inFlight) bound(pattern string, h handler) handler {
	switch {
	case strings.HasSuffix(pattern, "/import"):
		return f.importing(h)
	case !strings.HasPrefix(pattern, "GET "):
		return f.changing(h)
	case strings.HasSuffix(pattern, "/content"), strings.HasSuffix(pattern, "/export"):
		return reading(&f.downloads, downloadBytes, h)
	case strings.HasSuffix(pattern, "/context"):
		return reading(&f.reads, contextBytes, h)
	}
	return reading(&f.reads, 0, h)
}

// reading starts a request's hold at amount, and has the store add what it reads to the
// hold.
func reading(budget *fair.Budget, amount int, h handler) handler {
	return func(w http.ResponseWriter, r *request) error {
		r.hold = budget.Hold(r.tenant)
		defer r.hold.Shrink(0)
		if err := r.hold.Grow(r.Context(), amount); err != nil {
			return err
		}
		r.Request = r.WithContext(fair.WithHold(r.Context(), r.hold))
		return h(watchedWriter{w, r}, r)
	}
}

// changing does not pass the hold to the store, because nothing may wait for memory within a
// transaction. The body's size is added to the hold, and covers the reply too.
func (f *inFlight) changing(h handler) handler {
	return func(w http.ResponseWriter, r *request) error {
		r.hold = f.bodies.Hold(r.tenant)
		defer r.hold.Shrink(0)
		r.Body = watchedBody{r.Body, w, r.hold}
		return refuseStalled(w, r, h(watchedWriter{w, r}, r))
	}
}

func (f *inFlight) importing(h handler) handler {
	return func(w http.ResponseWriter, r *request) error {
		r.hold = f.imports.Hold(r.tenant)
		defer r.hold.Shrink(0)
		ctx, cancel := context.WithTimeout(r.Context(), importWait)
		defer cancel()
		if err := r.hold.Grow(ctx, 1); err != nil {
			w.Header().Set("Retry-After", "5")
			return refusal.TooMany("the server is at its limit of %d imports at once, or the workspace at its %d; try again", maxImports, importsPerTenant)
		}
		r.Body = watchedBody{r.Body, w, r.hold}
		return refuseStalled(w, r, h(w, r))
	}
}

// refuseStalled replaces a handler's error if the request's body was cut off for stalling.
func refuseStalled(w http.ResponseWriter, r *request, err error) error {
	if err == nil || !r.hold.Stalled() {
		return err
	}
	w.Header().Set("Connection", "close") // or the server would wait for the rest of the body
	w.Header().Set("Retry-After", "5")
	return refusal.TooMany("the body stood still for %v while other requests were waiting; send it again", fair.StallLimit)
}

// longAgo is a deadline that ends a read or a write at once.
var longAgo = time.Unix(1, 0)

// resetLimit is how long HTTP/2 gets to reset a stream that is cut off. It cannot do so
// while the whole connection is stalled, and then the write returns only once the connection
// is closed.
const resetLimit = time.Second

type connKey struct{}

// ConnContext is for the [http.Server] of [New]'s handler, which may have to close a stalled connection.
func ConnContext(ctx context.Context, conn net.Conn) context.Context {
	limitUnsent(conn)
	return context.WithValue(ctx, connKey{}, conn)
}

// limitUnsent makes writes follow the client's pace. Otherwise the kernel queues megabytes, and
// takes more only when a third of them has gone, so a slow client would look like a stalled one.
func limitUnsent(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return
	}
	// A connection works without it.
	_ = raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, fair.StallBytes)
	})
}

// A watchedWriter lets a reply be cut off if its client stalls.
type watchedWriter struct {
	http.ResponseWriter
	r *request
}

// Unwrap is for [http.ResponseController].
func (w watchedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w watchedWriter) Write(data []byte) (written int, err error) {
	var closer *time.Timer
	interrupt := func() {
		_ = http.NewResponseController(w).SetWriteDeadline(longAgo)
		if conn, ok := w.r.Context().Value(connKey{}).(net.Conn); ok {
			closer = time.AfterFunc(resetLimit, func() { conn.Close() })
		}
	}
	for part := range slices.Chunk(data, fair.StallBytes) {
		n, err := w.r.hold.Transfer(func() (int, error) { return w.ResponseWriter.Write(part) }, interrupt)
		if closer != nil {
			closer.Stop()
		}
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// A watchedBody lets a request be cut off if its client stalls.
type watchedBody struct {
	io.ReadCloser
	w    http.ResponseWriter
	hold *fair.Hold
}

func (b watchedBody) Read(data []byte) (int, error) {
	interrupt := func() { _ = http.NewResponseController(b.w).SetReadDeadline(longAgo) }
	return b.hold.Transfer(func() (int, error) { return b.ReadCloser.Read(data) }, interrupt)
}

// keptBody is for a body that stays in memory. It adds what it reads to the request's hold.
type keptBody struct {
	io.ReadCloser
	r *request
}

func (b keptBody) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	if err := b.r.hold.Grow(b.r.Context(), n); err != nil {
		return 0, err
	}
	return n, err
}

// buildReply builds a reply that fits in the request's memory budget. The store waits for
// budget before it reads anything large, but not before it reads many small rows. If those
// do not fit, the reply is dropped while the request waits, and is then built again.
func (r *request) buildReply(build func() ([]byte, error)) ([]byte, error) {
	reply, err := build()
	size := len(reply)
	if err != nil || r.Method == http.MethodPost || r.hold.TryGrow(max(size-r.hold.Amount(), 0)) {
		return reply, err
	}
	r.hold.Shrink(0)
	if err := r.hold.Grow(r.Context(), size); err != nil {
		return nil, err
	}
	return build()
}
