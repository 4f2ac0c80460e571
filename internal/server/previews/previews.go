// Package previews lets a browser reach a web server inside a sandbox.
//
// The page is hostile, so each preview has a host name, and with it an origin, of its own. On
// such a name the server answers only for the sandbox, and never with the API or the console.
//
// A preview's URL holds its token. A browser trades that for a cookie which scripts cannot
// read, and neither reaches the sandbox. So a page can tell others its address, but cannot
// let them in.
package previews

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"

	"github.com/wakeful/wakeful/internal/store"
)

// Config holds a gateway's parts.
type Config struct {
	Store  *store.Store
	Domain Domain

	// OpenPort connects to a port inside the sandbox of a session's hand.
	OpenPort func(ctx context.Context, tenant, sessionID, handName string, port uint16) (net.Conn, error)
}

// A Gateway serves the previews' host names.
type Gateway struct {
	Config
	ctx context.Context

	mu     sync.Mutex
	active map[string]*activePreview // by id
}

// New returns a gateway, whose connections all end with ctx.
func New(ctx context.Context, cfg Config) *Gateway {
	g := &Gateway{Config: cfg, ctx: ctx, active: map[string]*activePreview{}}
	g.Store.Listen(func(n store.Notice) {
		if n.Revoked != "" {
			g.endRevoked(n.Revoked)
		}
	})
	return g
}

// Around returns a handler that serves the previews, and leaves all other host names to next.
func (g *Gateway) Around(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, isPreview := idOfHost(r.Host)
		if !isPreview {
			next.ServeHTTP(w, r)
			return
		}
		g.serve(w, r, id)
	})
}

func (g *Gateway) serve(w http.ResponseWriter, r *http.Request, id string) {
	v := newVisit(r, g.Domain)
	preview, err := g.Store.PortPreview(r.Context(), id)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		refuse(w, http.StatusServiceUnavailable, "The database cannot be reached. Try again.")
		return
	}
	// One answer for all cases tells a stranger nothing of which previews exist.
	if err != nil || !v.hasToken(preview) {
		refuse(w, http.StatusUnauthorized, "This preview needs its token, or has expired or been revoked. "+
			"Open its whole URL, or make another with `wakeful sessions previews create`.")
		return
	}
	switch {
	case v.opensLink():
		v.tradeTokenForCookie(w, preview)
	case v.isFromOtherPage():
		refuse(w, http.StatusForbidden, "A preview answers only its own pages. Open it in a tab of its own.")
	case r.Header.Get("Service-Worker") != "":
		// A worker would outlive a revocation, and would see the token when the link is next opened.
		refuse(w, http.StatusForbidden, "A preview cannot install a service worker. Use `wakeful sessions forward` for a page that needs one.")
	default:
		g.forward(w, v, preview)
	}
}

// refuse replies in plain text, since a message may quote a sandbox.
func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, message, status)
}
