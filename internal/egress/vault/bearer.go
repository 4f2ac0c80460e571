package vault

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

const (
	// A token is refreshed this long before it expires, or halfway through a
	// shorter life.
	margin = time.Minute

	// Others poll for the result of a refresh, for long enough to take over
	// from a claimant that has died.
	pollEvery = 50 * time.Millisecond
	waitLimit = claimTerm + exchangeLimit + 5*time.Second
)

// A BearerRequest asks for the token to send to an MCP server.
type BearerRequest struct {
	Tenant   string
	VaultIDs []string
	URL      string

	// Rejected is a token to which the server has just answered 401.
	Rejected string

	// Client makes a refresh. The caller has guarded it; it is kept from
	// following redirects here.
	Client *http.Client
}

// A Bearer is a credential's token.
type Bearer struct {
	CredentialID, Token string

	// Refreshed says that a refresh gave the token during the call.
	Refreshed bool
}

// Bearer returns the token of the first credential for a URL, or the zero
// Bearer if there is none. One that expires or was rejected is refreshed if it
// can be, and otherwise returned as it is. With a [RefreshError] there is a
// CredentialID and no token.
func (v *Vault) Bearer(ctx context.Context, r BearerRequest) (Bearer, error) {
	key := wire.ServerKey(r.URL)
	b, err := v.bearer(ctx, lookup{BearerRequest: r, matches: func(c *wire.Credential) bool {
		return c.Auth.Type != wire.EnvironmentVariable && c.Auth.Key() == key
	}})
	if errors.Is(err, store.ErrNotFound) {
		return Bearer{}, nil
	}
	return b, err
}

// BearerOf is [Vault.Bearer] for the validation of one credential. It ignores
// the request's VaultIDs and URL, asks an issuer even if it has just refused,
// and returns [store.ErrNotFound] if the credential is archived or deleted.
func (v *Vault) BearerOf(ctx context.Context, r BearerRequest, c *wire.Credential) (Bearer, error) {
	r.VaultIDs = []string{c.VaultID}
	return v.bearer(ctx, lookup{BearerRequest: r, matches: withID(c.ID), insist: true})
}

type lookup struct {
	BearerRequest
	matches func(*wire.Credential) bool
	insist  bool
}

func withID(id string) func(*wire.Credential) bool {
	return func(c *wire.Credential) bool { return c.ID == id }
}

// An opened credential is one with its secrets, as they were at one moment.
type opened struct {
	store.ActiveCredential
	contents
}

// find opens the first credential that matches, or returns [store.ErrNotFound].
func (v *Vault) find(view store.View, matches func(*wire.Credential) bool, vaultIDs ...string) (*opened, error) {
	active, err := view.ActiveCredentials(vaultIDs...)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(active, func(c store.ActiveCredential) bool { return matches(c.Credential) })
	if i < 0 {
		return nil, store.ErrNotFound
	}
	secrets, err := v.unseal(active[i].Secret)
	return &opened{active[i], secrets}, err
}

// lasts reports whether the token is good for some time yet.
func (c *opened) lasts(d time.Duration, rejected string) bool {
	if c.Life > 0 {
		d = min(d, c.Life/2)
	}
	return c.Value != rejected && (c.Auth.ExpiresAt == nil || time.Until(c.Auth.ExpiresAt.Time) > d)
}

// bearer looks at the credential until the database holds an answer. Its own
// refresh and another's reach it in the same way.
func (v *Vault) bearer(ctx context.Context, l lookup) (Bearer, error) {
	var first *opened
	for deadline := time.Now().Add(waitLimit); ; {
		c, err := v.find(v.store.View(ctx, l.Tenant), l.matches, l.VaultIDs...)
		if err != nil {
			return Bearer{}, err
		}
		if first == nil || first.ID != c.ID {
			first = c
		}
		b := Bearer{CredentialID: c.ID, Token: c.Value, Refreshed: c.Refreshes > first.Refreshes}
		failed := c.Failure != nil && (c.Failures > first.Failures || c.Resting && !l.insist)
		switch {
		case b.Refreshed || c.Auth.Refresh == nil || c.lasts(margin, l.Rejected):
			return b, nil
		case failed && c.lasts(0, l.Rejected):
			return b, nil
		case failed:
			return Bearer{CredentialID: c.ID}, c.Failure
		case time.Now().After(deadline):
			return Bearer{CredentialID: c.ID}, &RefreshError{Cause: "another refresh has not ended after " + waitLimit.String()}
		}
		if err := v.awaitRefresh(ctx, l.Client, c); err != nil {
			return Bearer{CredentialID: c.ID}, err
		}
	}
}
