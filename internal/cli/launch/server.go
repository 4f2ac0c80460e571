// Package launch starts a server from its settings: that of `wakeful serve`, or a
// temporary one inside another command. It publishes the server's address in the
// data directory, where other commands find it.
package launch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/sandbox"
)

// A Server is an open [wakeful.Server] with its address published.
type Server struct {
	*wakeful.Server
	Sandboxes settings.Sandboxes
	Listener  net.Listener
	URL, Dir  string
}

// Open opens the server of `wakeful serve`, or one embedded in another
// command, which listens on a free port and minds only its own sessions.
func Open(ctx context.Context, s *settings.Settings, embedded bool, log *slog.Logger) (*Server, error) {
	models, err := s.OpenModels()
	if err != nil {
		return nil, err
	}
	network, err := s.Network()
	if err != nil {
		return nil, err
	}
	search := wakeful.Search{SearXNG: s.WebSearch}
	if s.WebSearch == "anthropic" {
		search = s.AnthropicSearch()
	}
	srv := &Server{Dir: s.DataDir}
	cfg := wakeful.Config{
		DataDir: s.DataDir, Database: s.Database, APIKey: s.APIKey, Logger: log, Temporary: embedded, ConsoleHosts: s.ConsoleHosts,
		Role: s.NodeRole(embedded), Blobs: s.Blobs, RestartGrace: s.RestartGrace, Retention: time.Duration(s.Retention), Traces: s.Tracer,
		VaultKey: s.VaultKey, OldVaultKey: s.OldVaultKey, RateLimit: s.RateLimit, StorageQuota: int64(s.StorageQuota.ByteSize), Network: network, Search: search,
		MaxSandboxes: s.MaxSandboxes, MaxSandboxesPerWorkspace: s.MaxSandboxesPerWorkspace,
		SandboxIdle: s.SandboxIdle, SandboxBusy: s.SandboxBusy, WorkspaceSize: int64(s.WorkspaceSize),
		Models: models, MaxRequests: s.RequestLimits(models), Aliases: s.Aliases, Prices: s.Prices,
		ContextPolicy: harness.Policy(s.ContextPolicy), ContextWindow: s.ContextWindow, Programs: s.Programs,
		Sandboxes: func(context.Context) (map[string]sandbox.Provider, error) { return srv.Sandboxes.ByName, nil },
		Sandbox: func(ctx context.Context, _ string) (_ sandbox.Provider, err error) {
			srv.Sandboxes, err = s.OpenSandboxes(ctx, s.DataDir)
			return srv.Sandboxes.Default, err
		},
	}
	if !embedded { // these name the ports of `wakeful serve`
		cfg.PreviewDomain = s.PreviewDomain
		cfg.PeerListen = s.PeerListen
		cfg.PeerAddress = s.PeerAddress
	}
	srv.Server, err = wakeful.Open(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if err := srv.Listen(s.API, embedded); err != nil {
		return nil, errors.Join(err, srv.Close())
	}
	return srv, nil
}

// Run answers requests until ctx ends, and closes the server.
func (s *Server) Run(ctx context.Context) error {
	// The sessions need not wait for the last requests.
	drained := make(chan error, 1)
	stop := context.AfterFunc(ctx, func() { drained <- s.Drain() })
	err := s.Serve(ctx, s.Listener)
	if !stop() {
		err = errors.Join(err, <-drained)
	}
	datadir.ClearAddress(s.Dir)
	return errors.Join(err, s.Close())
}

// Listen opens the server's port, and publishes its address in the data directory.
func (s *Server) Listen(api settings.API, embedded bool) (err error) {
	address := api.Listen
	if embedded {
		address = "127.0.0.1:0"
	}
	if s.Listener, err = net.Listen("tcp", address); err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	addr := *s.Listener.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	published := datadir.Address{URL: "http://" + addr.String(), Embedded: embedded}
	if api.KeyPair != nil {
		pinned, err := newPinnedCertificate()
		if err != nil {
			return errors.Join(err, s.Listener.Close())
		}
		s.Listener = tls.NewListener(s.Listener, serverTLS(api.KeyPair, pinned))
		published.URL = "https://" + addr.String()
		published.Pin = pinned.Certificate[0]
	}
	s.URL = published.URL
	return datadir.SetAddress(s.Dir, published)
}
