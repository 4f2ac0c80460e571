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
	refreshMargin = time.Minute

	// Other callers poll for the result of a refresh, for long enough to take over from a
	// claimant that has died.
	pollEvery = 50 * time.Millisecond
	waitLimit = claimTerm + exchangeTimeout + 5*time.Second
)

// A BearerRequest asks for the token to send to an MCP server.
type BearerRequest struct {
	Tenant   string
	VaultIDs []string
	URL      string

	// Rejected is a token to which the server has just answered 401.
	Rejected string

	// Client makes refresh requests. The caller must give it a transport that has the address
	// guard. The vault keeps it from following redirects.
	Client *http.Client
}

// A Bearer is a credential's token.
type Bearer struct {
	CredentialID, Token string

	// Refreshed says that a refresh gave the token during the call.
	Refreshed bool
}

// Bearer returns the token of the first credential for a URL, or the zero Bearer if there is
// none. A token that is about to expire or was rejected is refreshed if it can be, and
// otherwise returned as it is. With a [RefreshError] there is a CredentialID and no token.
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

// BearerOf is [Vault.Bearer] for the validation of one credential. It ignores the request's
// VaultIDs and URL, asks the issuer even if the issuer has just refused, and returns
// [store.ErrNotFound] if the credential is archived or deleted.
func (v *Vault) BearerOf(ctx context.Context, r BearerRequest, c *wire.Credential) (Bearer, error) {
	r.VaultIDs = []string{c.VaultID}
	return v.bearer(ctx, lookup{BearerRequest: r, matches: withID(c.ID), ignoreBackoff: true})
}

type lookup struct {
	BearerRequest
	matches       func(*wire.Credential) bool
	ignoreBackoff bool
}

func withID(id string) func(*wire.Credential) bool {
	return func(c *wire.Credential) bool { return c.ID == id }
}

// An openedCredential is a credential with its secrets, as they were at one moment.
type openedCredential struct {
	store.ActiveCredential
	contents
}

// find opens the first credential that matches, or returns [store.ErrNotFound].
func (v *Vault) find(view store.View, matches func(*wire.Credential) bool, vaultIDs ...string) (*openedCredential, error) {
	active, err := view.ActiveCredentials(vaultIDs...)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(active, func(c store.ActiveCredential) bool { return matches(c.Credential) })
	if i < 0 {
		return nil, store.ErrNotFound
	}
	secrets, err := v.unseal(active[i].Secret)
	return &openedCredential{active[i], secrets}, err
}

// validFor reports whether the token is not the rejected one, and is valid for d more, or for
// half of its lifetime if that is shorter.
func (c *openedCredential) validFor(d time.Duration, rejected string) bool {
	if c.Life > 0 {
		d = min(d, c.Life/2)
	}
	return c.Value != rejected && (c.Auth.ExpiresAt == nil || time.Until(c.Auth.ExpiresAt.Time) > d)
}

// bearer rereads the credential until the database holds a usable token or a failure. The
// result of a refresh arrives through the database, whoever made the refresh.
func (v *Vault) bearer(ctx context.Context, l lookup) (Bearer, error) {
	var first *openedCredential
	for deadline := time.Now().Add(waitLimit); ; {
		c, err := v.find(v.store.View(ctx, l.Tenant), l.matches, l.VaultIDs...)
		if err != nil {
			return Bearer{}, err
		}
		if first == nil || first.ID != c.ID {
			first = c
		}
		b := Bearer{CredentialID: c.ID, Token: c.Value, Refreshed: c.Refreshes > first.Refreshes}
		failed := c.Failure != nil && (c.Failures > first.Failures || c.Resting && !l.ignoreBackoff)
		switch {
		case b.Refreshed || c.Auth.Refresh == nil || c.validFor(refreshMargin, l.Rejected):
			return b, nil
		case failed && c.validFor(0, l.Rejected):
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
