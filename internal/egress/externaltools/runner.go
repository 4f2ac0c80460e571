// Package externaltools is where a session meets the world. It reads from the store
// and the vault what a session may reach and with which secrets, and applies
// that to its sandbox's traffic, its MCP servers and its web tools. Nothing that
// it hands back holds a secret.
//
// It keeps none of that between requests, so a rotated credential or a changed
// environment counts from the next one.
package externaltools

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/egress/mcp"
	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/egress/web"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/sandbox"
)

// Config holds the parts of a [Runner].
type Config struct {
	Store *store.Store
	Vault *vault.Vault
	Log   *slog.Logger

	Egress egress.Config // but for its Roots and Audit
	Roots  []byte        // PEM, for the server and sandboxes to trust beside the system's
	Search web.Searcher  // may be nil

	// PackageHosts are for allow_package_managers, beside those that the package
	// managers in a provider's sandboxes name.
	PackageHosts []string
	Providers    map[string]sandbox.Provider
}

// A Runner reaches what lies outside the server and its sandboxes, for sessions.
type Runner struct {
	Config
	gateway  *egress.Gateway
	mcp      *mcp.Pool
	roots    string // Roots, with nothing but certificates
	packages packages

	authorities sync.Map // tenant to *egress.Authority
}

// New returns a world. It makes no request.
func New(cfg Config) (_ *Runner, err error) {
	w := &Runner{Config: cfg, packages: packages{retryAt: map[[2]string]time.Time{}}}
	if w.roots, cfg.Egress.Roots, err = egress.ReadRoots(cfg.Roots); err != nil {
		return nil, err
	}
	if err := wire.CheckHostPatterns("package-host", cfg.PackageHosts); err != nil {
		return nil, err
	}
	cfg.Egress.Audit = w.audit
	if w.gateway, err = egress.New(cfg.Egress); err != nil {
		return nil, err
	}
	w.mcp = mcp.NewPool()
	return w, nil
}

// Close ends the server's own connections.
func (w *Runner) Close() {
	w.mcp.Close()
	w.gateway.Close()
}

// Validate tries a credential on its MCP server.
func (w *Runner) Validate(ctx context.Context, tenant string, c *wire.Credential) (*wire.CredentialValidation, error) {
	caller := egress.Caller{Tenant: tenant, Purpose: egress.MCP}
	return mcp.Validate(ctx, w.Vault, w.gateway.Transport(caller, egress.Policy{}), tenant, c)
}

// Webhooks returns the way out for a tenant's deliveries.
func (w *Runner) Webhooks(tenant string) http.RoundTripper {
	return w.gateway.Transport(egress.Caller{Tenant: tenant, Purpose: egress.Webhook}, egress.Policy{})
}

// CheckWebhook says why no delivery could go to a URL.
func (w *Runner) CheckWebhook(ctx context.Context, tenant, address string) error {
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	return w.gateway.Check(ctx, egress.Caller{Tenant: tenant, Purpose: egress.Webhook}, u)
}

func (w *Runner) audit(ctx context.Context, r egress.Record) error {
	record := wire.EgressRecord{
		Type: "egress", SessionID: r.Session, CreatedAt: wire.Time{Time: ids.Now()}, Purpose: string(r.Purpose),
		Method: r.Method, Host: r.Host, Port: r.Port, Path: r.Path,
		Decision: "allowed", Reason: r.Refusal, CredentialIDs: append([]string{}, r.Credentials...),
	}
	if r.Refusal != "" {
		record.Decision = "refused"
	}
	if r.Session == "" {
		w.Log.Info("an outbound request for no session", "workspace", r.Tenant, "host", r.Host, "decision", record.Decision, "credentials", r.Credentials)
		return nil
	}
	err := w.Store.Write(ctx, r.Tenant, func(tx *store.Tx) error { return tx.RecordEgress(record) })
	if _, noRoom := errors.AsType[*store.NoRoomError](err); noRoom || errors.Is(err, store.ErrEgressFull) {
		return &egress.Refusal{Reason: err.Error()}
	}
	return w.discreet(ctx, err)
}

// discreet returns an error that an agent may read. Those of the store name its
// hosts and paths.
func (w *Runner) discreet(ctx context.Context, err error) error {
	if _, refresh := errors.AsType[*vault.RefreshError](err); err == nil || refresh || ctx.Err() != nil {
		return err
	}
	if outage, ok := errors.AsType[*store.Outage](err); ok {
		return errors.New(outage.Cause)
	}
	if errors.Is(err, store.ErrNotFound) {
		return errors.New("the session has ended")
	}
	w.Log.Error("an outbound request could not be prepared", "error", err)
	return errors.New("the server failed; its log has the cause")
}
