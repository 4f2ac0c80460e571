package kubernetes

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// A loginServer answers with the credentials that it was shown, and refuses a revoked token.
type loginServer struct {
	*httptest.Server
	dir     string // which has ca.crt
	revoked atomic.Value
}

func newLoginServer(t *testing.T) *loginServer {
	s := &loginServer{dir: t.TempDir()}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		if s.revoked.Load() == token {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprintf(w, `"token %s, certificates %d"`, token, len(r.TLS.PeerCertificates))
	}))
	s.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)
	write(t, s.dir, "ca.crt", pemOf("CERTIFICATE", s.Certificate().Raw))
	return s
}

// login returns what a loginServer answers, or the error.
func login(t *testing.T, c *client) string {
	c.retryLimit = 0
	var answer string
	if err := c.call(t.Context(), http.MethodGet, c.pods(), nil, &answer); err != nil {
		return err.Error()
	}
	return answer
}

func (s *loginServer) kubeconfig() string {
	return `current-context: ours
contexts:
- {name: other, context: {cluster: other, user: other}}
- {name: ours, context: {cluster: ours, user: us}}
clusters:
- {name: other, cluster: {server: "https://other.example", insecure-skip-tls-verify: true}}
- name: ours
  cluster:
    server: ` + s.URL + `/
    certificate-authority: ca.crt
users:
- {name: other, user: {exec: {command: login}}}
- name: us
  user:
    token: s3cret
`
}

func TestAServiceAccountOutlastsItsToken(t *testing.T) {
	s := newLoginServer(t)
	_, err := connectAsServiceAccount("", s.dir, "test")
	fails(t, err, "--kubernetes-config")
	_, err = connectAsServiceAccount(s.Listener.Addr().String(), t.TempDir(), "test")
	fails(t, err, "automountServiceAccountToken")

	write(t, s.dir, "token", "first\n")
	c, err := connectAsServiceAccount(s.Listener.Addr().String(), s.dir, "test")
	must(t, err)
	contains(t, login(t, c), "token first,")
	contains(t, login(t, c), "token first,")
	write(t, s.dir, "token", "second\n")
	s.revoked.Store("first")
	contains(t, login(t, c), "token second,")
}

// The kubeconfigs that EKS and GKE write have a plugin of this form.
func TestAnExecPluginIsRunAgainOnceItsTokenIsRefused(t *testing.T) {
	s := newLoginServer(t)
	plugin := write(t, s.dir, "plugin", `#!/bin/sh
echo run >>"$RUNS"
printf '{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{"token":"%s-%d"}}' "$1" $(wc -l <"$RUNS")
`)
	must(t, os.Chmod(plugin, 0o700))
	user := `exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: ./plugin, args: [prod], env: [{name: RUNS, value: "` + s.dir + `/runs"}]}`
	c, err := connect(write(t, s.dir, "config", strings.Replace(s.kubeconfig(), "token: s3cret", user, 1)), "test")
	must(t, err)
	contains(t, login(t, c), "token prod-1,")
	contains(t, login(t, c), "token prod-1,")
	s.revoked.Store("prod-1")
	contains(t, login(t, c), "token prod-2,")
}

func TestAPluginThatHangsIsEndedAndRunAgain(t *testing.T) {
	defer func(usual time.Duration) { pluginTimeout = usual }(pluginTimeout)
	pluginTimeout = time.Second
	s := newLoginServer(t)
	plugin := write(t, s.dir, "plugin", `#!/bin/sh
if mkdir "$0.ran" 2>/dev/null; then sleep 600; fi
echo '{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{"token":"second"}}'
`)
	must(t, os.Chmod(plugin, 0o700))
	user := `exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: ./plugin}`
	c, err := connect(write(t, s.dir, "config", strings.Replace(s.kubeconfig(), "token: s3cret", user, 1)), "test")
	must(t, err)
	contains(t, login(t, c), "getting credentials")
	contains(t, login(t, c), "token second,")
}

func TestAKubeconfigsSecretFilesAreListed(t *testing.T) {
	s := newLoginServer(t)
	token := write(t, s.dir, "token", "s3cret")
	kubeconfig := write(t, s.dir, "config", strings.Replace(s.kubeconfig(), "token: s3cret", "tokenFile: token", 1))
	if got := SecretFiles(kubeconfig); !slices.Equal(got, []string{kubeconfig, token}) {
		t.Errorf("got %q", got)
	}
}

func TestKubeconfigs(t *testing.T) {
	s := newLoginServer(t)
	key := newKey()
	config, err := pinnedTLSConfig(key, nil)
	must(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	write(t, s.dir, "key.pem", pemOf("PRIVATE KEY", der))
	write(t, s.dir, "token", "from-a-file\r\n")
	inline := func(der []byte) string { return base64.StdEncoding.EncodeToString([]byte(pemOf("CERTIFICATE", der))) }

	const token, ca = "token: s3cret", "certificate-authority: ca.crt"
	for _, c := range []struct{ old, with, want string }{
		{"", "", "token s3cret, certificates 0"},
		{"current", "\ufeffcurrent", "token s3cret,"},
		{"\n", "\r\n", "token s3cret,"},
		{token, "tokenFile: token", "token from-a-file,"},
		{token, "client-key: key.pem\n    client-certificate-data: " + inline(config.Certificates[0].Certificate[0]), "token , certificates 1"},
		{ca, "certificate-authority-data: " + inline(s.Certificate().Raw), "token s3cret,"},

		{ca, "certificate-authority: null", "check the kubeconfig's server and certificate-authority"},
		{"ca.crt", "key.pem", "root certificates"},
		{"ca.crt", "absent.pem", "absent.pem"},
		{token, "client-key: key.pem", "no token"},
		{token, "tokn: s3cret", "no token"},
		{token, "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: absent-plugin}", "exec plugin cannot be run"},
		{token, "auth-provider: {name: gcp}", "use an exec plugin"},
		{ca, "insecure-skip-tls-verify: true", "insecure-skip-tls-verify is not supported"},
		{"https://127", "http://127", "https://"},
		{"current-context: ours", "", "use-context"},
		{"    " + token, "\t" + token, "indented with a tab"},
		{"user:\n    " + token, "user: s3cret", "must have lists"},
		{s.kubeconfig(), "", "no current context"},
	} {
		client, err := connect(write(t, s.dir, "config", strings.ReplaceAll(s.kubeconfig(), c.old, c.with)), "test")
		if err == nil {
			contains(t, login(t, client), c.want)
			continue
		}
		fails(t, err, c.want)
		if strings.Contains(err.Error(), "s3cret") {
			t.Errorf("the error quotes the token: %v", err)
		}
	}
}
