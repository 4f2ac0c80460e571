package kubernetes

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("got %q, want %q in it", text, part)
		}
	}
}

func fails(t *testing.T, err error, words ...string) {
	t.Helper()
	contains(t, fmt.Sprint(err), words...)
}

func newKey() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(newSeed()) }

func pemOf(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestAServiceAccountOutlastsItsTokenAndABusyServer(t *testing.T) {
	dir := t.TempDir()
	statuses, tokens := make(chan int, 10), make(chan string, 10)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tokens <- r.Header.Get("Authorization")
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(<-statuses)
	}))
	defer server.Close()
	_, err := accountAccess("", dir)
	fails(t, err, "--kubernetes-config")
	_, err = accountAccess(server.Listener.Addr().String(), dir)
	fails(t, err, "automountServiceAccountToken")

	write(t, dir, "ca.crt", pemOf("CERTIFICATE", server.Certificate().Raw))
	a, err := accountAccess(server.Listener.Addr().String(), dir)
	must(t, err)
	c := newClient(a, "test")
	c.backoff = time.Millisecond
	for i, replies := range [][]int{{200}, {503, 429, 200}, {403}, {307}, append(slices.Repeat([]int{500}, 9), 200), {502}} {
		c.patience = time.Minute
		if replies[0] == 502 {
			c.patience = 0
		}
		write(t, dir, "token", fmt.Sprintln(i))
		for _, status := range replies {
			statuses <- status
		}
		err := c.call(t.Context(), http.MethodGet, c.pods(), nil, nil)
		if last := replies[len(replies)-1]; len(tokens) != len(replies) || (err == nil) != (last == 200) || err != nil && !refused(err, last) {
			t.Fatalf("%v took %d requests, and gave %v", replies, len(tokens), err)
		}
		for range replies {
			if got := <-tokens; got != fmt.Sprint("Bearer ", i) {
				t.Errorf("the token %d was sent as %q", i, got)
			}
		}
	}
}

const kubeconfig = `current-context: 2024
contexts:
- {name: other, context: {cluster: other, user: other}}
- {name: 2024, context: {cluster: ours, user: us}}
clusters:
- {name: other, cluster: {server: "https://other.example", insecure-skip-tls-verify: true}}
- name: ours
  cluster:
    server: https://ours.example:6443/
    certificate-authority: ca.pem
    insecure-skip-tls-verify: false
users:
- {name: other, user: {exec: {command: login}}}
- name: us
  user:
    token: 0123
`

func TestKubeconfigs(t *testing.T) {
	dir, key := t.TempDir(), newKey()
	config, err := pinned(key, nil)
	must(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	certificate := pemOf("CERTIFICATE", config.Certificates[0].Certificate[0])
	write(t, dir, "ca.pem", certificate)
	write(t, dir, "key.pem", pemOf("PRIVATE KEY", der))
	write(t, dir, "token", "from-a-file\r\n")
	inline := base64.StdEncoding.EncodeToString([]byte(certificate))

	const token, ours = "token: 0123", "https://ours.example:6443 "
	for _, c := range []struct{ old, with, want string }{
		{"", "", ours + `"0123" roots true, certificates 0`},
		{"current", "\ufeffcurrent", ours + `"0123"`},
		{"\n", "\r\n", ours + `"0123"`},
		{token, "tokenFile: token", ours + `"from-a-file"`},
		{token, "client-key: key.pem\n    client-certificate-data: " + inline, ours + `"" roots true, certificates 1`},
		{"authority: ca.pem", "authority-data: " + inline, "roots true"},
		{"authority: ca.pem", "authority: null", "roots false"},

		{"ca.pem", "key.pem", "not a certificate"},
		{"ca.pem", "absent.pem", "certificate-authority: open"},
		{"authority: ca.pem", "authority-data: REDACTED!", "certificate-authority-data is not base64"},
		{token, "client-key: key.pem", "not a pair"},
		{token, "tokn: 0123", "no token"},
		{token, "exec: {command: aws}", "exec is not supported"},
		{"verify: false", "verify: true", "insecure-skip-tls-verify is not supported"},
		{"https://ours", "http://ours", "https://"},
		{"current-context: 2024", "", "use-context"},
		{"    " + token, "\t" + token, "indented with a tab"},
		{"user:\n    " + token, "user: 0123", "must have lists"},
		{kubeconfig, "", "must have lists"},
	} {
		text := strings.ReplaceAll(kubeconfig, c.old, c.with)
		a, err := findAccess(write(t, dir, "config", text))
		got := fmt.Sprint(err)
		if err == nil {
			bearer, err := a.bearer()
			must(t, err)
			got = fmt.Sprintf("%s %q roots %v, certificates %d", a.server, bearer, a.tls.RootCAs != nil, len(a.tls.Certificates))
		} else if strings.Contains(strings.ReplaceAll(got, dir, ""), "0123") {
			t.Errorf("the error quotes the token: %v", err)
		}
		contains(t, got, c.want)
	}
}

func TestAPodWaitsForRoomInTheQuota(t *testing.T) {
	statuses := make(chan int, 3)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			w.WriteHeader(<-statuses)
		}
		fmt.Fprint(w, `{"message":"exceeded quota: pods","metadata":{"uid":"ours"}}`)
	}))
	defer server.Close()
	p := &Provider{api: newClient(access{server: server.URL}, "test")}
	statuses <- http.StatusForbidden
	_, err := p.submit(t.Context(), "sbx_1", nil)
	fails(t, err, "exceeded quota")

	p.cfg.StartTimeout = time.Minute
	p.api.backoff = time.Millisecond
	statuses <- http.StatusConflict
	statuses <- http.StatusForbidden
	statuses <- http.StatusCreated
	created, err := p.submit(t.Context(), "sbx_1", nil)
	must(t, err)
	contains(t, created.Metadata.UID, "ours")
}

func TestOnlyAWaitThatTimeCannotMendIsGivenUp(t *testing.T) {
	for waiting, want := range map[string]bool{
		`"ErrImagePull", "message": "python:9: not found"`:              true,
		`"ImagePullBackOff", "message": "Back-off: pull access denied"`: true,
		`"InvalidImageName"`: true,
		`"ErrImagePull", "message": "429 Too Many Requests"`:             false,
		`"ImagePullBackOff", "message": "Back-off pulling image"`:        false,
		`"CreateContainerError", "message": "context deadline exceeded"`: false,
	} {
		var p pod
		must(t, json.Unmarshal([]byte(`{"status": {"containerStatuses": [{"state": {"waiting": {"reason": `+waiting+`}}}]}}`), &p))
		if p.stuck() != want {
			t.Errorf("%s: stuck is %v", waiting, !want)
		}
	}
}

func TestAWatchThatEndsIsTakenUpAgain(t *testing.T) {
	replies := []string{
		`{"type":"ERROR","object":{"kind":"Status","status":"Failure","code":410}}`,
		`{"metadata":{"resourceVersion":"7"},"items":[{"metadata":{"uid":"ours"},"status":{"phase":"Running"}}]}`,
		`{"type":"MODIFIED","object":{"metadata":{"uid":"ours"},"status":{"phase":"Failed"}}} {"type":"MODI`,
		`{"metadata":{"resourceVersion":"9"},"items":[{"metadata":{"uid":"its successor"},"status":{"phase":"Pending"}}]}`,
	}
	versions := make(chan string, len(replies))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		versions <- r.FormValue("resourceVersion")
		fmt.Fprint(w, replies[len(versions)-1])
	}))
	defer server.Close()
	var phases []string
	must(t, newClient(access{server: server.URL}, "test").await(t.Context(), &pod{Metadata: metadata{UID: "ours", ResourceVersion: "1"}}, func(p *pod) bool {
		if p != nil {
			phases = append(phases, p.Status.Phase)
		}
		return p == nil
	}))
	if got := fmt.Sprintf("%q", append(phases, <-versions, <-versions, <-versions)); got != `["" "Running" "Failed" "1" "" "7"]` {
		t.Errorf("the phases, and the versions asked for: %s", got)
	}
}
