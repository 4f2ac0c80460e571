package vault

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/wakeful/wakeful/internal/egress/redact"
	"github.com/wakeful/wakeful/internal/wire"
)

const maxCause, maxExcerpt = 512, 4096

// A RefreshError says why an OAuth token was not refreshed. It holds no secret.
type RefreshError struct {
	Cause string `json:"cause"`

	// Response is the token endpoint's answer, or nil if none came.
	Response *wire.HTTPResponse `json:"response,omitempty"`
}

func (e *RefreshError) Error() string { return "the OAuth token could not be refreshed: " + e.Cause }

// Refused reports whether the issuer said no, as opposed to being unreachable or asking for
// another try.
func (e *RefreshError) Refused() bool {
	return e.Response != nil && e.Response.StatusCode < 500 &&
		e.Response.StatusCode != http.StatusRequestTimeout && e.Response.StatusCode != http.StatusTooManyRequests
}

// secretRedactor returns a replacer that redacts a credential's secrets from an issuer's response.
func secretRedactor(clientID string, s wire.CredentialSecrets) *redact.Replacer {
	secrets := []string{s.Value, s.RefreshToken}
	if s.ClientSecret != "" {
		secrets = append(secrets, s.ClientSecret, basic(clientID, s.ClientSecret))
	}
	pairs := map[string]string{}
	for _, secret := range secrets {
		pairs[secret] = "[redacted]"
	}
	return redact.Secrets(pairs)
}

// excerpt truncates after redacting, so that no secret is cut in two.
func excerpt(text string, hide *redact.Replacer, limit int) (_ string, cut bool) {
	text = hide.String(text)
	return strings.ToValidUTF8(text[:min(len(text), limit)], "?"), len(text) > limit
}

func unreachable(err error, hide *redact.Replacer) *RefreshError {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	cause, _ := excerpt(err.Error(), hide, maxCause) // it may quote a malformed answer
	if errors.Is(err, context.DeadlineExceeded) {
		cause = "it did not answer in time"
	}
	return &RefreshError{Cause: "the token endpoint could not be reached: " + cause}
}

var errorCode = regexp.MustCompile(`^[a-z_]{1,40}$`)

func refusal(resp *http.Response, body []byte, hide *redact.Replacer) *RefreshError {
	field := fieldsOf(body)
	shown := &wire.HTTPResponse{StatusCode: resp.StatusCode}
	shown.ContentType, _ = excerpt(resp.Header.Get("Content-Type"), hide, maxCause)
	e := &RefreshError{Cause: fmt.Sprintf("the token endpoint answered %d", resp.StatusCode), Response: shown}

	// New tokens cannot be hidden by their value, so a body that may hold some
	// is withheld.
	withhold := field("access_token")+field("refresh_token")+field("id_token") != ""
	if code := hide.String(field("error")); errorCode.MatchString(code) {
		e.Cause += " (" + code + ")"
	} else if resp.StatusCode/100 == 2 {
		e.Cause += " with no usable access_token"
		withhold = true
	}
	shown.BodyTruncated = len(body) > 0
	if !withhold {
		shown.Body, shown.BodyTruncated = excerpt(string(body), hide, maxExcerpt)
	}
	if e.Refused() {
		e.Cause += "; check the credential's refresh settings, or give it a new refresh token"
	}
	return e
}
