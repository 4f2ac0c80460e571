// Package api serves the Claude Managed Agents API from the store. A request
// either takes effect whole, in one transaction, or changes nothing.
package api

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

// Config holds the API's parts.
type Config struct {
	Store  *store.Store
	Vault  *vault.Vault
	Models model.Provider
	Tools  []string // the standard tools that this server can provide
	Log    *slog.Logger

	// SignedIn returns the id of the key that a console's token stands for. It may be nil.
	SignedIn func(token string) (keyID string, ok bool)

	// Priced reports whether a model has a price.
	Priced func(modelID string) bool

	// RateLimit is how many requests a minute one key may make. Zero is any.
	RateLimit int

	// WorkspaceSize is the largest workspace that is imported. Zero is the default.
	WorkspaceSize int64

	// Validate tries a credential on its MCP server.
	Validate func(ctx context.Context, workspace string, c *wire.Credential) (*wire.CredentialValidation, error)

	// Download returns at most limit bytes from a URL, under an environment's rules.
	Download func(ctx context.Context, c egress.Caller, n wire.Networking, url string, limit int64) ([]byte, error)
	// CheckWebhook says why no delivery could go to a URL.
	CheckWebhook func(ctx context.Context, workspace, url string) error
	// TempDir is where a skill lies while it is checked. Empty is the system's.
	TempDir string
	// Sandboxes holds the providers that an environment may choose, with the default
	// as "". The API asks them only for their tools and images.
	Sandboxes map[string]sandbox.Provider

	// Harnesses names those that an agent may choose.
	Harnesses []string

	// Request rebuilds the model request that the entry at a position began, and
	// is nil if there was none. Wake has a brain look at a session.
	Request func(ctx context.Context, workspace, sessionID string, seq int64) (*model.Request, error)
	Wake    func(sessionID string)

	// Closing is closed when the server shuts down, which ends all streams.
	Closing <-chan struct{}
}

type api struct {
	Config
	underway underway
	buckets  buckets
	pollers  pollers
}

// New returns the API's handler.
func New(cfg Config) http.Handler {
	a := &api{Config: cfg}
	a.Store.Listen(func(n store.Notice) {
		if n.Revoked != "" && n.Remote {
			a.underway.end(n.Revoked)
		}
	})
	return a.serve(a.routes())
}

// Health returns a handler of the routes that need no key, for a node that runs only brains.
func Health(cfg Config) http.Handler {
	return (&api{Config: cfg}).serve(map[string]handler{"/": func(http.ResponseWriter, *request) error {
		return refuse(http.StatusMisdirectedRequest, "this node runs only brains; send requests to one that serves the API")
	}})
}

// Keys returns a handler of the routes that need only a store: those for keys, and to resume a copy.
func Keys(db *store.Store, log *slog.Logger) http.Handler {
	a := &api{Config: Config{Store: db, Log: log}}
	routes := a.keyRoutes()
	maps.Copy(routes, a.resumeRoutes())
	return a.serve(routes)
}

// Routes returns the pattern of every route that [New] serves, but those of [Health].
func Routes() []string { return slices.Sorted(maps.Keys(new(api).routes())) }

// serve puts every route behind [api.admit]. Only those of health need no key.
func (a *api) serve(routes map[string]handler) http.Handler {
	mux := http.NewServeMux()
	limits := newInFlight()
	for pattern, h := range routes {
		h = limits.bound(pattern, h)
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := a.admit(w, r, h); err != nil {
				a.fail(w, r, err)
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
		"POST /v1/agents":              change(a.createAgent),
		"GET /v1/agents":               read(listAgents),
		"GET /v1/agents/{id}":          read(getAgent),
		"POST /v1/agents/{id}":         change(a.updateAgent),
		"POST /v1/agents/{id}/archive": change(archiveAgent),
		"GET /v1/agents/{id}/versions": read(listAgentVersions),

		"POST /v1/environments":              change(a.createEnvironment),
		"GET /v1/environments":               read(listEnvironments),
		"GET /v1/environments/{id}":          read(getEnvironment),
		"POST /v1/environments/{id}":         change(a.updateEnvironment),
		"DELETE /v1/environments/{id}":       change(deleteEnvironment),
		"POST /v1/environments/{id}/archive": change(archiveEnvironment),

		"POST /v1/sessions":              changeAfter(a.prepareSession, a.createSession),
		"GET /v1/sessions":               read(listSessions),
		"GET /v1/sessions/{id}":          read(getSession),
		"POST /v1/sessions/{id}":         change(a.updateSession),
		"DELETE /v1/sessions/{id}":       changeAfter(saveBeforeDelete, deleteRequested),
		"POST /v1/sessions/{id}/archive": changeAfter(saveBeforeArchive, archiveRequested),

		"POST /v1/sessions/{id}/events":       changeAfter(a.prepareEvents, a.sendEvents),
		"GET /v1/sessions/{id}/events":        read(listEvents),
		"GET /v1/sessions/{id}/events/stream": a.streamEvents,

		"GET /v1/models":         read(a.listModels),
		"GET /v1/models/{id...}": read(a.getModel),

		"/": noRoute,
	}
	maps.Copy(routes, a.keyRoutes())
	maps.Copy(routes, a.resumeRoutes())
	maps.Copy(routes, a.vaultRoutes())
	maps.Copy(routes, a.resourceRoutes())
	maps.Copy(routes, a.forkRoutes())
	maps.Copy(routes, a.egressRoutes())
	maps.Copy(routes, a.logRoutes())
	maps.Copy(routes, a.threadRoutes())
	maps.Copy(routes, a.handRoutes())
	maps.Copy(routes, a.workRoutes())
	maps.Copy(routes, a.fileRoutes())
	maps.Copy(routes, a.skillRoutes())
	maps.Copy(routes, a.deploymentRoutes())
	maps.Copy(routes, a.webhookRoutes())
	maps.Copy(routes, memoryRoutes())
	maps.Copy(routes, overviewRoutes())
	for _, path := range unsupported {
		routes[path] = notYet
		routes[path+"/"] = notYet
	}
	return routes
}

// unsupported lists the parts of the API that are not served.
var unsupported = []string{"/v1/dreams", "/v1/tunnels", "/v1/organizations/tunnels"}

func notYet(_ http.ResponseWriter, r *request) error {
	return invalid("%s is not supported yet", r.describe())
}

func noRoute(_ http.ResponseWriter, r *request) error {
	return refuse(http.StatusNotFound, "there is no route %s; check the method, and that the base URL has no path", r.describe())
}
