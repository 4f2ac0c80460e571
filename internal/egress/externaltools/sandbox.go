package externaltools

import (
	"context"
	"net"
	"slices"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/egress/nssdb"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/trust"
	"github.com/wakeful/wakeful/internal/store"
)

// Serve is the proxy for a sandbox's connections, until l fails.
func (r *Runner) Serve(ctx context.Context, l net.Listener, box store.Sandbox) {
	client := egress.Client{Caller: egress.Caller{Tenant: box.Tenant, Session: box.Owner, Purpose: egress.Sandbox}}
	authority, err := r.authority(ctx, box.Tenant)
	if err != nil {
		if ctx.Err() == nil {
			r.Log.Error("a sandbox has no proxy", "sandbox", box.ID, "error", err)
		}
		return
	}
	client.Authority = authority.Authority
	client.Grant = func(request context.Context) (*egress.Grant, error) {
		g, err := r.grantFor(request, client.Caller, box)
		if err != nil {
			return nil, err
		}
		installingProgram := box.InstallingProgram != nil && box.InstallingProgram.Load()
		if g.Limited && (*g.networking.AllowPackageManagers || installingProgram) {
			found := r.findRegistries(ctx, box)
			g.Hosts = slices.Concat(g.Hosts, r.PackageHosts, found.hosts)
			g.Downloads = r.downloadSource(ctx, box.Tenant, found)
		}
		return &g.Grant, nil
	}
	r.gateway.Serve(l, client)
}

// grantFor returns a sandbox's grant. A sandbox that builds a layer gets no credentials,
// because other sessions use the layer too.
func (r *Runner) grantFor(ctx context.Context, c egress.Caller, box store.Sandbox) (*grant, error) {
	g, err := r.grant(ctx, c, box.EnvironmentID)
	if err == nil && box.Building {
		g.Secrets = nil
		g.Repositories = nil
		g.placeholders = nil
	}
	return g, err
}

// Network returns what a sandbox needs to use the proxy.
func (r *Runner) Network(ctx context.Context, box store.Sandbox) (guest.Network, error) {
	g, err := r.grantFor(ctx, egress.Caller{Tenant: box.Tenant, Session: box.Owner}, box)
	if err != nil {
		return guest.Network{}, err
	}
	authority, err := r.authority(ctx, box.Tenant)
	if err != nil {
		return guest.Network{}, r.sanitizeError(ctx, err)
	}
	n := guest.Network{Placeholders: g.placeholders, Roots: authority.roots, NSS: authority.nss}
	// A loopback host that has a credential must go through the proxy: nobody would set a
	// credential for a server inside the agent's own sandbox.
	for _, host := range guest.Loopback {
		if slices.ContainsFunc(g.Repositories, func(repo egress.Repository) bool { return repo.URL.Hostname() == host }) ||
			slices.ContainsFunc(g.Secrets, func(s egress.Secret) bool { return slices.Contains(s.Hosts.Hosts, host) }) {
			n.Proxied = append(n.Proxied, host)
		}
	}
	return n, nil
}

// A tenantAuthority is a tenant's CA, with all that its sandboxes are to trust.
type tenantAuthority struct {
	*egress.Authority
	roots string
	nss   []byte
}

// authority returns a tenant's CA. It is stored, because programs that have
// loaded it outlive the server.
func (r *Runner) authority(ctx context.Context, tenant string) (*tenantAuthority, error) {
	if known, ok := r.authorities.Load(tenant); ok {
		return known.(*tenantAuthority), nil
	}
	var text string
	err := store.Patiently(ctx, func() (err error) {
		text, err = r.Vault.Keep(ctx, tenant, "egress authority", egress.NewAuthority)
		return err
	})
	if err != nil {
		return nil, err
	}
	parsed, err := egress.ParseAuthority(text)
	if err != nil {
		return nil, err
	}
	authority := &tenantAuthority{Authority: parsed, roots: r.roots + string(parsed.Certificate())}
	authority.nss, err = nssdb.New(ctx, trust.Certificates([]byte(authority.roots)))
	if err == nil {
		r.authorities.Store(tenant, authority)
	}
	return authority, err
}
