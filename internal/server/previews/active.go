package previews

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/wakeful/wakeful/internal/store"
)

// Limits on one preview, on one node. Its connections stay well below a sandbox's limit, so
// that a page cannot lock people out of the sandbox.
const (
	maxRequests    = 512 // under way, including those that wait for a connection
	maxWebSockets  = 64
	maxConnections = 64 // for requests other than WebSockets

	maxResponseHeader = 64 << 10
	responseWait      = 5 * time.Minute // for a response's header

	// idleLimit is how long an unused connection is kept, and with it the sandbox.
	idleLimit = 4 * time.Second

	// recheckInterval bounds how long a lost notification delays a revocation.
	recheckInterval = 2 * time.Second
)

// An activePreview is a preview that is in use on this node.
type activePreview struct {
	*store.PortPreview
	transport *http.Transport

	ctx context.Context // ends when the preview does
	end context.CancelFunc

	// Guarded by Gateway.mu.
	requests, webSockets int
	lastUsed             time.Time
}

// enter counts a request against a preview's limits. It returns nil if one is reached.
func (g *Gateway) enter(preview *store.PortPreview, webSocket bool) (_ *activePreview, leave func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	a := g.active[preview.ID]
	if a == nil {
		a = g.activate(preview)
	}
	if a.requests >= maxRequests || webSocket && a.webSockets >= maxWebSockets {
		return nil, nil
	}
	a.count(1, webSocket)
	return a, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		a.count(-1, webSocket)
	}
}

func (a *activePreview) count(change int, webSocket bool) {
	a.requests += change
	if webSocket {
		a.webSockets += change
	}
	a.lastUsed = time.Now()
}

// activate needs g.mu held.
func (g *Gateway) activate(preview *store.PortPreview) *activePreview {
	a := &activePreview{PortPreview: preview}
	a.ctx, a.end = context.WithDeadline(g.ctx, preview.ExpiresAt.Time)
	a.transport = &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return g.OpenPort(a.ctx, a.Tenant, a.SessionID, a.Hand, uint16(a.Port))
		},
		DisableCompression:     true,
		MaxConnsPerHost:        maxConnections,
		MaxIdleConnsPerHost:    maxConnections,
		IdleConnTimeout:        idleLimit,
		MaxResponseHeaderBytes: maxResponseHeader,
		ResponseHeaderTimeout:  responseWait,
	}
	g.active[preview.ID] = a
	go g.watch(a)
	return a
}

// watch ends a preview that no longer works, and forgets one that is no longer used.
func (g *Gateway) watch(a *activePreview) {
	defer a.transport.CloseIdleConnections()
	ticker := time.NewTicker(recheckInterval)
	defer ticker.Stop()
	for !g.forgetIfOver(a) {
		select {
		case <-a.ctx.Done():
		case <-ticker.C:
			if _, err := g.Store.PortPreview(a.ctx, a.ID); errors.Is(err, store.ErrNotFound) {
				a.end()
			}
		}
	}
}

func (g *Gateway) forgetIfOver(a *activePreview) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	unused := a.requests == 0 && time.Since(a.lastUsed) > idleLimit
	if !unused && a.ctx.Err() == nil {
		return false
	}
	a.end()
	delete(g.active, a.ID)
	return true
}

// endRevoked ends the connections of the preview with an id, or of those that the key with that id made.
func (g *Gateway) endRevoked(id string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, a := range g.active {
		if a.ID == id || a.KeyID == id {
			a.end()
		}
	}
}
