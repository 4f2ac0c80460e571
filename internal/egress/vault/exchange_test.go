package vault

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
)

func onSQLite(t *testing.T) *rig {
	t.Parallel()
	return open(t, Config{Store: storetest.Open(t), Key: generateKey()})
}

func TestTheRequestOfEachKindOfClient(t *testing.T) {
	r := onSQLite(t)
	const common = "grant_type=refresh_token&refresh_token=refresh-0&resource=https%3A%2F%2Fmcp.test%2F&scope=a+b"
	for auth, want := range map[string]string{
		"none":                ": client_id=my%3Aclient&" + common,
		"client_secret_post":  ": client_id=my%3Aclient&client_secret=s3cret+%2F%2B%3C%26&" + common,
		"client_secret_basic": "my%3Aclient:s3cret+%2F%2B%3C%26 " + common,
	} {
		i := r.issuer(auth, func(w http.ResponseWriter, req *http.Request) {
			user, password, _ := req.BasicAuth()
			body, _ := io.ReadAll(req.Body)
			fmt.Fprintf(w, `{"access_token":"%s:%s %s"}`, user, password, body)
		})
		equal(t, auth, r.token(i, ""), want)
	}
}

func TestAnswersAsIssuersWriteThem(t *testing.T) {
	r := onSQLite(t)
	for body, life := range map[string]time.Duration{
		`{"access_token":"new"}`: 0,
		`{"access_token":"new","expires_in":null,"refresh_token":null}`: 0,
		`{"access_token":"new","expires_in":"600","refresh_token":""}`:  10 * time.Minute,
		`{"access_token":"new","expires_in":1e30}`:                      maxLife,
		"access_token=new&expires_in=600\n":                             10 * time.Minute,
	} {
		i := r.issuer("none", answers(http.StatusOK, body))
		equal(t, body, r.token(i, ""), "new")
		c := r.stored(i.credential)
		equal(t, "the life in "+body, c.Life, life)
		equal(t, "there is an expiry", c.Auth.ExpiresAt != nil, life > 0)
		equal(t, "the refresh token", c.RefreshToken, "refresh-0")
	}
}

func TestAFailureIsTypedAndHoldsNoSecret(t *testing.T) {
	r := onSQLite(t)
	elsewhere := r.issuer("none", rotating(3600))
	for _, test := range []struct {
		auth, cause string
		refused     bool
		serve       http.HandlerFunc
	}{
		{"client_secret_post", "answered 401", true, echo},
		{"client_secret_basic", "answered 401", true, echo},
		{"none", "answered 400", true, answers(400, strings.Repeat("x", maxExcerpt-len("refresh-"))+"refresh-0"+strings.Repeat("x", 2*maxAnswer))},
		{"none", "answered 200 (bad_refresh_token)", true, answers(200, `{"error":"bad_refresh_token"}`)},
		{"none", "no usable access_token", true, answers(200, `{"data":{"token":"access-9"}}`)},
		{"none", "no usable access_token", true, answers(200, `{"access_token":"access-9\r\nX: y"}`)},
		{"none", "answered 503", false, answers(503, `{"access_token":"access-9"}`)},
		{"none", "answered 429", false, answers(429, "")},
		{"none", "answered 307", true, http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP},
		{"none", "could not be reached", false, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, "refresh-0\r\n\r\n")
			conn.Close()
		}},
	} {
		_, err := r.Bearer(t.Context(), r.issuer(test.auth, test.serve).request(""))
		failure, ok := errors.AsType[*RefreshError](err)
		if !ok || !strings.Contains(err.Error(), test.cause) || failure.Refused() != test.refused {
			t.Fatalf("got %v, want %q", err, test.cause)
		}
		shown := string(wire.JSON(failure))
		equal(t, "it has a response", failure.Response != nil, test.cause != "could not be reached")
		equal(t, "it is bounded", len(shown) < maxExcerpt+2*maxCause, true)
		for _, secret := range []string{"access-", "refresh-", "s3cret", basic("my:client", clientSecret)} {
			if strings.Contains(shown, secret) {
				t.Errorf("%s is in %.500s", secret, shown)
			}
		}
	}
	equal(t, "the requests that followed the redirect", elsewhere.requests.Load(), 0)
}

func echo(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	w.Header().Set("Content-Type", "text/plain; x=access-0")
	w.WriteHeader(http.StatusUnauthorized)
	fmt.Fprintf(w, "%s %s %s", req.Header.Get("Authorization"), body, wire.JSON(clientSecret))
}

func FuzzAnswer(f *testing.F) {
	f.Add(`{"access_token":"a","expires_in":"NaN","error":"top_secret"}`)
	f.Add("error=x&expires_in=Inf&y=top_secret\xff")
	hide := secretRedactor("client", wire.CredentialSecrets{RefreshToken: "top_secret"})
	f.Fuzz(func(t *testing.T, body string) {
		if got := readTokens([]byte(body)); got.life < 0 || got.life > maxLife || strings.ContainsAny(got.accessToken, "\r\n\x00") {
			t.Errorf("read %+v", got)
		}
		e := refusal(&http.Response{StatusCode: http.StatusBadRequest}, []byte(body), hide)
		if shown := e.Cause + " " + e.Response.Body; strings.Contains(shown, "top_secret") || !utf8.ValidString(shown) || len(e.Response.Body) > maxExcerpt {
			t.Errorf("showed %q", shown)
		}
	})
}
