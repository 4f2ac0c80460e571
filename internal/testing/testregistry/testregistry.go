// Package testregistry runs an image registry on loopback for tests, and gives them
// a Docker configuration of their own, so that they never use this machine's logins.
package testregistry

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// The one login that a registry accepts.
const (
	User     = "reader"
	Password = "open sesame"
)

// Start returns the HOST:PORT of a registry that lasts for the test. As on Docker Hub,
// a client trades its login for a token, and a wrong login is refused. Repositories
// under public/ can be read with no login.
func Start(t *testing.T) string {
	t.Helper()
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		switch {
		case r.URL.Path == "/token":
			grantToken(w, r)
		case token == "member", token == "anonymous" && strings.HasPrefix(r.URL.Path, "/v2/public/"):
			images.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
			refuse(w, "authentication required")
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func grantToken(w http.ResponseWriter, r *http.Request) {
	user, password, hasLogin := r.BasicAuth()
	switch {
	case !hasLogin:
		fmt.Fprint(w, `{"token":"anonymous"}`)
	case user == User && password == Password:
		fmt.Fprint(w, `{"token":"member"}`)
	default:
		refuse(w, "incorrect username or password")
	}
}

func refuse(w http.ResponseWriter, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusUnauthorized)
	fmt.Fprintf(w, `{"errors":[{"code":"UNAUTHORIZED","message":%q}]}`, message)
}

// Push stores an image under a name such as HOST:PORT/team/tools:1.
func Push(t *testing.T, imageName string, image v1.Image) {
	t.Helper()
	ref, err := name.ParseReference(imageName)
	if err != nil {
		t.Fatal(err)
	}
	if err := remote.Write(ref, image, remote.WithAuth(&authn.Basic{Username: User, Password: Password})); err != nil {
		t.Fatal(err)
	}
}

// Keychain returns the keychain that the CLI uses, and has it read a config.json with
// this content. It sets environment variables, so the test cannot be parallel.
func Keychain(t *testing.T, config string) authn.Keychain {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("DOCKER_AUTH_CONFIG", "")
	return authn.DefaultKeychain
}

// Login returns the config.json that docker login writes when there is no credential helper.
func Login(host, password string) string {
	auth, _ := json.Marshal([]byte(User + ":" + password)) // which is base64 in quotes
	return fmt.Sprintf(`{"auths": {%q: {"auth": %s}}}`, host, auth)
}
