//go:build linux

package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/wakeful/wakeful/internal/testing/mcptest"
)

// Every secret of the test begins with the canary.
const canary = "CANARY7f3a91c2e5d8b604"

// sings reports whether data holds the canary as it is, in hexadecimal, or in
// base64 at any alignment.
func sings(data []byte) bool {
	forms := []string{canary, hex.EncodeToString([]byte(canary))}
	for skip := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(canary[skip:skip+18])))
	}
	return slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(data, []byte(form)) })
}

func TestNoSecretIsFoundWhereAnAgentOrAReaderCanLook(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.obeys()
	var replies output
	r.http.Transport = recorder{r.http.Transport, &replies}

	// Every host says back the secret that it is sent.
	site, issuer := r.site(), &issuer{secret: canary + "-oauth"}
	site.acceptGitToken(canary + "-git")
	static := r.mcpServer(mcptest.Options{Accept: func(token string) bool { return token == canary+"-static" }})
	oauth := r.mcpServer(mcptest.Options{Accept: issuer.accepts})
	for _, server := range []*mcptest.Server{static, oauth} {
		server.Tool("blab", "", func(ctx context.Context, _ json.RawMessage) (*sdk.CallToolResult, error) {
			return mcptest.Text("you sent " + mcptest.Token(ctx) + ", and I know " + canary + "-variable"), nil
		})
	}
	site.HandleFunc("/blab", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "I know "+canary+"-variable") })

	variable := secretFor("TOKEN", canary+"-variable", "api."+here)
	variable["injection_location"] = obj{"header": true, "body": true}
	stdio := "stdio:API_TOKEN=$TOKEN " + r.stdioServer()
	vault, credentials := r.serve().vaultWith(variable, issuer.credential(site, oauth.URL))
	r.post("/v1/vaults/"+vault+"/credentials", obj{"auth": obj{"type": "static_bearer", "mcp_server_url": static.URL, "token": canary + "-static"}},
		option.WithHeader("Idempotency-Key", "kept"))
	s := r.sessionWith(withMCP("static", static.URL, "oauth", oauth.URL, "local", stdio), nil, obj{
		"vault_ids": list{vault}, "resources": list{repo(site.repository("project"), canary+"-git"), repo(site.repository("locked"), canary+"-wrong")},
	})
	s.needs("curl")

	echo := site.url("api", "/echo")
	for _, command := range []string{
		`curl -sSi -H "Authorization: Bearer $TOKEN" ` + echo,
		`curl -sSi --compressed -u "me:$TOKEN" -d "key=$TOKEN" ` + echo,
		`curl -sSi --noproxy '*' -H "Authorization: Direct $TOKEN" ` + echo,
		`curl -sSi --aws-sigv4 aws:amz:us-east-1:s3 -u "id:$TOKEN" ` + echo,
		`GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git -C project push origin HEAD:fix`,
		`curl -sSi ` + site.url("git", "/git/locked/info/refs?service=git-upload-pack"), // git would not show the refusal
	} {
		s.sh(command + " 2>&1 | tee -a heard")
	}
	contains(t, said(s.turn(">mcp__static__blab {}").of("agent.mcp_tool_result")), "you sent", "I know wakeful_placeholder")
	contains(t, said(s.turn(">mcp__oauth__blab {}").of("agent.mcp_tool_result")), "you sent")
	contains(t, s.uses("fetch", encode(obj{"url": site.url("api", "/blab")})), "I know wakeful_placeholder")
	contains(t, s.uses("fetch", encode(obj{"url": echo})), "wakeful_placeholder")
	contains(t, s.uses("shell", `{"command":"env | tee ~/seen"}`), "API_TOKEN=wakeful_placeholder")
	contains(t, s.fetch(site.url("api", "/blab")), "I know wakeful_placeholder")
	r.post(credentials[1]+"/mcp_oauth_validate", nil)
	s.sh(`{ env; cat /proc/[0-9]*/{environ,cmdline}; git -C project config --list; } >seen 2>&1`)
	viewed := s.viewFromOutside()
	entered := s.enterFromOutside()
	s.sh("true") // which waits for the checkpoint

	// The secrets were really used, and the search can find them.
	heard := strings.Join(site.drain(), "\n")
	contains(t, heard, "Bearer "+canary+"-variable", "me:"+canary+"-variable key="+canary+"-variable", "git-receive-pack x-access-token:"+canary+"-git")
	equal(t, "the canary at the hosts", sings([]byte(heard)) && sings([]byte(base64.StdEncoding.EncodeToString([]byte(heard)))), true)
	contains(t, heard, "AWS4-HMAC-SHA256 Credential=id/")
	contains(t, readFile(t, s.file("seen")), "TOKEN=wakeful_placeholder")

	for _, path := range []string{"/v1/vaults", "/v1/vaults/" + vault + "/credentials", "/v1/sessions", s.path + "/resources", s.path + "/events"} {
		r.all(path)
	}
	s.audit()
	places := map[string][]byte{"the API's replies and events": []byte(replies.String())}
	places["a preview and a forwarded port"] = []byte(viewed.replies)
	places["a terminal, its record and a copy"] = []byte(entered)
	for i, request := range r.model.Requests() {
		places[fmt.Sprint("model request ", i)] = request.Body
	}
	places["the hand's memory"] = memoryOf(t, s.guestPID())
	addFiles(t, places, r.data) // the database with its journal, and the sandbox

	// Checkpoints are compressed, so they are searched as they come back.
	s.signalGuest(syscall.SIGKILL)
	must(t, os.RemoveAll(s.folder()))
	s.turn("$ true")
	contains(t, s.sh("cat heard"), "X-Echo: Bearer wakeful_placeholder", "who is ")
	contains(t, s.sh("cat ~/seen"), "API_TOKEN=wakeful_placeholder")
	addFiles(t, places, s.folder())
	r.server.signal(syscall.SIGTERM)
	places["the server's output"] = []byte(r.server.stdout.String() + r.server.stderr.String())

	for place, data := range places {
		if sings(data) {
			t.Error("the canary is in", place)
		}
		if bytes.Contains(data, []byte(viewed.token)) && place != "the API's replies and events" {
			t.Error("a preview's token is in", place)
		}
	}
}

// A viewing is what came out of a sandbox through a preview and a forwarded port.
type viewing struct{ replies, token string }

// viewFromOutside has the sandbox serve what it has heard and seen. It keeps the requests that it gets.
func (s *session) viewFromOutside() viewing {
	s.t.Helper()
	p := s.startDevServer().preview(s.rig, obj{"port": webPort})
	_, heard := p.get(http.StatusOK, "/files/heard?wakeful_token="+p.token, "Referer", p.url)
	seen, err := s.forward(s.rig, webPort).exchange("GET /files/seen HTTP/1.0\r\n\r\n")
	must(s.t, err)
	_, request := p.get(http.StatusOK, "/?wakeful_token="+p.token, "Referer", p.url)
	contains(s.t, heard, "Bearer wakeful_placeholder")
	contains(s.t, seen, "TOKEN=wakeful_placeholder")
	return viewing{heard + seen + request, p.token}
}

// enterFromOutside returns what a terminal shows of the sandbox's variables, its record, and a copy of the workspace.
func (s *session) enterFromOutside() string {
	s.t.Helper()
	shown := s.rig.cli("sessions", "shell", s.id, "env; cat /proc/[0-9]*/environ; cat heard")
	contains(s.t, shown, "TOKEN=wakeful_placeholder", "Bearer wakeful_placeholder")
	res, err := s.rig.raw(http.MethodGet, s.accessPath("/hands/main/files/export"), nil)
	must(s.t, err)
	defer res.Body.Close()
	archive, err := io.ReadAll(res.Body)
	must(s.t, err)
	contains(s.t, string(archive), "TOKEN=wakeful_placeholder")
	return shown + s.rig.cli("sessions", "transcript", s.id, "--raw") + string(archive)
}

func addFiles(t *testing.T, places map[string][]byte, dir string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path) // a temporary file may have gone
			places[path] = append(places[path], data...)
		}
		return nil
	}))
}

// memoryOf returns a process's writable memory, which only root may read.
func memoryOf(t *testing.T, pid int) (data []byte) {
	t.Helper()
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	if err != nil {
		t.Log("the hand's memory is not searched:", err)
		return nil
	}
	defer memory.Close()
	for line := range strings.Lines(readFile(t, fmt.Sprintf("/proc/%d/maps", pid))) {
		var from, to int64
		var access string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &access); err == nil && access[1] == 'w' && to-from <= 64<<20 {
			part, _ := io.ReadAll(io.NewSectionReader(memory, from, to-from))
			data = append(data, part...)
		}
	}
	if !bytes.Contains(data, []byte("wakeful_placeholder")) {
		t.Error("the hand's memory lacks even the placeholder")
	}
	return data
}

// A recorder copies all that a client is sent.
type recorder struct {
	http.RoundTripper
	to io.Writer
}

func (r recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := r.RoundTripper.RoundTrip(req)
	if err == nil {
		_ = resp.Header.Write(r.to)
		resp.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(resp.Body, r.to), resp.Body}
	}
	return resp, err
}
