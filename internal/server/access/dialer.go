// Package access connects people to sandboxes. It finds the sandbox behind a session's hand,
// and opens a stream to a service of its guest.
package access

import (
	"context"
	"errors"
	"net"

	"github.com/wakeful/wakeful/internal/hands"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/sessions"
	"github.com/wakeful/wakeful/internal/store"
)

// A Dialer opens streams to sandboxes.
type Dialer struct {
	Store *store.Store
	Hands *hands.Pool

	NoSandboxes bool // this node only serves the API
}

// OpenStream connects to a service of the guest on one of a session's hands.
func (d *Dialer) OpenStream(ctx context.Context, tenant, sessionID, handName, service string, params any) (net.Conn, error) {
	box, err := sessions.ReachableSandbox(d.Store.View(ctx, tenant), sessionID, handName)
	if err != nil {
		return nil, err
	}
	elsewhere := refusal.Conflict("the sandbox is on another node; send the request there")
	if d.NoSandboxes {
		return nil, elsewhere
	}
	stream, err := d.Hands.OpenStream(ctx, box, service, params)
	if errors.Is(err, store.ErrOnOtherNode) {
		return nil, elsewhere
	}
	if err != nil {
		return nil, err
	}
	return stream, nil
}
