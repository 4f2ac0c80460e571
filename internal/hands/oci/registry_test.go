package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/wakeful/wakeful/internal/testing/testregistry"
)

func TestARegistry(t *testing.T) {
	b, index, _ := image()
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Base(r.URL.Path)
		switch {
		case name == "token" && r.FormValue("scope") == "repository:team/tools:pull":
			fmt.Fprint(w, `{"token":"anyone"}`)
		case r.Header.Get("Authorization") != "Bearer anyone":
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="here",scope="repository:team/tools:pull"`)
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/v2/team/tools/manifests/1.0":
			fmt.Fprint(w, index)
		case r.URL.Path == "/v2/team/tools/manifests/huge":
			fmt.Fprint(w, strings.Repeat(" ", maxDocument), index)
		case b[name] != "":
			fmt.Fprint(w, b[name])
		default:
			http.NotFound(w, r)
		}
	}))
	defer registry.Close()
	name := registry.Listener.Addr().String() + "/team/tools"
	for _, version := range []string{":1.0", "@" + b.add(index)} {
		if got := unpack(t, name+version); got != "A=1 "+unpacked {
			t.Errorf("%s gave %s", version, got)
		}
	}
	b[b.add(layers[1])] = layer("swapped=forged")
	for version, want := range map[string]string{":1.0": "error verifying sha256 checksum", "": "check the image's name", ":huge": "over the limit"} {
		if got := unpack(t, name+version); !strings.Contains(got, want) {
			t.Errorf("%s gave %s", version, got)
		}
	}
}

// startRegistry returns the address of a registry that has the images private/tools and public/tools.
func startRegistry(t *testing.T) string {
	host := testregistry.Start(t)
	img, err := mutate.AppendLayers(empty.Image, static.NewLayer([]byte(layer("tool=1")), types.DockerLayer))
	if err != nil {
		t.Fatal(err)
	}
	testregistry.Push(t, host+"/private/tools", img)
	testregistry.Push(t, host+"/public/tools", img)
	return host
}

func TestLogins(t *testing.T) {
	host := startRegistry(t)
	for _, c := range []struct{ name, config, want string }{
		{"docker login", testregistry.Login(host, testregistry.Password), "tool=1"},
		{"none", "{}", "run docker login " + host},
		{"another registry's", testregistry.Login("other.example", testregistry.Password), "authentication required"},
		{"expired", testregistry.Login(host, "old"), "incorrect username or password"},
		{"a missing helper", `{"credsStore": "wakeful-absent"}`, "docker-credential-wakeful-absent"},
		{"a broken file", "{", "config.json"},
	} {
		t.Run(c.name, func(t *testing.T) {
			keychain := testregistry.Keychain(t, c.config)
			if got := unpackWith(t, host+"/private/tools", keychain); !strings.Contains(got, c.want) {
				t.Errorf("the private image gave %s, want %s", got, c.want)
			}
			if got := unpackWith(t, host+"/public/tools", keychain); got != "tool=1" {
				t.Errorf("the public image gave %s", got)
			}
		})
	}
}

func TestNoKeychainMeansNoLogin(t *testing.T) {
	host := startRegistry(t)
	testregistry.Keychain(t, testregistry.Login(host, testregistry.Password))
	if got := unpack(t, host+"/private/tools"); !strings.Contains(got, "authentication required") {
		t.Errorf("got %s", got)
	}
}

func TestACredentialHelper(t *testing.T) {
	for _, program := range []string{"docker-credential-pass", "pass", "gpg"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("install Debian's golang-docker-credential-helpers and pass: ", err)
		}
	}
	home := t.TempDir()
	env := []string{"PATH=" + os.Getenv("PATH")}
	for _, name := range []string{"HOME", "GNUPGHOME", "PASSWORD_STORE_DIR"} {
		t.Setenv(name, home)
		env = append(env, name+"="+home)
	}
	run := func(input string, command ...string) {
		t.Helper()
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Env = env
		cmd.Stdin = strings.NewReader(input)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", command, err, output)
		}
	}
	defer run("", "gpgconf", "--kill", "gpg-agent") // the agent of this GNUPGHOME
	run("", "gpg", "--batch", "--passphrase", "", "--quick-generate-key", "test@example.com", "future-default")
	run("", "pass", "init", "test@example.com")

	host := startRegistry(t)
	run(fmt.Sprintf(`{"ServerURL": %q, "Username": %q, "Secret": %q}`, host, testregistry.User, testregistry.Password), "docker-credential-pass", "store")
	for _, config := range []string{`{"credsStore": "pass"}`, fmt.Sprintf(`{"credHelpers": {%q: "pass"}}`, host)} {
		if got := unpackWith(t, host+"/private/tools", testregistry.Keychain(t, config)); got != "tool=1" {
			t.Errorf("%s gave %s", config, got)
		}
	}
}

// A stuckKeychain is a credential helper that waits for a passphrase.
type stuckKeychain struct{ test context.Context }

func (k stuckKeychain) Resolve(authn.Resource) (authn.Authenticator, error) {
	<-k.test.Done()
	return nil, io.EOF
}

func TestAStuckHelperIsNotWaitedFor(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := findLogin(ctx, stuckKeychain{t.Context()}, "tools"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// noNetwork stands in for the network, and sends nothing.
type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) { return nil, io.EOF }

func TestPlainHTTPIsForLoopbackOnly(t *testing.T) {
	for address, allowed := range map[string]bool{
		"https://192.168.0.2/v2/": true, "http://127.0.0.2:5000/v2/": true, "http://localhost/v2/": true, "http://[::1]:5000/v2/": true,
		"http://192.168.0.2/v2/": false, "http://registry.example/v2/": false,
	} {
		_, err := httpsOnly{noNetwork{}}.RoundTrip(httptest.NewRequest(http.MethodGet, address, nil)) //nolint:bodyclose // there is no response
		if errors.Is(err, io.EOF) != allowed {
			t.Errorf("%s gave %v", address, err)
		}
	}
}

func TestReferences(t *testing.T) {
	for image, want := range map[string]string{
		"debian":                 "https://index.docker.io/library/debian:latest",
		"docker.io/team/app:1":   "https://index.docker.io/team/app:1",
		"reg.example:444/a/b:v1": "https://reg.example:444/a/b:v1",
		"localhost/a":            "http://localhost/a:latest",
		"a/../b":                 "",
		"Debian 12":              "",
	} {
		got := ""
		if ref, err := parseReference(image); err == nil {
			got = ref.Context().Scheme() + "://" + ref.Name()
		}
		if got != want {
			t.Errorf("%s gave %q, want %q", image, got, want)
		}
	}
}
