package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/wakeful/wakeful/sandbox"
)

// A guest that stops answering is declared dead after at most the sum of these.
const (
	pingInterval    = 4 * time.Second
	responseTimeout = 10 * time.Second
)

const maxInstance = 256

var errLinkDown = errors.New("the link is down: the sandbox has ended or stopped answering")

// A Link is a server's connection to a guest. It is safe for concurrent use,
// and trusts nothing that the guest sends.
type Link struct {
	// Reset says that the provider has undone the changes to the sandbox's system. It is
	// cleared once the model has been told.
	Reset atomic.Bool

	mux         *mux
	instance    string
	adopts      bool
	transparent bool
	origin      atomic.Value // string

	wanted, delivered atomic.Pointer[Network]

	shelf string
	mu    sync.Mutex
	stale map[string]bool // by folder
}

var _ sandbox.Hand = (*Link)(nil)

// Attach greets the guest at the other end of conn. The link owns conn, which
// is closed on failure. The end of ctx matters only until Attach returns.
func Attach(ctx context.Context, conn io.ReadWriteCloser) (*Link, error) {
	return attach(ctx, conn, pingInterval, responseTimeout)
}

func attach(ctx context.Context, conn io.ReadWriteCloser, pingInterval, responseTimeout time.Duration) (*Link, error) {
	cfg := yamux.DefaultConfig()
	cfg.LogOutput = io.Discard
	cfg.AcceptBacklog = backlog // bounds what a guest can make us buffer unasked
	cfg.KeepAliveInterval = pingInterval
	cfg.ConnectionWriteTimeout = responseTimeout
	cfg.StreamOpenTimeout = responseTimeout
	cfg.StreamCloseTimeout = drainLimit
	mux, err := newMux(yamux.Client, conn, cfg)
	if err != nil {
		conn.Close()
		return nil, err
	}
	l := &Link{mux: mux, stale: map[string]bool{}}

	ctx, cancel := context.WithTimeoutCause(ctx, responseTimeout, fmt.Errorf("no answer in %v", responseTimeout))
	defer cancel()
	r, err := l.exchange(ctx, maxHeader, encode(header{Version: version, Kind: kindHello}))
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case err == nil && (r.Instance == "" || len(r.Instance) > maxInstance || len(r.Origin) > maxInstance):
		err = errors.New("it gave no usable instance id")
	}
	if err != nil {
		l.Close()
		return nil, fmt.Errorf("attach to the sandbox's guest: %w", err)
	}
	l.instance = r.Instance
	l.adopts = r.Adopts
	l.transparent = r.Transparent
	l.shelf = fmt.Sprintf("%.1000s", r.Shelf)
	l.Reset.Store(r.SystemReset)
	l.noteStale(r)
	l.origin.Store(r.Origin)
	return l, nil
}

// Instance implements [sandbox.Hand].
func (l *Link) Instance() string { return l.instance }

// IsTransparent reports whether a sandbox's programs reach the proxy without its variables.
func IsTransparent(hand sandbox.Hand) bool {
	link, ok := sandbox.As[*Link](hand)
	return ok && link.transparent
}

// Alive implements [sandbox.Hand].
func (l *Link) Alive() bool { return !l.mux.IsClosed() }

// Close implements [sandbox.Hand].
func (l *Link) Close() error { return l.mux.Close() }

// SetNetwork sets how the sandbox's commands reach the proxy, from the next call on.
func (l *Link) SetNetwork(n Network) {
	if old := l.wanted.Load(); old == nil || !reflect.DeepEqual(*old, n) {
		l.wanted.Store(&n)
	}
}

// Execute implements [sandbox.Hand].
func (l *Link) Execute(ctx context.Context, call sandbox.Call) (sandbox.Result, error) {
	if err := ctx.Err(); err != nil {
		return sandbox.Result{}, err
	}
	if len(call.Input) > maxPayload {
		return failure(fmt.Sprintf("The input is over the limit of %d MiB. Split the work into smaller calls.", maxPayload>>20)), nil
	}
	network := l.wanted.Load()
	head := header{Version: version, Kind: kindCall, Live: call.Output != nil, Network: network != l.delivered.Load(), Call: callHead{
		ID: call.ID, Name: call.Name, Session: call.Session, Thread: call.Thread,
		Epoch: call.Epoch, Interrupted: isClosed(call.Interrupt),
	}}
	frames := [][]byte{encode(head), call.Input}
	if head.Network {
		frames = append(frames, encode(*network))
	}
	r, err := l.converse(ctx, call, maxPayload, frames...)
	if err != nil {
		if ctx.Err() != nil {
			return sandbox.Result{}, ctx.Err()
		}
		return sandbox.Result{}, fmt.Errorf("call the sandbox's guest: %w", err)
	}
	l.delivered.Store(network)
	l.noteStale(r)
	res, err := r.result()
	if err != nil {
		return sandbox.Result{}, fmt.Errorf("the sandbox's guest sent %w", err)
	}
	return res, nil
}

// exchange sends frames on a new stream and waits for the reply.
func (l *Link) exchange(ctx context.Context, limit int64, frames ...[]byte) (*reply, error) {
	return l.converse(ctx, sandbox.Call{}, limit, frames...)
}

// converse is exchange for a call, which can be interrupted and watched. The I/O runs in
// a goroutine because no yamux operation takes a context.
func (l *Link) converse(ctx context.Context, call sandbox.Call, limit int64, frames ...[]byte) (*reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var r *reply
	done := make(chan error, 1)
	go func() {
		stream, err := l.mux.OpenStream()
		if err != nil {
			done <- err
			return
		}
		defer stream.Close()
		if err := writeFrames(stream, frames...); err != nil {
			done <- err
			return
		}
		go func() {
			var err error
			r, err = readReply(stream, limit, call.Output)
			done <- err
		}()
		select {
		case <-call.Interrupt:
		case <-ctx.Done():
		}
		if isClosed(call.Interrupt) {
			_ = writeFrames(stream, nil) // the read reports a broken stream
		}
		<-ctx.Done()
	}()

	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-done:
		switch {
		case err != nil && l.mux.IsClosed():
			return nil, errLinkDown
		case err != nil:
			return nil, err
		case r.Fenced:
			return nil, sandbox.ErrFenced
		case r.Refusal != "":
			return nil, fmt.Errorf("refused: %.300q", r.Refusal)
		}
		return r, nil
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
