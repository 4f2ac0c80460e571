// Package externaltools connects a session to outside services. It reads from the store and
// the vault which hosts a session may reach and with which secrets. It applies those rules to
// the session's sandbox traffic, MCP servers and web tools. Nothing that it returns holds a
// secret.
//
// It does not cache rules or secrets, so a rotated credential or a changed environment applies
// from the next request.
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

	Egress egress.Config // New sets its Roots and Audit
	Roots  []byte        // PEM, for the server and sandboxes to trust beside the system's
	Search web.Searcher  // may be nil

	// PackageHosts are the hosts that allow_package_managers allows, in addition to those that
	// the package managers in a provider's sandboxes are set to use.
	PackageHosts []string
	Providers    map[string]sandbox.Provider
}

// A Runner runs the tools that need no sandbox, and serves each sandbox's proxy.
type Runner struct {
	Config
	gateway  *egress.Gateway
	mcp      *mcp.Pool
	roots    string // Roots, with nothing but certificates
	packages packages

	authorities sync.Map // tenant to *tenantAuthority
}

// New returns a Runner. It makes no request.
func New(cfg Config) (_ *Runner, err error) {
	r := &Runner{Config: cfg, packages: packages{retryAt: map[[2]string]time.Time{}}}
	if r.roots, cfg.Egress.Roots, err = egress.ReadRoots(cfg.Roots); err != nil {
		return nil, err
	}
	if err := wire.CheckHostPatterns("package-host", cfg.PackageHosts); err != nil {
		return nil, err
	}
	cfg.Egress.Audit = r.audit
	if r.gateway, err = egress.New(cfg.Egress); err != nil {
		return nil, err
	}
	r.mcp = mcp.NewPool()
	return r, nil
}

// Close ends the server's own connections.
func (r *Runner) Close() {
	r.mcp.Close()
	r.gateway.Close()
}

// Validate tries a credential on its MCP server.
func (r *Runner) Validate(ctx context.Context, tenant string, c *wire.Credential) (*wire.CredentialValidation, error) {
	caller := egress.Caller{Tenant: tenant, Purpose: egress.MCP}
	return mcp.Validate(ctx, r.Vault, r.gateway.Transport(caller, egress.Policy{}), tenant, c)
}

// Webhooks returns the transport for a tenant's webhook deliveries.
func (r *Runner) Webhooks(tenant string) http.RoundTripper {
	return r.gateway.Transport(egress.Caller{Tenant: tenant, Purpose: egress.Webhook}, egress.Policy{})
}

// CheckWebhook says why no delivery could go to a URL.
func (r *Runner) CheckWebhook(ctx context.Context, tenant, address string) error {
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	return r.gateway.Check(ctx, egress.Caller{Tenant: tenant, Purpose: egress.Webhook}, u)
}

func (r *Runner) audit(ctx context.Context, rec egress.Record) error {
	record := wire.EgressRecord{
		Type: "egress", SessionID: rec.Session, CreatedAt: wire.Time{Time: ids.Now()}, Purpose: string(rec.Purpose),
		Method: rec.Method, Host: rec.Host, Port: rec.Port, Path: rec.Path,
		Decision: "allowed", Reason: rec.Refusal, CredentialIDs: append([]string{}, rec.Credentials...),
	}
	if rec.Refusal != "" {
		record.Decision = "refused"
	}
	if rec.Session == "" {
		r.Log.Info("an outbound request for no session", "workspace", rec.Tenant, "host", rec.Host, "decision", record.Decision, "credentials", rec.Credentials)
		return nil
	}
	err := r.Store.Write(ctx, rec.Tenant, func(tx *store.Tx) error { return tx.RecordEgress(record) })
	if _, noRoom := errors.AsType[*store.NoRoomError](err); noRoom || errors.Is(err, store.ErrEgressFull) {
		return &egress.Refusal{Reason: err.Error()}
	}
	return r.sanitizeError(ctx, err)
}

// sanitizeError returns an error that an agent may read. The store's own errors name its hosts and
// paths.
func (r *Runner) sanitizeError(ctx context.Context, err error) error {
	if _, refresh := errors.AsType[*vault.RefreshError](err); err == nil || refresh || ctx.Err() != nil {
		return err
	}
	if outage, ok := errors.AsType[*store.Outage](err); ok {
		return errors.New(outage.Cause)
	}
	if errors.Is(err, store.ErrNotFound) {
		return errors.New("the session has ended")
	}
	r.Log.Error("an outbound request could not be prepared", "error", err)
	return errors.New("the server failed; its log has the cause")
}
