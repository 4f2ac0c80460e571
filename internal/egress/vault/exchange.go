package vault

import (
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
)

const (
	maxAnswer = 1 << 20
	maxToken  = 64 << 10
	maxLife   = 10 * 365 * 24 * time.Hour
)

// An answer is what an issuer gave. Even a failure may bring a refresh token.
type answer struct {
	accessToken, refreshToken string
	life                      time.Duration // 0 if the issuer did not say
	failure                   *RefreshError
}

// exchange makes the request of RFC 6749, section 6. The oauth2 package would
// leave out the scope and the resource, which MCP demands.
func exchange(ctx context.Context, client *http.Client, r *wire.OAuthRefresh, secrets wire.CredentialSecrets) (got answer) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	resp, body, err := post(ctx, *client, r, secrets) //nolint:bodyclose // post has closed it
	if err != nil {
		return answer{failure: unreachable(err, secretRedactor(r.ClientID, secrets))}
	}
	if resp.StatusCode/100 == 2 {
		got = readTokens(body)
	}
	if got.accessToken == "" {
		got.failure = refusal(resp, body, secretRedactor(r.ClientID, secrets))
	}
	return got
}

func post(ctx context.Context, client http.Client, r *wire.OAuthRefresh, secrets wire.CredentialSecrets) (*http.Response, []byte, error) {
	form := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {secrets.RefreshToken}}
	header := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Accept": {"application/json"}}
	if r.Scope != nil {
		form.Set("scope", *r.Scope)
	}
	if r.Resource != nil {
		form.Set("resource", *r.Resource)
	}
	switch r.TokenEndpointAuth.Type {
	case "client_secret_basic":
		header.Set("Authorization", "Basic "+basic(r.ClientID, secrets.ClientSecret))
	case "client_secret_post":
		form.Set("client_secret", secrets.ClientSecret)
		fallthrough
	default:
		form.Set("client_id", r.ClientID)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.TokenEndpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, nil, err
	}
	req.Header = header
	// A 307 would carry the secrets to wherever it points.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := client.Do(req)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	return resp, body, err
}

// basic encodes a client's credentials as RFC 6749, section 2.3.1 says.
func basic(clientID, secret string) string {
	return base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(clientID) + ":" + url.QueryEscape(secret)))
}

// readTokens returns what is usable in a successful answer.
func readTokens(body []byte) answer {
	field := fieldsOf(body)
	got := answer{accessToken: usable(field("access_token")), refreshToken: usable(field("refresh_token"))}
	if seconds, _ := strconv.ParseFloat(field("expires_in"), 64); seconds > 0 {
		got.life = time.Duration(min(max(seconds, 1), maxLife.Seconds())) * time.Second
	}
	return got
}

// fieldsOf reads JSON, or the form that some issuers send whatever is asked.
func fieldsOf(body []byte) func(name string) string {
	if !wire.TooDeep(body) && gjson.ValidBytes(body) {
		return func(name string) string { return gjson.GetBytes(body, name).String() }
	}
	form, _ := url.ParseQuery(strings.TrimSpace(string(body))) // the pairs that can be read are enough
	return form.Get
}

// usable returns a token only if it can be stored, and sent in a header.
func usable(token string) string {
	if len(token) > maxToken || strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r >= unicode.MaxASCII }) {
		return ""
	}
	return token
}
