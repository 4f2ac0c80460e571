package mcp

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

const (
	validateLimit = 25 * time.Second // room for a refresh as well
	maxExcerpt    = 4 << 10
)

// Validate tries a credential by listing its server's tools, and refreshes its token at most
// once. An error means that the credential could not be tried.
func Validate(ctx context.Context, v *vault.Vault, transport http.RoundTripper, tenant string, c *wire.Credential) (*wire.CredentialValidation, error) {
	t := &trial{vault: v, credential: c, request: vault.BearerRequest{Tenant: tenant, Client: &http.Client{Transport: transport}}}
	server := Server{URL: c.Auth.MCPServerURL, Transport: transport, Bearer: t.bearer}
	pool := NewPool()
	pool.limits.connect = validateLimit
	defer pool.Close()
	conn, err := pool.acquire(server)
	if err != nil {
		return nil, err
	}
	defer pool.release(conn)

	_, err = conn.list(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if failed, ok := errors.AsType[*bearerError](err); ok && !is[*vault.RefreshError](failed.err) {
		return nil, failed.err
	}
	return &wire.CredentialValidation{
		Type: "vault_credential_validation", CredentialID: c.ID, VaultID: c.VaultID,
		ValidatedAt: wire.Time{Time: ids.Now()}, HasRefreshToken: c.Auth.Refresh != nil,
		Status: verdict(err), MCPProbe: probe(conn.scrubber(server), err), Refresh: t.outcome(err),
	}, nil
}

// A trial supplies the tokens of a validation.
type trial struct {
	vault      *vault.Vault
	credential *wire.Credential
	request    vault.BearerRequest

	mu    sync.Mutex
	token vault.Bearer
}

func (t *trial) bearer(ctx context.Context, rejected string) (vault.Bearer, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.token.Refreshed || t.token.Token != "" && rejected == "" {
		return t.token, nil
	}
	t.request.Rejected = rejected
	token, err := t.vault.BearerOf(ctx, t.request, t.credential)
	if err == nil {
		t.token = token
	}
	return token, err
}

func (t *trial) outcome(err error) *wire.RefreshOutcome {
	t.mu.Lock()
	defer t.mu.Unlock()
	refresh, failed := errors.AsType[*vault.RefreshError](err)
	switch {
	case failed && refresh.Response == nil:
		return &wire.RefreshOutcome{Status: "connect_error"}
	case failed:
		return &wire.RefreshOutcome{Status: "failed", HTTPResponse: refresh.Response}
	case t.token.Refreshed:
		return &wire.RefreshOutcome{Status: "succeeded"}
	case t.credential.Auth.Refresh == nil && hasStatus(err, http.StatusUnauthorized):
		return &wire.RefreshOutcome{Status: "no_refresh_token"}
	}
	return nil
}

func verdict(err error) string {
	status, answered := errors.AsType[*statusError](err)
	refresh, failed := errors.AsType[*vault.RefreshError](err)
	switch {
	case err == nil:
		return "valid"
	case failed && refresh.Refused(), !failed && answered && status.auth() && !status.otherOrigin:
		return "invalid"
	}
	return "unknown"
}

// probe describes the request that failed, if one was made.
func probe(s scrubber, err error) *wire.MCPProbe {
	status, answered := errors.AsType[*statusError](err)
	if err == nil || is[*bearerError](err) && !answered {
		return nil
	}
	failed := &wire.MCPProbe{Method: methodList}
	if is[*handshakeError](err) {
		failed.Method = methodInitialize // the API's name for the handshake, in any version of MCP
	}
	if answered {
		body := s.body(status.body)
		failed.HTTPResponse = &wire.HTTPResponse{
			StatusCode: status.code, ContentType: oneLine(s.text(status.contentType)),
			Body: cut(body, maxExcerpt), BodyTruncated: status.bodyLost || len(body) > maxExcerpt,
		}
	}
	return failed
}
