package cli

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/sandbox"
)

// A server is an open [wakeful.Server] with its address published.
type server struct {
	*wakeful.Server
	sandboxes providers
	listener  net.Listener
	url, dir  string
}

// openServer opens the server of `wakeful serve`, or one embedded in another
// command, which listens on a free port and minds only its own sessions.
func openServer(ctx context.Context, s *settings, embedded bool, log *slog.Logger) (*server, error) {
	models, err := s.openModels()
	if err != nil {
		return nil, err
	}
	network, err := s.network()
	if err != nil {
		return nil, err
	}
	search := wakeful.Search{SearXNG: s.webSearch}
	if s.webSearch == "anthropic" {
		search = s.anthropicSearch()
	}
	srv := &server{dir: s.data}
	srv.Server, err = wakeful.Open(ctx, wakeful.Config{
		DataDir: s.data, Database: s.database, APIKey: s.apiKey, Logger: log, Temporary: embedded, ConsoleHosts: s.consoleHosts,
		Role: s.nodeRole(embedded), Blobs: s.blobs, RestartGrace: s.restartGrace, Retention: time.Duration(s.retention), Traces: s.tracer,
		VaultKey: s.vaultKey, OldVaultKey: s.oldVaultKey, RateLimit: s.rateLimit, StorageQuota: int64(s.storageQuota.byteSize), Network: network, Search: search,
		MaxSandboxes: s.maxSandboxes, MaxSandboxesPerWorkspace: s.maxSandboxesPerWorkspace,
		SandboxIdle: s.sandboxIdle, SandboxBusy: s.sandboxBusy, WorkspaceSize: int64(s.workspaceSize),
		Models: models, MaxRequests: s.requestLimits(models), Aliases: s.aliases, Prices: s.prices,
		ContextPolicy: harness.Policy(s.contextPolicy), ContextWindow: s.contextWindow,
		Sandboxes: func(context.Context) (map[string]sandbox.Provider, error) { return srv.sandboxes.byName, nil },
		Sandbox: func(ctx context.Context, _ string) (_ sandbox.Provider, err error) {
			srv.sandboxes, err = s.openSandboxes(ctx, s.data)
			return srv.sandboxes.first, err
		},
	})
	if err != nil {
		return nil, err
	}
	if err := srv.listen(s.apiSettings, embedded); err != nil {
		return nil, errors.Join(err, srv.Close())
	}
	return srv, nil
}

// serve answers requests until ctx ends, and closes the server.
func (s *server) serve(ctx context.Context) error {
	// The sessions need not wait for the last requests.
	drained := make(chan error, 1)
	stop := context.AfterFunc(ctx, func() { drained <- s.Drain() })
	err := s.Serve(ctx, s.listener)
	if !stop() {
		err = errors.Join(err, <-drained)
	}
	datadir.ClearAddress(s.dir)
	return errors.Join(err, s.Close())
}
