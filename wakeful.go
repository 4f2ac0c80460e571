// Package wakeful runs long-lived AI agents behind the Claude Managed Agents
// API. It wires the session log, the brain and the hands together, and lets a
// program bring its own models, sandboxes or harness.
//
// A local sandbox or a script's process is the same program run again, which an init
// function takes over before main.
//
// A program should discard the standard logger's output, and give [Config.Logger]
// another: net/http quotes there what a host sends unasked, which may echo a secret.
package wakeful

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/brain"
	"github.com/wakeful/wakeful/internal/brain/observe"
	"github.com/wakeful/wakeful/internal/egress/externaltools"
	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/hands"
	"github.com/wakeful/wakeful/internal/server/access"
	"github.com/wakeful/wakeful/internal/server/api"
	"github.com/wakeful/wakeful/internal/server/console"
	"github.com/wakeful/wakeful/internal/server/previews"
	"github.com/wakeful/wakeful/internal/service"
	"github.com/wakeful/wakeful/internal/service/triggers"
	"github.com/wakeful/wakeful/internal/service/webhook"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/store/s3"
	"github.com/wakeful/wakeful/internal/store/s3/awschain"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// A Server works on its sessions from Open to Close, whether or not it serves
// the API meanwhile.
type Server struct {
	role     Role
	grace    time.Duration
	observer *observe.Observer
	api      api.Config
	secrets  *vault.Vault
	key      string
	held     bool
	console  *console.Console
	external *externaltools.Runner
	hands    *hands.Pool
	access   *access.Dialer
	brain    *brain.Brain

	stopJobs context.CancelFunc
	jobs     sync.WaitGroup // schedules, dreams and webhooks
}

// Open takes ownership of a data directory and continues its unfinished turns.
func Open(ctx context.Context, cfg Config) (*Server, error) {
	if cfg.Role == "all" {
		cfg.Role = ""
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	models, err := newRouter(cfg)
	if err != nil {
		return nil, err
	}
	s := &Server{role: cfg.Role, grace: cfg.RestartGrace, observer: observe.New(cfg.Traces)}
	storage := store.Config{Dir: cfg.DataDir, Database: cfg.Database, Log: cfg.Logger, Quota: cfg.StorageQuota, Brains: cfg.Role != APIOnly}
	storage.Triggers = triggers.All
	storage.Prepare = func(db *store.Store) error { return s.unlock(ctx, cfg, db) }
	if cfg.Blobs.URL != "" {
		if storage.Bucket, err = s3.Open(ctx, cfg.Blobs.URL, cfg.Blobs.AccessKey, cfg.Blobs.SecretKey, awschain.Load); err != nil {
			return nil, err
		}
	}
	db, err := storage.Open(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.start(ctx, cfg, db, models); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// unlock settles the keys and the bucket, which must be those of any other node.
func (s *Server) unlock(ctx context.Context, cfg Config, db *store.Store) (err error) {
	datadir.ClearAddress(cfg.DataDir)
	if s.secrets, err = vault.Open(ctx, vault.Config{Store: db, Dir: cfg.DataDir, Key: cfg.VaultKey, OldKey: cfg.OldVaultKey}); err != nil {
		return err
	}
	if s.key, err = datadir.FirstKey(cfg.DataDir, cfg.APIKey); err != nil {
		return err
	}
	if err := db.CheckBucket(ctx); err != nil {
		return err
	}
	if err := s.warnOfCopy(ctx, db, cfg.Logger); err != nil {
		return err
	}
	return db.SetFirstKey(ctx, s.key)
}

// warnOfCopy says what a database leaves undone for its original's sake, and how to change that.
func (s *Server) warnOfCopy(ctx context.Context, db *store.Store, log *slog.Logger) error {
	held, err := db.Holds(ctx)
	if err != nil {
		return err
	}
	s.held = held != store.Holds{}
	if s.held {
		log.Warn("this database is a copy, so its deployments are paused, and its webhooks and unfinished turns are held; `wakeful resume` lets them go",
			"deployments", held.Deployments, "webhooks", held.Webhooks, "turns", held.Sessions, "dreams", held.Dreams)
	}
	return db.WarnOfSparedObjects(ctx)
}

// start connects the server's parts, from the outside in, and sets them going.
func (s *Server) start(ctx context.Context, cfg Config, db *store.Store, models *router) error {
	harnesses, programs, err := chooseHarnesses(cfg)
	if err != nil {
		return err
	}
	dialer, err := access.Open(ctx, access.Config{
		Store:       db,
		Log:         cfg.Logger,
		NoSandboxes: cfg.Role == APIOnly,
		Temporary:   cfg.Temporary,
		PeerListen:  cfg.PeerListen,
		PeerAddress: cfg.PeerAddress,
	})
	if err != nil {
		return err
	}
	s.access = dialer
	providers, err := s.openHands(ctx, cfg, db)
	if err != nil {
		s.access.Close()
		return err
	}
	s.access.Start(s.hands)

	tools := slices.Concat(providers[""].Tools(), s.external.Tools())
	setup := harness.Setup{Tools: tools, Providers: map[string][]sandbox.Tool{}, Policy: cfg.ContextPolicy, Window: cfg.ContextWindow}
	for name, p := range providers {
		setup.Providers[name] = p.Tools()
	}
	s.brain = brain.Start(brain.Config{
		Store:         db,
		Harnesses:     harnesses,
		Setup:         setup,
		Model:         models,
		Hands:         s.hands,
		ExternalTools: s.external,
		Log:           cfg.Logger,
		Observer:      s.observer,
		Retention:     cfg.Retention,
		OnlyWoken:     cfg.Temporary,
		NoSessions:    cfg.Role == APIOnly,
	})

	var toolNames []string
	for _, tool := range tools {
		toolNames = append(toolNames, tool.Name)
	}
	services := service.New(service.Config{
		Store:        db,
		Vault:        s.secrets,
		Models:       models,
		Log:          cfg.Logger,
		Tools:        toolNames,
		Harnesses:    slices.Sorted(maps.Keys(harnesses)),
		Programs:     programs,
		OwnDefault:   cfg.Harnesses[""] != nil,
		Sandboxes:    providers,
		WorkdirSize:  cmp.Or(cfg.WorkspaceSize, hands.DefaultWorkdirSize),
		Priced:       models.priced,
		Download:     s.external.Download,
		CheckWebhook: s.external.CheckWebhook,
	})
	s.console = &console.Console{Store: db, Key: s.key, Signing: s.secrets.Fingerprint([]byte("console " + s.key)), Hosts: cfg.ConsoleHosts}
	s.api = api.Config{
		Services:  services,
		Store:     db,
		Vault:     s.secrets,
		Models:    models,
		Log:       cfg.Logger,
		SignedIn:  s.console.KeyID,
		RateLimit: cfg.RateLimit,
		Validate:  s.external.Validate,
		TempDir:   cfg.DataDir,
		Request:   s.brain.Request,
		Wake:      s.brain.Wake,

		OpenStream: s.access.OpenStream,
	}
	s.api.PreviewDomain, _ = previews.ParseDomain(cfg.PreviewDomain) // Open has checked it
	s.addGauges(models)

	ctx, s.stopJobs = context.WithCancel(context.WithoutCancel(ctx))
	if !cfg.Temporary {
		webhooks := webhook.Sender{Store: db, Vault: s.secrets, Log: cfg.Logger, Transport: s.external.Webhooks}
		s.jobs.Go(func() { services.Scheduler.Run(ctx) })
		s.jobs.Go(func() { services.DreamRunner.Run(ctx) })
		s.jobs.Go(func() { webhooks.Run(ctx) })
	}
	return nil
}

// openHands opens the sandbox providers, egress, and the pool that joins them.
func (s *Server) openHands(ctx context.Context, cfg Config, db *store.Store) (map[string]sandbox.Provider, error) {
	scope, err := db.SandboxScope(ctx)
	if err != nil {
		return nil, err
	}
	providers, err := openSandboxes(ctx, cfg, scope)
	if err != nil {
		return nil, err
	}
	s.external, err = openEgress(cfg, externaltools.Config{Store: db, Vault: s.secrets, Log: cfg.Logger, Providers: providers})
	if err != nil {
		return nil, err
	}
	s.hands, err = hands.NewPool(ctx, hands.Config{
		Provider:     providers[""],
		Named:        providers,
		Store:        db,
		Proxy:        s.external,
		Temporary:    cfg.Temporary,
		MaxLive:      cmp.Or(cfg.MaxSandboxes, hands.DefaultMaxLive),
		MaxPerTenant: cfg.MaxSandboxesPerWorkspace,
		IdleAfter:    cmp.Or(cfg.SandboxIdle, hands.DefaultIdleAfter),
		BusyLimit:    cmp.Or(cfg.SandboxBusy, hands.DefaultBusyLimit),
		WorkdirSize:  cmp.Or(cfg.WorkspaceSize, hands.DefaultWorkdirSize),
	})
	return providers, err
}

func (s *Server) addGauges(models *router) {
	s.observer.Gauge("wakeful_sessions_awake", "Sessions that this node's brain is working on.", s.brain.Awake)
	s.observer.Gauge("wakeful_model_requests_waiting", "Model requests that wait for a limit.", models.waiting)
	s.observer.Gauge("wakeful_sandboxes_live", "This node's sandboxes that have processes.", s.hands.Live)
	s.observer.Gauge("wakeful_sandboxes_waiting", "Sandboxes that wait for a place.", s.hands.Waiting)
	s.observer.Gauge("wakeful_script_processes", "This node's processes that hold a script.", s.brain.ScriptProcesses)
	s.observer.Gauge("wakeful_peers", "Other nodes that are running.", func() int { return int(s.api.Store.Peers()) })
}

// Metrics returns a handler that serves this node's metrics in Prometheus's format.
// It asks for no key.
func (s *Server) Metrics() http.Handler { return s.observer.Metrics() }

// APIKey returns the first admin key.
func (s *Server) APIKey() string { return s.key }

// ConsoleLink returns what, after the server's URL, signs one browser in to the console
// as the operator. It works once, within 15 minutes.
func (s *Server) ConsoleLink() string { return s.console.Link() }

// Log returns the logs of the sessions that [Server.APIKey] can reach.
func (s *Server) Log() session.Log { return s.api.Store.Log(store.DefaultTenant) }

// Held reports whether the database was a copy whose work waited for `wakeful resume`, as it was opened.
func (s *Server) Held() bool { return s.held }

// Wake has a brain look at a session now. It is never needed for progress.
func (s *Server) Wake(sessionID string) { s.brain.Wake(sessionID) }

// Serve answers API requests on l until ctx ends, and then gives those under
// way a moment to finish. It closes l.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	cfg := s.api
	cfg.Closing = ctx.Done()
	handler := api.Health(cfg)
	if s.role != BrainsOnly {
		gateway := previews.New(ctx, previews.Config{Store: cfg.Store, Domain: cfg.PreviewDomain, OpenPort: s.access.OpenPort})
		handler = gateway.Around(s.console.Around(api.New(cfg)))
	}
	server := &http.Server{
		Handler:           handler,
		ConnContext:       api.ConnContext,
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(cfg.Log.Handler(), slog.LevelWarn),
	}
	defer server.Close()

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = server.Shutdown(grace) // a request cut off has taken effect whole or not at all
	return nil
}

// Drain stops work, and hands this node's sessions to the others. It can go on serving the API.
func (s *Server) Drain() error {
	s.stopJobs()
	s.brain.Close()
	s.jobs.Wait()
	return s.api.Store.Leave(s.grace)
}

// Close drains the server and gives up the data directory. Sandboxes and their
// commands run on, for the next server to join; but see [Config.Temporary].
func (s *Server) Close() error {
	err := s.Drain()
	s.access.Close()
	err = errors.Join(err, s.hands.Close())
	s.external.Close()
	return errors.Join(err, s.secrets.Close(), s.api.Store.Close())
}
