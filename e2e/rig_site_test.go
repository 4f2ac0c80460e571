//go:build linux

package e2e

import (
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/testca"
)

// Every name below this one leads to the server's loopback, with no lookup.
const here = "host.wakeful.internal"

// Go's own resolver asks no server about a label that ends in a hyphen, so only
// a corporate proxy leads to the names below this one.
const beyond = "beyond-.test"

// A site is the outside world: an HTTPS server that the rig trusts and may reach.
// At /echo it says back what it was sent, and under /git it hosts repositories.
type site struct {
	*http.ServeMux
	t     *testing.T
	port  string
	repos string

	mu       sync.Mutex
	heard    []string // each request's host, path, Authorization and body
	gitToken string
}

// site must be called before the rig serves.
func (r *rig) site() *site {
	r.t.Helper()
	s := &site{ServeMux: http.NewServeMux(), t: r.t, repos: r.t.TempDir()}
	s.HandleFunc("/echo", s.echo)
	s.HandleFunc("/git/", s.serveGit)

	leaf, root, err := testca.New("*."+here, "*."+beyond)
	must(r.t, err)
	server := httptest.NewUnstartedServer(s)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{leaf}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	r.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.port = server.URL[strings.LastIndex(server.URL, ":"):]
	r.env["SSL_CERT_FILE"] = filepath.Join(r.home, "roots.pem")
	writeFile(r.t, r.env["SSL_CERT_FILE"], string(root))
	r.allow(server.URL)
	return s
}

// allow lets the next server reach a loopback URL's port.
func (r *rig) allow(url string) { r.env["WAKEFUL_ALLOW_PRIVATE"] += " " + strings.Split(url, "/")[2] }

func (s *site) url(name, path string) string { return "https://" + name + "." + here + s.port + path }

func (s *site) hear(req *http.Request, body []byte) string {
	authorization := req.Header.Get("Authorization")
	if user, password, ok := req.BasicAuth(); ok {
		authorization = user + ":" + password
	}
	name, _, _ := strings.Cut(req.Host, ".")
	line := strings.TrimSpace(fmt.Sprintf("%s %s %s %s", name, req.URL.Path, authorization, body))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heard = append(s.heard, line)
	return line
}

// drain returns the requests since it was last called.
func (s *site) drain() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	heard := s.heard
	s.heard = nil
	return heard
}

func (s *site) echo(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	w.Header().Set("X-Echo", req.Header.Get("Authorization"))
	out := io.Writer(w)
	if strings.Contains(req.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		out = zipped
	}
	fmt.Fprintln(out, s.hear(req, body))
}

func (s *site) acceptGitToken(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gitToken = token
}

func (s *site) serveGit(w http.ResponseWriter, req *http.Request) {
	s.hear(req, nil)
	_, password, _ := req.BasicAuth()
	s.mu.Lock()
	known := password == s.gitToken
	s.mu.Unlock()
	switch {
	case strings.Contains(req.URL.Path, "forbidden"):
		http.Error(w, "not for you", http.StatusForbidden)
	case !known && !strings.Contains(req.URL.Path, "public"):
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		http.Error(w, "who is "+password+"?", http.StatusUnauthorized)
	default:
		git, _ := exec.LookPath("git")
		req.TransferEncoding = nil // CGI has no chunks, and git reads to the end
		(&cgi.Handler{
			Path: git, Args: []string{"http-backend"}, Root: "/git", Stderr: io.Discard,
			Env: []string{"GIT_PROJECT_ROOT=" + s.repos, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"},
		}).ServeHTTP(w, req)
	}
}

// git runs a script in one of the site's repositories.
func (s *site) git(name, script string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), "bash", "-ec", script)
	cmd.Dir = filepath.Join(s.repos, name)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// repository makes one whose file "version" says one and then two on main, and
// side on a branch of that name. It returns its URL.
func (s *site) repository(name string) string {
	s.t.Helper()
	must(s.t, os.Mkdir(filepath.Join(s.repos, name), 0o700))
	s.git(name, `git init -q -b main; git config user.name Test; git config user.email test@example.com
		save() { echo $1 >version; git add .; git commit -qm $1; }
		save one; git checkout -qb side; save side; git checkout -q main; save two`)
	return s.url("git", "/git/"+name)
}

// sessionWith starts a session of an agent with these fields, in an environment
// with this networking, and with these further fields. Each may be nil.
func (r *rig) sessionWith(agentFields, networking, sessionFields obj) *session {
	r.t.Helper()
	agent := obj{"name": "tester", "model": claude, "tools": list{toolset()}}
	maps.Copy(agent, agentFields)
	environment := r.create("/v1/environments", obj{"name": "tests", "config": obj{"type": "cloud", "networking": networking}})
	body := obj{"agent": r.create("/v1/agents", agent), "environment_id": environment}
	maps.Copy(body, sessionFields)
	return r.attach(r.create("/v1/sessions", body))
}

func limitedTo(hosts ...string) obj {
	return obj{"type": "limited", "allowed_hosts": append([]string{}, hosts...)}
}

// vaultWith returns the id of a new vault, and its credentials' paths.
func (r *rig) vaultWith(auths ...obj) (id string, paths []string) {
	r.t.Helper()
	id = r.create("/v1/vaults", obj{"display_name": "tests"})
	for _, auth := range auths {
		path := "/v1/vaults/" + id + "/credentials"
		paths = append(paths, path+"/"+r.create(path, obj{"auth": auth}))
	}
	return id, paths
}

func secretFor(name, value string, hosts ...string) obj {
	return obj{"type": "environment_variable", "secret_name": name, "secret_value": value, "networking": limitedTo(hosts...)}
}

// sh runs a command in a turn of its own, and returns all that its result says.
func (s *session) sh(command string) string {
	s.t.Helper()
	return said(s.turn("$ " + command).of("agent.tool_result"))
}

func said(results items) string {
	return strings.Join(items(results.last().Get("content").Array()).each("text"), "")
}

// audit returns the session's outbound requests, one to a line.
func (s *session) audit() (lines []string) {
	s.t.Helper()
	for _, r := range s.rig.all("/wakeful/v1/sessions/" + s.id + "/egress?limit=3") {
		fields := items(r.Get("[purpose,decision,method,host,path]").Array()).each("@this")
		fields = append(fields, items(r.Get("credential_ids").Array()).each("@this")...)
		line := strings.Join(slices.DeleteFunc(fields, func(f string) bool { return f == "" }), " ")
		lines = append(lines, strings.ReplaceAll(line, "."+here, ""))
	}
	return lines
}

// needs skips the test unless the sandbox has a program.
func (s *session) needs(program string) {
	s.t.Helper()
	if !strings.HasPrefix(s.sh("command -v "+program), "/") {
		s.t.Skip("the sandbox has no", program)
	}
}

// buildGo returns the path of a program that a sandbox may be shown.
func buildGo(t *testing.T, source string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o755))
	writeFile(t, filepath.Join(dir, "main.go"), source)
	build := exec.CommandContext(t.Context(), "go", "build", "-o", "client", "main.go")
	build.Dir = dir
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return filepath.Join(dir, "client")
}
