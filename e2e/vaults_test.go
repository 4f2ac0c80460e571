//go:build linux

package e2e

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
)

// newVault returns the path of a new vault.
func (r *rig) newVault() string {
	r.t.Helper()
	return "/v1/vaults/" + r.create("/v1/vaults", obj{"display_name": "tests"})
}

// newCredential returns the path of a new credential.
func (r *rig) newCredential(vault string, auth obj) string {
	r.t.Helper()
	return vault + "/credentials/" + r.create(vault+"/credentials", obj{"auth": auth})
}

func bearerAuth(url, token string) obj {
	return obj{"type": "static_bearer", "mcp_server_url": url, "token": token}
}

func variableAuth(name, value string) obj {
	return obj{"type": "environment_variable", "secret_name": name, "secret_value": value, "networking": obj{"type": "unrestricted"}}
}

func oauthAuth(secret string) obj {
	return obj{
		"type": "mcp_oauth", "mcp_server_url": "https://oauth.test/mcp", "access_token": secret, "expires_at": "2999-01-01T01:00:00+01:00",
		"refresh": obj{
			"refresh_token": secret, "token_endpoint": "https://oauth.test/token", "client_id": "client", "scope": "read",
			"token_endpoint_auth": obj{"type": "client_secret_basic", "client_secret": secret},
		},
	}
}

// authWith returns a body whose auth has one field replaced.
func authWith(auth obj, field string, value any) obj {
	auth = maps.Clone(auth)
	auth[field] = value
	return obj{"auth": auth}
}

func TestVaults(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	vault, err := r.sdk.Beta.Vaults.New(t.Context(), anthropic.BetaVaultNewParams{DisplayName: "first", Metadata: map[string]string{"a": "1", "b": "2"}})
	must(t, err)
	path, other := "/v1/vaults/"+vault.ID, r.newVault()
	equal(t, "the vault fetched", r.get(path).Raw, vault.RawJSON())
	has(t, r.post(path, obj{"display_name": nil, "metadata": obj{"a": nil}}), obj{"display_name": "first", "metadata": obj{"b": "2"}})
	has(t, r.post(path, obj{"display_name": "renamed"}), obj{"display_name": "renamed", "archived_at": nil})
	equal(t, "the list", r.all("/v1/vaults?limit=1").each("display_name"), []string{"tests", "renamed"})
	r.refuses(400, "display_name: is required", "POST /v1/vaults", obj{})
	r.refuses(400, "from 1 to 100", "GET /v1/vaults?limit=101", nil)

	made, err := r.sdk.Beta.Vaults.Credentials.New(t.Context(), vault.ID, anthropic.BetaVaultCredentialNewParams{
		Auth: anthropic.BetaVaultCredentialNewParamsAuthUnion{OfStaticBearer: &anthropic.BetaManagedAgentsStaticBearerCreateParams{
			Type: "static_bearer", MCPServerURL: "https://a.test", Token: "t",
		}},
	})
	must(t, err)
	credential, kept := path+"/credentials/"+made.ID, r.newCredential(other, variableAuth("KEPT", "v"))
	for _, route := range []string{"GET %s", "POST %s", "DELETE %s", "POST %s/archive", "POST %s/mcp_oauth_validate"} {
		r.refuses(404, "no credential in this vault", fmt.Sprintf(route, other+"/credentials/"+made.ID), nil)
	}

	archivedAt := r.post(path+"/archive", nil).Get("archived_at").Str
	has(t, r.post(path+"/archive", nil), obj{"archived_at": archivedAt})
	has(t, r.get(credential), obj{"archived_at": archivedAt})
	equal(t, "the active vaults", len(r.all("/v1/vaults")), 1)
	equal(t, "all vaults", len(r.all("/v1/vaults?include_archived=true")), 2)
	r.refuses(400, "archived", "POST "+path, obj{"display_name": "late"})
	r.refuses(400, "archived", "POST "+path+"/credentials", obj{"auth": variableAuth("LATE", "v")})
	r.refuses(400, "archived", "POST "+credential, obj{"auth": obj{"type": "static_bearer", "token": "late"}})
	r.refuses(400, "archived", "POST "+credential+"/mcp_oauth_validate", nil)

	has(t, r.do("DELETE "+path, nil), obj{"type": "vault_deleted", "id": vault.ID})
	for _, gone := range []string{path, path + "/credentials", credential} {
		r.refuses(404, "no vault", "GET "+gone, nil)
	}
	has(t, r.get(kept), obj{"archived_at": nil})
	r.refuses(400, "environment variable", "POST "+kept+"/mcp_oauth_validate", nil)
}

func TestCredentialsAreUpdatedInPart(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	vault := r.newVault()
	oauth, variable := r.newCredential(vault, oauthAuth("s")), r.newCredential(vault, variableAuth("TOKEN", "v"))
	has(t, r.get(oauth), obj{"display_name": nil, "auth.expires_at": "2999-01-01T00:00:00.000000Z", "auth.refresh.scope": "read"})
	has(t, r.post(oauth, obj{"display_name": "named", "auth": obj{"type": "mcp_oauth", "access_token": "new"}}),
		obj{"display_name": "named", "auth.expires_at": "2999-01-01T00:00:00.000000Z"})
	refresh := func(fields obj) obj { return obj{"auth": obj{"type": "mcp_oauth", "refresh": fields}} }
	has(t, r.post(oauth, refresh(obj{"scope": "", "token_endpoint_auth": obj{"type": "client_secret_post", "client_secret": "new"}})),
		obj{"display_name": "named", "auth.refresh.scope": nil, "auth.refresh.token_endpoint_auth.type": "client_secret_basic"})
	r.refuses(400, "auth.type: cannot change from mcp_oauth", "POST "+oauth, obj{"auth": obj{"type": "static_bearer"}})
	r.refuses(400, `unknown field "mcp_server_url"`, "POST "+oauth, obj{"auth": obj{"type": "mcp_oauth", "mcp_server_url": "https://b.test"}})
	r.refuses(400, `unknown field "token_endpoint"`, "POST "+oauth, refresh(obj{"token_endpoint": "https://b.test"}))
	plain := r.newCredential(vault, obj{"type": "mcp_oauth", "mcp_server_url": "https://b.test", "access_token": "t"})
	r.refuses(400, "no token endpoint", "POST "+plain, refresh(obj{"refresh_token": "t"}))

	change := func(field string, value obj) obj { return authWith(obj{"type": "environment_variable"}, field, value) }
	has(t, r.get(variable), obj{"auth.injection_location": obj{"header": true, "body": false}})
	has(t, r.post(variable, change("injection_location", obj{"body": true})), obj{"auth.injection_location": obj{"header": true, "body": true}})
	hosts := obj{"type": "limited", "allowed_hosts": list{"*.example.com", "192.0.2.1"}}
	r.post(variable, change("networking", hosts))
	has(t, r.post(variable, change("injection_location", obj{"body": false})),
		obj{"auth.networking": hosts, "auth.injection_location": obj{"header": true, "body": false}})
	r.refuses(400, "header, body or both", "POST "+variable, change("injection_location", obj{"header": false}))
	has(t, r.post(vault+"/credentials", authWith(variableAuth("OTHER", "v"), "injection_location", obj{"body": true})),
		obj{"auth.injection_location": obj{"header": false, "body": true}})
}

func TestBadCredentialsAreRefused(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	route, variable := "POST "+r.newVault()+"/credentials", variableAuth("TOKEN", "v")
	limited := func(hosts ...string) obj {
		return authWith(variable, "networking", obj{"type": "limited", "allowed_hosts": hosts})
	}
	for name := range strings.FieldsSeq("PATH HOME BASH_ENV IFS LD_PRELOAD HTTPS_PROXY NODE_USE_ENV_PROXY SSL_CERT_FILE REQUESTS_CA_BUNDLE UID SHELLOPTS") {
		r.refuses(400, name+" is reserved", route, authWith(variable, "secret_name", name))
	}
	for _, host := range []string{"https://a.test", "a.test:443", "a.test/x", "::1", "*", "a.*.test", ""} {
		r.refuses(400, "allowed_hosts[0]", route, limited(host))
	}
	for words, body := range map[string]obj{
		"limit of 16":              limited(strings.Fields(strings.Repeat("a.test ", 17))...),
		"limit of 4096":            authWith(variable, "secret_value", strings.Repeat("x", 4097)),
		"line break":               authWith(variable, "secret_value", "pasted\n"),
		"header, body":             authWith(variable, "injection_location", obj{}),
		"must be a URL":            {"auth": bearerAuth("a.test/mcp", "t")},
		"user or password":         {"auth": bearerAuth("https://user@a.test", "t")},
		"in the future":            authWith(oauthAuth("s"), "expires_at", "2001-01-01T00:00:00Z"),
		"must be a time":           authWith(oauthAuth("s"), "expires_at", "tomorrow"),
		"token_endpoint: must not": authWith(oauthAuth("s"), "refresh", obj{"refresh_token": "t", "client_id": "c", "token_endpoint": "https://u:p@a.test", "token_endpoint_auth": obj{"type": "none"}}),
	} {
		r.refuses(400, words, route, body)
	}
}

func TestAVaultHoldsTwentyDistinctCredentials(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	vault := r.newVault()
	path := vault + "/credentials"
	first := r.newCredential(vault, bearerAuth("https://OAUTH.test:443/mcp/", "t"))
	r.refuses(409, "already", "POST "+path, obj{"auth": oauthAuth("s")})
	r.newCredential(r.newVault(), oauthAuth("s"))

	var racers sync.WaitGroup
	for i := range 50 {
		racers.Go(func() { _, _ = r.try("POST "+path, obj{"auth": variableAuth(fmt.Sprint("V", i/2), "v")}) })
	}
	racers.Wait()
	keys := map[string]bool{}
	all := r.all(path + "?limit=7")
	for _, name := range all.each("auth.secret_name") {
		keys[name] = true
	}
	equal(t, "the credentials and their keys", []int{len(all), len(keys)}, []int{20, 20})
	r.refuses(400, "limit of 20", "POST "+path, obj{"auth": variableAuth("MORE", "v")})

	r.post(first+"/archive", nil)
	second := r.newCredential(vault, oauthAuth("s"))
	equal(t, "with the archived one", len(r.all(path+"?include_archived=true")), 21)
	has(t, r.do("DELETE "+second, nil), obj{"type": "vault_credential_deleted"})
	r.refuses(404, "no credential", "GET "+second, nil)
	r.newCredential(vault, oauthAuth("s"))
}
