package vault

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"

	"github.com/wakeful/wakeful/internal/wire"
)

const (
	serverURL    = "https://mcp.test/"
	clientSecret = "s3cret /+<&"
)

// An issuer is a token endpoint, with the expired credential that names it.
type issuer struct {
	*httptest.Server
	credential *wire.Credential
	requests   atomic.Int32
}

func (r *rig) issuer(auth string, serve http.HandlerFunc) *issuer {
	i := &issuer{}
	i.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		i.requests.Add(1)
		serve(w, req)
	}))
	r.t.Cleanup(i.Close)
	secret := fmt.Sprintf(`,"client_secret":%q`, clientSecret)
	if auth == "none" {
		secret = ""
	}
	i.credential = r.create(fmt.Sprint("vault of ", i.URL), fmt.Sprintf(`{
		"type":"mcp_oauth","mcp_server_url":%q,"access_token":"access-0","expires_at":"2001-01-01T00:00:00Z",
		"refresh":{"refresh_token":"refresh-0","token_endpoint":%q,"client_id":"my:client","scope":"a b","resource":%[1]q,
			"token_endpoint_auth":{"type":%[3]q%[4]s}}}`, serverURL, i.URL, auth, secret))
	return i
}

func (i *issuer) request(rejected string) BearerRequest {
	return BearerRequest{Tenant: tenant, VaultIDs: []string{i.credential.VaultID}, URL: serverURL, Rejected: rejected, Client: i.Client()}
}

func (r *rig) token(i *issuer, rejected string) string {
	r.t.Helper()
	b, err := r.Bearer(r.t.Context(), i.request(rejected))
	must(r.t, err)
	return b.Token
}

// ask calls Bearer in the background, and returns what waits for its token or error.
func (r *rig) ask(ctx context.Context, req BearerRequest) func() string {
	result := make(chan string, 1)
	go func() {
		b, err := r.Bearer(ctx, req)
		if err != nil {
			b.Token = err.Error()
		}
		result <- b.Token
	}()
	return func() string { return <-result }
}

// rotating replaces the refresh token at each use, and revokes the grant if an
// old one comes back.
func rotating(life int) http.HandlerFunc {
	var mu sync.Mutex
	n, revoked := 0, false
	return func(w http.ResponseWriter, req *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		revoked = revoked || req.PostFormValue("refresh_token") != fmt.Sprint("refresh-", n)
		if revoked {
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
			return
		}
		n++
		fmt.Fprintf(w, `{"access_token":"access-%d","refresh_token":"refresh-%[1]d","token_type":"Bearer","expires_in":%d}`, n, life)
	}
}

// gated holds requests from their arrival until release.
func gated(serve http.HandlerFunc) (_ http.HandlerFunc, arrived <-chan struct{}, release func()) {
	first, gate := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(first) })
	return func(w http.ResponseWriter, req *http.Request) {
		announce()
		<-gate
		serve(w, req)
	}, first, func() { close(gate) }
}

func answers(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}
