package mcp

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/mcptest"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

func TestValidate(t *testing.T) {
	const fresh, unreachable = "fresh-" + canary, -1
	only := func(good string) mcptest.Options {
		return mcptest.Options{Accept: func(token string) bool { return token == good }}
	}
	listFails := func(code int, body string) mcptest.Options {
		return mcptest.Options{Wrap: intercept("tools/list", func(w http.ResponseWriter, _ *http.Request, _ gjson.Result) { http.Error(w, body, code) })}
	}
	hangsUp := mcptest.Options{Wrap: intercept("", func(http.ResponseWriter, *http.Request, gjson.Result) { panic(http.ErrAbortHandler) })}
	const rejected = `initialize 401 "unknown token [redacted]\n"`
	for name, c := range map[string]struct {
		options   mcptest.Options
		issuer    int // its status, or 0 for no refresh token
		expired   bool
		want      string
		refreshes int32
	}{
		"good":               {only(canary), 200, false, "valid", 0},
		"older transport":    {mcptest.Options{SSE: true}, 0, false, "valid", 0},
		"refreshed":          {only(fresh), 200, false, "valid; refresh succeeded", 1},
		"expired":            {only(fresh), 200, true, "valid; refresh succeeded", 1},
		"no refresh token":   {only(fresh), 0, false, "invalid; " + rejected + "; refresh no_refresh_token", 0},
		"refreshed in vain":  {only("none"), 200, false, "invalid; " + rejected + "; refresh succeeded", 1},
		"expired in vain":    {only("none"), 200, true, "invalid; " + rejected + "; refresh succeeded", 1},
		"revoked":            {only(fresh), 400, false, "invalid; " + rejected + "; refresh failed 400", 1},
		"expired, revoked":   {only(fresh), 400, true, "invalid; refresh failed 400", 1},
		"issuer in trouble":  {only(fresh), 503, false, "unknown; " + rejected + "; refresh failed 503", 1},
		"issuer unreachable": {only(fresh), unreachable, false, "unknown; " + rejected + "; refresh connect_error", 1},
		"forbidden":          {listFails(403, "scope"), 200, false, `invalid; tools/list 403 "scope\n"`, 0},
		"server in trouble":  {listFails(500, strings.Repeat("x", maxExcerpt-4)+canary), 200, false, `unknown; tools/list 500 "[red" cut`, 0},
		"server unreachable": {hangsUp, 200, false, "unknown; initialize", 0},
	} {
		t.Run(name, func(t *testing.T) {
			var refreshes atomic.Int32
			issuer := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				refreshes.Add(1)
				if c.issuer == unreachable {
					panic(http.ErrAbortHandler)
				}
				w.WriteHeader(c.issuer)
				fmt.Fprint(w, `{"access_token":"`+fresh+`"}`)
			}))
			defer issuer.Close()
			auth := fmt.Sprintf(`"type":"mcp_oauth","mcp_server_url":%q,"access_token":%q`, newRig(t, c.options).remote.URL, canary)
			if c.issuer != 0 {
				auth += fmt.Sprintf(`,"refresh":{"token_endpoint":%q,"client_id":"c","refresh_token":"refresh-token","token_endpoint_auth":{"type":"none"}}`, issuer.URL)
			}
			if c.expired {
				auth += `,"expires_at":"2001-01-01T00:00:00Z"`
			}
			v, credential := vaultWith(t, auth)
			got, err := Validate(t.Context(), v, issuer.Client().Transport, store.DefaultTenant, credential)
			equal(t, err, nil)
			equal(t, summary(got), c.want)
			equal(t, got.HasRefreshToken, c.issuer != 0)
			equal(t, got.CredentialID, credential.ID)
			equal(t, refreshes.Load(), c.refreshes)
			equal(t, strings.Contains(string(wire.JSON(got)), canary), false)
		})
	}
}

func TestValidateInAnotherWorkspace(t *testing.T) {
	r := newRig(t, mcptest.Options{})
	v, credential := vaultWith(t, fmt.Sprintf(`"type":"static_bearer","mcp_server_url":%q,"token":%q`, r.remote.URL, canary))
	_, err := Validate(t.Context(), v, r.server.Transport, "another", credential)
	equal(t, errors.Is(err, store.ErrNotFound), true)
	equal(t, r.count(""), 0)
}

func vaultWith(t *testing.T, auth string) (*vault.Vault, *wire.Credential) {
	db := storetest.Open(t)
	v, err := vault.Open(t.Context(), vault.Config{Store: db, Dir: t.TempDir()})
	equal(t, err, nil)
	t.Cleanup(func() { equal(t, v.Close(), nil) })
	var params wire.CreateCredential
	equal(t, wire.Decode([]byte(`{"auth":{`+auth+`}}`), &params), nil)
	credential, secrets, err := params.Credential(ids.New("vcrd"), ids.New("vlt"), wire.Time{})
	equal(t, err, nil)
	equal(t, db.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) error { return v.PutCredential(tx, credential, secrets) }), nil)
	return v, credential
}

func summary(v *wire.CredentialValidation) string {
	text := v.Status
	if v.MCPProbe != nil {
		text += "; " + v.MCPProbe.Method
		if r := v.MCPProbe.HTTPResponse; r != nil {
			text += fmt.Sprintf(" %d %q", r.StatusCode, strings.TrimLeft(r.Body, "x"))
			if r.BodyTruncated {
				text += " cut"
			}
		}
	}
	if v.Refresh != nil {
		text += "; refresh " + v.Refresh.Status
		if r := v.Refresh.HTTPResponse; r != nil {
			text += fmt.Sprint(" ", r.StatusCode)
		}
	}
	return text
}
