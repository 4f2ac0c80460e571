package externaltools

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// A grant is what a session may reach at one moment.
type grant struct {
	egress.Grant
	session      *wire.Session
	networking   wire.Networking
	placeholders map[string]string // by the variable's name
}

// grant reads a session's grant. The network rules come from the named environment or, if none
// is named, from the session's own environment.
func (r *Runner) grant(ctx context.Context, c egress.Caller, environmentID string) (g *grant, err error) {
	err = store.Patiently(ctx, func() error {
		g, err = r.readGrant(r.Store.View(ctx, c.Tenant), c.Session, environmentID)
		return err
	})
	if err != nil {
		return nil, r.sanitizeError(ctx, err)
	}
	if g.Limited && *g.networking.AllowMCPServers && (c.Purpose == egress.Sandbox || c.Purpose == egress.MCP) {
		for _, server := range g.session.Agent.AllMCPServers() {
			g.Hosts = append(g.Hosts, endpoint(server.URL))
		}
	}
	return g, nil
}

func (r *Runner) readGrant(v store.View, sessionID, environmentID string) (*grant, error) {
	s, err := v.Session(sessionID)
	if err != nil {
		return nil, err
	}
	if s.ArchivedAt != nil {
		return nil, store.ErrNotFound
	}
	env, err := environment(v, cmp.Or(environmentID, s.EnvironmentID))
	if err != nil {
		return nil, err
	}
	g := &grant{session: s, networking: env.Networking(), placeholders: map[string]string{}}
	g.Policy = egress.Policy{Limited: g.networking.Limited(), Hosts: slices.Clone(g.networking.AllowedHosts)}

	if err := r.grantVariables(v, g); err != nil {
		return nil, err
	}
	for _, resource := range wire.OfType(s.Resources, wire.RepositoryResource) {
		repo := egress.Repository{ID: resource.ID}
		if repo.Token, err = r.Vault.Get(v, resource.ID); err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
		if repo.URL, err = url.Parse(strings.TrimSuffix(resource.URL, "/")); err != nil {
			return nil, err
		}
		g.Repositories = append(g.Repositories, repo)
	}
	return g, nil
}

func environment(v store.View, id string) (*wire.Environment, error) {
	if id == wire.DreamEnvironmentID {
		return wire.DreamEnvironment(), nil
	}
	return store.Environments.Get(v, id)
}

// grantVariables adds the session's environment variables. A fork's files and history
// may hold the placeholders of its ancestors, so those stand for the same secrets.
func (r *Runner) grantVariables(v store.View, g *grant) error {
	variables, err := r.Vault.Variables(v, g.session.VaultIDs)
	if err != nil || len(variables) == 0 {
		return err
	}
	head, err := v.Head(g.session.ID)
	if err != nil {
		return err
	}
	// The session's own placeholder comes last, so that an echoed secret becomes that one.
	lineage := slices.Concat(head.State.Ancestors, []string{g.session.ID})
	for _, variable := range variables {
		auth := variable.Credential.Auth
		g.placeholders[auth.SecretName] = placeholder(g.session.ID, auth.SecretName)
		for _, sessionID := range lineage {
			g.Secrets = append(g.Secrets, egress.Secret{
				ID:          variable.Credential.ID,
				Name:        auth.SecretName,
				Placeholder: placeholder(sessionID, auth.SecretName),
				Value:       variable.Value,
				Hosts:       egress.Policy{Limited: auth.Networking.Type != "unrestricted", Hosts: auth.Networking.AllowedHosts},
				Header:      auth.InjectionLocation.Header,
				Body:        auth.InjectionLocation.Body,
			})
		}
	}
	return nil
}

// placeholder depends on the variable's name and not on its credential, so that a running
// program's copy outlives the credential's replacement. Knowing it is worth nothing outside
// the sandboxes of the session and of its forks.
func placeholder(sessionID, name string) string {
	hash := sha256.Sum256([]byte(sessionID + " " + name))
	return fmt.Sprintf("wakeful_placeholder_%x", hash[:12])
}

// redactions maps each secret to what is shown in its place.
func (g *grant) redactions() map[string]string {
	secrets := map[string]string{}
	for _, repo := range g.Repositories {
		if secret := repo.SecretPart(); secret != "" {
			secrets[secret] = placeholder(g.session.ID, repo.ID)
		}
	}
	for _, s := range g.Secrets {
		secrets[s.Value] = s.Placeholder
	}
	return secrets
}

// endpoint returns the HOST:PORT of an HTTP or HTTPS URL.
func endpoint(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
}
