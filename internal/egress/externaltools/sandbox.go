package externaltools

import (
	"context"
	"net"
	"slices"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/store"
)

// Serve is the proxy for a sandbox's connections, until l fails.
func (w *Runner) Serve(ctx context.Context, l net.Listener, box store.Sandbox) {
	client := egress.Client{Caller: egress.Caller{Tenant: box.Tenant, Session: box.Owner, Purpose: egress.Sandbox}}
	var err error
	if client.Authority, err = w.authority(ctx, box.Tenant); err != nil {
		if ctx.Err() == nil {
			w.Log.Error("a sandbox has no proxy", "sandbox", box.ID, "error", err)
		}
		return
	}
	client.Grant = func(request context.Context) (*egress.Grant, error) {
		g, err := w.grantFor(request, client.Caller, box)
		if err != nil {
			return nil, err
		}
		if g.Limited && *g.networking.AllowPackageManagers {
			g.Hosts = slices.Concat(g.Hosts, w.PackageHosts, w.findPackageHosts(ctx, box))
		}
		return &g.Grant, nil
	}
	w.gateway.Serve(l, client)
}

// grantFor leaves out the credentials for a build, whose result other sessions get too.
func (w *Runner) grantFor(ctx context.Context, c egress.Caller, box store.Sandbox) (*grant, error) {
	g, err := w.grant(ctx, c, box.EnvironmentID)
	if err == nil && box.Building {
		g.Secrets = nil
		g.Repositories = nil
		g.placeholders = nil
	}
	return g, err
}

// Network returns what a sandbox needs to use the proxy.
func (w *Runner) Network(ctx context.Context, box store.Sandbox) (guest.Network, error) {
	g, err := w.grantFor(ctx, egress.Caller{Tenant: box.Tenant, Session: box.Owner}, box)
	if err != nil {
		return guest.Network{}, err
	}
	authority, err := w.authority(ctx, box.Tenant)
	if err != nil {
		return guest.Network{}, w.discreet(ctx, err)
	}
	n := guest.Network{Placeholders: g.placeholders, Roots: w.roots + string(authority.Certificate())}
	// No one gives a credential to a server in the agent's own sandbox.
	for _, host := range guest.Loopback {
		if slices.ContainsFunc(g.Repositories, func(r egress.Repository) bool { return r.URL.Hostname() == host }) ||
			slices.ContainsFunc(g.Secrets, func(s egress.Secret) bool { return slices.Contains(s.Hosts.Hosts, host) }) {
			n.Proxied = append(n.Proxied, host)
		}
	}
	return n, nil
}

// authority returns a tenant's CA. It is stored, because programs that have
// loaded it outlive the server.
func (w *Runner) authority(ctx context.Context, tenant string) (*egress.Authority, error) {
	if known, ok := w.authorities.Load(tenant); ok {
		return known.(*egress.Authority), nil
	}
	var text string
	err := store.Patiently(ctx, func() (err error) {
		text, err = w.Vault.Keep(ctx, tenant, "egress authority", egress.NewAuthority)
		return err
	})
	if err != nil {
		return nil, err
	}
	authority, err := egress.ParseAuthority(text)
	if err == nil {
		w.authorities.Store(tenant, authority)
	}
	return authority, err
}
