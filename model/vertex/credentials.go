package vertex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/wakeful/wakeful/model/internal/claude"
)

// Errors here pass on none of the library's error text, which may quote a secret.

const (
	scope        = "https://www.googleapis.com/auth/cloud-platform"
	maxFileBytes = 1 << 20
)

func findCredentials(file string) (*google.Credentials, error) {
	// The credentials keep this context for every later token.
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: claude.CredentialsTimeout})
	if file == "" {
		found, err := google.FindDefaultCredentials(ctx, scope)
		if err != nil {
			return nil, errors.New("there are no usable Application Default Credentials")
		}
		return found, nil
	}
	data, err := readFile(file)
	if err != nil {
		return nil, fmt.Errorf("the credentials file cannot be read: %w", cmp.Or(errors.Unwrap(err), err))
	}
	// The operator names the file, so it may be of any type.
	found, err := google.CredentialsFromJSONWithType(ctx, data, google.CredentialsType(gjson.GetBytes(data, "type").Str), scope)
	if err != nil {
		return nil, errors.New("the credentials file is not Google's JSON")
	}
	return found, nil
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxFileBytes))
}

func fetchToken(credentials *google.Credentials) (*oauth2.Token, error) {
	token, err := credentials.TokenSource.Token()
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.Response != nil {
		return nil, fmt.Errorf("a token was refused with status %d, %.64q", refusal.Response.StatusCode, gjson.GetBytes(refusal.Body, "error").Str)
	}
	if err != nil || token.AccessToken == "" {
		return nil, errors.New("no token could be had: the key is unusable, or Google is out of reach")
	}
	return token, nil
}
