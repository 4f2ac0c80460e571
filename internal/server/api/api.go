// Package api serves the Claude Managed Agents API over HTTP: routes, keys, limits,
// query parameters, pages, streams and error replies. The rules behind the routes are
// in package service. A request either takes effect whole, in one transaction, or
// changes nothing.
package api

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"

	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/server/previews"
	"github.com/wakeful/wakeful/internal/service"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/model"
)

// Config holds the API's parts.
type Config struct {
	service.Services
	Store  *store.Store
	Vault  *vault.Vault
	Models model.Provider
	Log    *slog.Logger

	// SignedIn returns the id of the key that a console's token stands for. It may be nil.
	SignedIn func(token string) (keyID string, ok bool)

	// RateLimit is how many requests a minute one key may make. Zero is any.
	RateLimit int

	// Validate tries a credential on its MCP server.
	Validate func(ctx context.Context, tenant string, c *wire.Credential) (*wire.CredentialValidation, error)

	// TempDir is where a skill lies while it is checked. Empty is the system's.
	TempDir string

	// Request rebuilds the model request that the entry at a position began, and
	// is nil if there was none. Wake has a brain look at a session.
	Request func(ctx context.Context, tenant, sessionID string, seq int64) (*model.Request, error)
	Wake    func(sessionID string)

	// OpenStream connects to a service of the guest on one of a session's hands, on whichever
	// node that is. It starts a sandbox that is stopped, and keeps it running while the stream is open.
	// The context limits only the opening. Close ends both directions, and the connection also
	// has a CloseWrite method. Any error can be returned to the client as it is.
	OpenStream func(ctx context.Context, tenant, sessionID, handName, service string, params any) (net.Conn, error)

	// PreviewDomain is where previews have their host names.
	PreviewDomain previews.Domain

	// Closing is closed when the server shuts down, which ends all streams.
	Closing <-chan struct{}
}

type api struct {
	Config
	active  activeRequests
	buckets buckets
}

// New returns the API's handler.
func New(cfg Config) http.Handler {
	a := &api{Config: cfg}
	a.Store.Listen(func(n store.Notice) {
		if n.Revoked != "" && n.Remote {
			a.active.end(n.Revoked)
		}
	})
	return a.serve(a.routes())
}

// Health returns a handler of the routes that need no key, for a node that runs only brains.
func Health(cfg Config) http.Handler {
	return (&api{Config: cfg}).serve(map[string]handler{"/": func(http.ResponseWriter, *request) error {
		return withStatus(http.StatusMisdirectedRequest, "this node runs only brains; send requests to one that serves the API")
	}})
}

// Keys returns a handler of the routes that need only a store: those for keys, and to resume a copy.
func Keys(db *store.Store, log *slog.Logger) http.Handler {
	a := &api{Config: Config{Store: db, Log: log}}
	routes := a.keyRoutes()
	maps.Copy(routes, a.resumeRoutes())
	return a.serve(routes)
}

// Routes returns the pattern of every route that [New] serves, except the health checks.
func Routes() []string { return slices.Sorted(maps.Keys(new(api).routes())) }

// serve puts every route behind [api.admit]. Only the health checks need no key.
func (a *api) serve(routes map[string]handler) http.Handler {
	mux := http.NewServeMux()
	limits := newInFlight()
	for pattern, h := range routes {
		h = limits.bound(pattern, h)
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := a.admit(w, r, h); err != nil {
				a.fail(w, r, err)
				discardBody(w, r)
			}
		})
	}
	for pattern, check := range map[string]func(context.Context) error{"GET /healthz": a.Store.Ping, "GET /readyz": a.Store.Ready} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := check(r.Context()); err != nil {
				a.fail(w, r, err)
				return
			}
			writeJSON(w, http.StatusOK, []byte(`{"status":"ok"}`))
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Request-Id", ids.New("req"))
		w.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, r)
	})
}

func (a *api) routes() map[string]handler {
	routes := map[string]handler{
		"GET /v1/models":         read(a.listModels),
		"GET /v1/models/{id...}": read(a.getModel),

		"/": noRoute,
	}
	for _, group := range []map[string]handler{
		a.agentRoutes(), a.environmentRoutes(), a.vaultRoutes(), a.fileRoutes(), a.skillRoutes(), memoryRoutes(),
		openAPIRoutes(),
		a.sessionRoutes(), a.resourceRoutes(), a.threadRoutes(), a.handRoutes(), a.forkRoutes(), a.logRoutes(), a.egressRoutes(),
		a.deploymentRoutes(), a.webhookRoutes(), a.workRoutes(), a.keyRoutes(), a.resumeRoutes(), overviewRoutes(),
		a.accessRoutes(), a.portRoutes(), a.wakeRoutes(), a.dreamRoutes(),
	} {
		maps.Copy(routes, group)
	}
	for _, path := range []string{"/v1/tunnels", "/v1/organizations/tunnels"} {
		routes[path] = noTunnels
		routes[path+"/"] = noTunnels
	}
	return routes
}

func noTunnels(_ http.ResponseWriter, r *request) error {
	return refusal.Invalid("%s is not supported, because this server needs no tunnel to reach its own network; "+
		"give the agent the MCP server's own URL, and start the server with --allow-private HOST", r.describe())
}

func noRoute(_ http.ResponseWriter, r *request) error {
	return refusal.NotFound("there is no route %s; check the method, and that the base URL has no path", r.describe())
}
