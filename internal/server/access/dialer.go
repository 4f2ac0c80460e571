// Package access connects people to sandboxes. It finds the sandbox behind a session's hand,
// and opens a stream to a service of its guest.
//
// Only the node that has a sandbox has a link to it. Any other node relays the stream through
// that one, its peer. Nodes authenticate each other with TLS. Each process makes a key, and
// publishes the public half in the database, so there is nothing to configure or rotate.
package access

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/format/framed"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/hands"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/sessions"
	"github.com/wakeful/wakeful/internal/store"
)

const (
	// maxRoutings is how often a sandbox is looked for, if it keeps moving meanwhile.
	maxRoutings = 3

	// loanCheckInterval is how long a stream can outlast its session's right to a borrowed sandbox.
	loanCheckInterval = 2 * time.Second
)

// Config holds a dialer's parts.
type Config struct {
	Store *store.Store
	Log   *slog.Logger

	NoSandboxes bool // this node only serves the API
	Temporary   bool

	// PeerListen is where this node takes streams from the others, and PeerAddress is how they
	// reach that. Both may be empty.
	PeerListen, PeerAddress string
}

// A Dialer opens streams to sandboxes, on whichever node they are.
type Dialer struct {
	Config
	hands *hands.Pool

	identity *identity    // nil unless other nodes can share the database
	listener net.Listener // nil if this node has no peers or no sandboxes

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	serving sync.WaitGroup
}

// Open returns a dialer that has its port, if it needs one. Call [Dialer.Start] next.
func Open(ctx context.Context, cfg Config) (*Dialer, error) {
	d := &Dialer{Config: cfg}
	d.ctx, d.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if cfg.Store.Node() == "" {
		return d, nil
	}
	if err := d.joinPeers(ctx); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Start gives the dialer this node's sandboxes, and begins to serve the other nodes.
func (d *Dialer) Start(pool *hands.Pool) {
	d.hands = pool
	if d.listener != nil {
		d.serving.Go(d.acceptPeers)
	}
}

// Close ends the streams that other nodes relay through this one.
func (d *Dialer) Close() {
	d.cancel()
	if d.listener != nil {
		d.listener.Close()
	}
	d.serving.Wait()
}

// A target is what a stream connects to. Nodes send it to each other.
type target struct {
	Tenant  string          `json:"tenant"`
	Session string          `json:"session"`
	Hand    string          `json:"hand"`
	Service string          `json:"service"`
	Params  json.RawMessage `json:"params"`
}

func (d *Dialer) sandboxOf(ctx context.Context, to target) (store.Sandbox, error) {
	return sessions.ReachableSandbox(d.Store.View(ctx, to.Tenant), to.Session, to.Hand)
}

// OpenStream connects to a service of the guest on one of a session's hands. The context
// limits only the opening. The connection also has a CloseWrite method.
func (d *Dialer) OpenStream(ctx context.Context, tenant, sessionID, handName, service string, params any) (net.Conn, error) {
	encoded, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	to := target{Tenant: tenant, Session: sessionID, Hand: handName, Service: service, Params: encoded}
	for range maxRoutings {
		stream, err := d.route(ctx, to)
		if !errors.Is(err, store.ErrOnOtherNode) {
			return stream, err
		}
	}
	return nil, refusal.TooMany("the sandbox is moving between nodes; try again")
}

// OpenPort connects to a TCP port inside the sandbox of one of a session's hands.
func (d *Dialer) OpenPort(ctx context.Context, tenant, sessionID, handName string, port uint16) (net.Conn, error) {
	stream, err := d.OpenStream(ctx, tenant, sessionID, handName, guest.ServicePort, guest.PortParams{Port: port})
	if err != nil {
		return nil, err
	}
	return framed.Over(stream), nil
}

func (d *Dialer) route(ctx context.Context, to target) (net.Conn, error) {
	box, err := d.sandboxOf(ctx, to)
	if err != nil {
		return nil, err
	}
	host, err := d.Store.HostOf(ctx, to.Session, box.ID)
	switch {
	case errors.Is(err, store.ErrNodeAway), errors.Is(err, store.ErrNoHost):
		return nil, refusal.TooMany("%v; try again", err)
	case err != nil:
		return nil, refusal.OrMissing(err, "session", to.Session)
	case host.ID != d.Store.Node():
		return d.openThrough(ctx, host, to)
	}
	stream, err := d.openHere(ctx, box, to)
	if err != nil {
		return nil, err
	}
	return stream, nil
}

func (d *Dialer) openHere(ctx context.Context, box store.Sandbox, to target) (*hands.Stream, error) {
	stream, err := d.hands.OpenStream(ctx, box, to.Service, to.Params)
	if err == nil && box.Owner != to.Session {
		go d.endWithLoan(stream, box, to)
	}
	return stream, err
}

// endWithLoan closes a stream to a borrowed sandbox once the borrower has given it back, or
// is archived. A session's own sandbox is stopped in those cases, which ends its streams.
func (d *Dialer) endWithLoan(stream *hands.Stream, box store.Sandbox, to target) {
	ticker := time.NewTicker(loanCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-stream.Done():
			return
		case <-ticker.C:
		}
		now, err := d.sandboxOf(d.ctx, to)
		_, refused := errors.AsType[*refusal.Error](err)
		if refused || err == nil && now.ID != box.ID {
			stream.Close()
			return
		}
	}
}
