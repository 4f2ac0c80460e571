package hands

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/service/refusal"
)

var errLinkDown = errors.New("the sandbox has ended or stopped answering")

// A Stream is a connection to a service of a guest. Its sandbox runs for as long as it is open.
type Stream struct {
	net.Conn

	pool     *Pool
	slot     *slot
	link     *guest.Link
	ctx      context.Context // ends when the stream or the pool is closed
	cancel   context.CancelFunc
	released sync.Once
}

func (s *Stream) begin(link *guest.Link, conn net.Conn) {
	s.link = link
	s.Conn = conn
	context.AfterFunc(s.ctx, func() {
		s.release()
		_ = conn.SetDeadline(time.Unix(1, 0)) // closing ends only the writes
		conn.Close()
	})
}

// Read implements [net.Conn]. It returns [io.EOF] only if the guest has ended its side.
func (s *Stream) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	switch {
	case err == nil:
	case s.ctx.Err() != nil:
		err = net.ErrClosed
	case !s.link.Alive():
		err = errLinkDown
	}
	return n, err
}

// CloseWrite tells the service that nothing more is coming. The service then has a limited
// time to finish, after which the link resets the stream.
func (s *Stream) CloseWrite() error { return s.Conn.Close() }

// Close ends both directions, and lets the sandbox count as idle.
func (s *Stream) Close() error {
	s.release()
	return nil
}

// Done is closed when the stream is.
func (s *Stream) Done() <-chan struct{} { return s.ctx.Done() }

// release also restarts the sandbox's idle time, so an idle check saves its files soon after.
func (s *Stream) release() {
	s.released.Do(func() {
		s.cancel()
		p := s.pool
		p.mu.Lock()
		s.slot.streams--
		p.streams.remove(s.slot.record.Load().Tenant)
		p.mu.Unlock()
		p.leave(s.slot)
		p.streams.open.Done()
	})
}

// openStreams counts a pool's streams, including those that are being opened. Pool.mu guards it.
type openStreams struct {
	ctx      context.Context // ends when the pool begins to close
	cancel   context.CancelFunc
	open     sync.WaitGroup
	total    int
	byTenant map[string]int
}

func (o *openStreams) checkRoom(s *slot, tenant string) error {
	switch {
	case o.ctx.Err() != nil:
		return errPoolClosed
	case s.streams >= maxStreamsPerSandbox:
		return refusal.TooMany("the sandbox is at its limit of %d open connections; close some", maxStreamsPerSandbox)
	case o.byTenant[tenant] >= maxStreamsPerTenant:
		return refusal.TooMany("the workspace is at its limit of %d open connections to sandboxes; close some", maxStreamsPerTenant)
	case o.total >= maxStreams:
		return refusal.TooMany("the server is at its limit of %d open connections to sandboxes; try again", maxStreams)
	}
	return nil
}

func (o *openStreams) remove(tenant string) {
	o.total--
	o.byTenant[tenant]--
	if o.byTenant[tenant] == 0 {
		delete(o.byTenant, tenant)
	}
}

// closeStreams ends all streams, and refuses new ones.
func (p *Pool) closeStreams() {
	p.mu.Lock()
	p.streams.cancel()
	p.mu.Unlock()
	p.streams.open.Wait()
}
