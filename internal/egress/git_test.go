package egress

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/cgi"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

const gitToken = "git-token-0123456789"

func repository(token string, policy Policy) *Grant {
	return &Grant{Policy: policy, Repositories: []Repository{{ID: "repo", URL: must(url.Parse("https://git.test/org/app")), Token: token}}}
}

// shell returns a way to run programs as a sandbox does, in a folder of its own.
func (r *rig) shell() (dir string, run func(name string, args ...string) (string, error)) {
	dir = r.TempDir()
	roots := filepath.Join(dir, "roots.pem")
	if err := os.WriteFile(roots, append(r.proxy.Certificate(), r.internet.Certificate()...), 0o600); err != nil {
		r.Fatal(err)
	}
	return dir, func(name string, args ...string) (string, error) {
		if _, err := exec.LookPath(name); err != nil {
			r.Skipf("%s is not installed", name)
		}
		cmd := exec.CommandContext(r.Context(), name, args...)
		cmd.Dir, cmd.Env = dir, []string{
			"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "https_proxy=http://" + r.address, "http_proxy=http://" + r.address,
			"GIT_SSL_CAINFO=" + roots, "CURL_CA_BUNDLE=" + roots, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0",
			"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
		}
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
}

func TestGitClonesAndPushes(t *testing.T) {
	r := newRig(t, Config{})
	r.set(repository(gitToken, limited()))
	dir, run := r.shell()
	git := func(args string) string {
		t.Helper()
		out, err := run("git", strings.Fields(args)...)
		if err != nil {
			t.Fatalf("git %s: %v\n%s", args, err, out)
		}
		return out
	}
	git("init --bare -b main host/org/app.git")
	git("init --bare -b main host/org/other.git")
	backend := &cgi.Handler{Path: must(exec.LookPath("git")), Args: []string{"http-backend"}, Dir: dir, Env: []string{
		"GIT_PROJECT_ROOT=" + filepath.Join(dir, "host"), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test", "GIT_CONFIG_NOSYSTEM=1",
	}}
	var chunked atomic.Bool
	r.serve("443", func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != basic("x-access-token:"+gitToken) {
			http.Error(w, "who?", http.StatusUnauthorized)
			return
		}
		if req.ContentLength < 0 { // net/http/cgi takes no chunks
			chunked.Store(true)
			body := must(io.ReadAll(req.Body))
			req.Body = io.NopCloser(bytes.NewReader(body))
			req.ContentLength = int64(len(body))
			req.TransferEncoding = nil
		}
		backend.ServeHTTP(w, req)
	})

	git("clone https://git.test/org/app a")
	noise := must(io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{}), 5<<20)))
	hook := []byte("#!/bin/sh\necho pushed with " + gitToken + "\n")
	if err := cmp.Or(os.WriteFile(filepath.Join(dir, "a/noise"), noise, 0o600), os.WriteFile(filepath.Join(dir, "host/org/app.git/hooks/post-receive"), hook, 0o700)); err != nil {
		t.Fatal(err)
	}
	git("-C a add .")
	git("-C a commit -m noise")
	if out := git("-C a push origin HEAD:main"); !chunked.Load() || !strings.Contains(out, "pushed with "+stars(len(gitToken))) {
		t.Errorf("the push, chunked %v, printed %s", chunked.Load(), out)
	}
	git("clone https://git.test/org/app.git b")
	if !bytes.Equal(must(os.ReadFile(filepath.Join(dir, "b/noise"))), noise) {
		t.Error("the clone differs from what was pushed")
	}
	for _, address := range []string{"https://git.test/org/other", "https://other.test/org/app"} {
		if out, err := run("git", "ls-remote", address); err == nil || !strings.Contains(out, "allowed_hosts") {
			t.Errorf("%s: got %v, %s", address, err, out)
		}
	}
}

func TestCurlIsToldWhy(t *testing.T) {
	r := newRig(t, Config{})
	r.set(&Grant{Policy: limited()})
	_, run := r.shell()
	for address, audit := range map[string]string{"https://a.test/": "CONNECT a.test:443 [] refused", "http://a.test/": "CONNECT a.test:80 [] refused"} {
		if out, err := run("curl", "-sS", "--proxytunnel", address); !strings.Contains(out, "allowed_hosts") {
			t.Errorf("%s: got %v, %s", address, err, out)
		}
		r.wantAudit(audit)
	}
	if got := append(take(r, &r.lookups), take(r, &r.dials)...); len(got) > 0 {
		t.Errorf("reached for %v", got)
	}
}

func TestATokenGoesOnlyToItsRepository(t *testing.T) {
	r := newRig(t, Config{})
	echo := func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Set-Cookie", "session=1")
		user, password, _ := req.BasicAuth()
		fmt.Fprintf(w, "login=%s:%s %s", user, password, req.Header["Authorization"])
	}
	r.serve("443", echo)
	r.serve("80", echo)
	const refs = "/info/refs?service=git-upload-pack"
	ask := func(line string) reply {
		method, address, _ := strings.Cut(line, " ")
		if strings.HasPrefix(address, "/") {
			address = "https://git.test" + address
		}
		return do(r.client(), request(method, address, ""))
	}

	r.set(repository("me:"+gitToken, limited()))
	for _, line := range []string{
		"GET /org/app" + refs, "GET /org/app.git/info/refs?service=git-receive-pack", "POST /org/app/git-upload-pack",
		"POST /org/app.git/git-receive-pack", "POST /org/app.git/info/lfs/objects/batch", "GET /org/app.git/info/lfs/locks?path=a",
	} {
		got := ask(line)
		r.want(got, 200, "login="+stars(23)+" [Basic "+stars(32)+"]")
		if records := take(r, &r.records); got.Header["Set-Cookie"] != nil || fmt.Sprint(records[0].Credentials) != "[repo]" {
			t.Errorf("%s: got %s, and recorded %v", line, got, records)
		}
	}
	for _, line := range []string{
		"GET /org/app", "GET /org/app/settings", "GET /org/app2" + refs, "GET /org/app.wiki.git" + refs, "GET /org/app.git.git" + refs,
		"GET /org/app/../other" + refs, "GET /org/%61pp" + refs, "GET /org/app/" + refs, "GET /org/app" + refs + "&x=1",
		"GET /org/app/info/refs", "DELETE /org/app/git-receive-pack", "POST /org/app/git-upload-pack?x", "POST /org/app/git-upload-pack;x",
		"GET /org/app/info/lfs/../../../other", "GET /org/app/info/lfs/%2e%2e/x", "GET /org/app/info/lfs/a%2fb", "GET http://git.test/org/app" + refs,
	} {
		r.set(repository(gitToken, limited()))
		r.want(ask(line), 403, "allowed_hosts")
		r.set(repository(gitToken, Policy{}))
		r.want(ask(line), 200, "login=: []")
	}

	// A public repository opens no way for a secret that the policy keeps in.
	grant := repository("", limited())
	grant.Secrets = secretFor("git.test").Secrets
	r.set(grant)
	take(r, &r.records)
	r.want(get(r.client(), "https://git.test/org/app"+refs, "X-Key", placeholder), 200, "login=: []")
	r.wantAudit("GET git.test:443/org/app/info/refs []")
}
