//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/wakeful/wakeful/internal/testing/mcptest"
	"github.com/wakeful/wakeful/internal/testing/standin"
)

func (r *rig) mcpServer(options mcptest.Options) *mcptest.Server {
	server := mcptest.Start(r.t, options)
	server.Tool("echo", "", mcptest.Echo)
	r.allow(server.URL)
	return server
}

// withMCP returns an agent's fields for servers, given as names and URLs, whose
// tools run unasked unless they are called "ask".
func withMCP(servers ...string) obj {
	tools, definitions := list{toolset()}, list{}
	for i := 0; i < len(servers); i += 2 {
		definitions = append(definitions, obj{"type": "url", "name": servers[i], "url": servers[i+1]})
		tools = append(tools, obj{
			"type": "mcp_toolset", "mcp_server_name": servers[i], "default_config": obj{"permission_policy": obj{"type": "always_allow"}},
			"configs": list{obj{"name": "ask", "permission_policy": alwaysAsk}, obj{"name": "hidden", "enabled": false}},
		})
	}
	return obj{"tools": tools, "mcp_servers": definitions}
}

// obeys has the model make the call that a message spells as `>TOOL INPUT`.
func (r *rig) obeys() {
	otherwise := r.respond
	r.respond = func(req *standin.Request) standin.Reply {
		for _, block := range req.Messages[len(req.Messages)-1].Blocks {
			if call, ok := strings.CutPrefix(block.Text, ">"); ok {
				tool, input, _ := strings.Cut(call, " ")
				return standin.Answer(standin.Call(tool, input))
			}
		}
		return otherwise(req)
	}
}

func (r *rig) offered(prefix string) (names []string) {
	for _, name := range r.lastRequest().Tools {
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	return names
}

func TestAnAgentUsesAnMCPServer(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]mcptest.Options{"streamable": {PageSize: 2}, "sse": {SSE: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.obeys()
			options.Accept = func(token string) bool { return token == "the-mcp-token" }
			server := r.mcpServer(options)
			server.Tool("ask", "", mcptest.Echo)
			server.Tool("hidden", "", mcptest.Echo)
			vault, credentials := r.serve().vaultWith(obj{"type": "static_bearer", "mcp_server_url": server.URL, "token": "the-mcp-token"})
			s := r.sessionWith(withMCP("docs", server.URL), nil, obj{"vault_ids": list{vault}})

			events := s.turn(`>mcp__docs__echo {"n":1}`)
			inOrder(t, events, wakes, "user.message", opens, "agent.mcp_tool_use", closes, "agent.mcp_tool_result", opens, "agent.thinking agent.message", closes, rests)
			has(t, events.of("agent.mcp_tool_use").last(), obj{"mcp_server_name": "docs", "name": "echo"})
			equal(t, "the result", said(events.of("agent.mcp_tool_result")), `{"n":1}`)
			equal(t, "the tools", r.offered("mcp"), []string{"mcp__docs__ask", "mcp__docs__echo"})
			contains(t, s.audit()[0], "mcp allowed", path.Base(credentials[0]))

			s.send(message(`>mcp__docs__ask {"n":2}`))
			call := s.untilAsked()[0]
			equal(t, "the calls before the answer", len(server.Requests("tools/call")), 1)
			server.Restart()
			s.send(confirmation(call, "allow"))
			equal(t, "after the server's restart", said(s.untilIdle("end_turn").of("agent.mcp_tool_result")), `{"n":2}`)
			equal(t, "the sandboxes", len(r.sandboxes()), 0)
		})
	}
}

func TestAwkwardMCPTools(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.obeys()
	server := r.mcpServer(mcptest.Options{})
	names := []string{"a.b", "a_b", strings.Repeat("long", 38)[:150], "one-of"}
	for _, name := range names {
		schema := `{"type":"object","oneOf":[{"properties":{"a":{"type":"string"}},"required":["a"]},{"properties":{"b":{"type":"string"}}}]}`
		server.Tool(name, schema, func(context.Context, json.RawMessage) (*sdk.CallToolResult, error) { return mcptest.Text(name), nil })
	}
	server.Tool("unfit", `{"type":"object","$ref":"#"}`, mcptest.Echo)
	server.Tool("flood", "", func(context.Context, json.RawMessage) (*sdk.CallToolResult, error) {
		return mcptest.Text(strings.Repeat("hay ", 250_000) + "needle" + strings.Repeat(" hay", 250_000)), nil
	})
	s := r.serve().sessionWith(withMCP("docs", server.URL), nil, nil)
	contains(t, s.turn("hello").of("session.error").last().Raw, "unfit")

	var called []string
	aliases := r.offered("mcp")
	for _, alias := range aliases {
		events := s.turn(">" + alias + " {}")
		if name := events.of("agent.mcp_tool_use").last().Get("name").Str; name == said(events.of("agent.mcp_tool_result")) {
			called = append(called, name)
		}
	}
	equal(t, "the tools that answered to their real names", called, names)
	equal(t, "the needle", s.sh("grep -ho needle ~/.wakeful/results/*.txt"), "needle\n")

	r.restart(syscall.SIGKILL)
	s.reconnect()
	s.stillWorks()
	equal(t, "the aliases after a restart", r.offered("mcp"), aliases)
}

func TestABrokenMCPServerCostsOnlyItsTools(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var open atomic.Bool
	locked := r.mcpServer(mcptest.Options{Accept: func(string) bool { return open.Load() }})
	good := r.mcpServer(mcptest.Options{})
	// It keeps its port, which another test's server might otherwise take.
	gone := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(gone.Close)
	r.allow(gone.URL)
	private := mcptest.Start(t, mcptest.Options{})
	agent := withMCP("good", good.URL, "locked", locked.URL, "gone", gone.URL, "private", private.URL)
	networking := limitedTo()
	closed := r.serve().sessionWith(withMCP("good", good.URL), networking, nil)
	networking["allow_mcp_servers"] = true
	s := r.sessionWith(agent, networking, nil)

	contains(t, closed.turn("hello").of("session.error").last().Raw, "mcp_connection_failed_error", "allowed_hosts")
	failures := map[string]string{}
	for _, e := range s.turn("hello").of("session.error") {
		failures[e.Get("error.mcp_server_name").Str] = e.Get("error.type").Str
	}
	equal(t, "the failures", failures, map[string]string{
		"locked": "mcp_authentication_failed_error", "gone": "mcp_connection_failed_error", "private": "mcp_connection_failed_error",
	})
	equal(t, "the private server's requests", len(private.Requests("")), 0)
	equal(t, "the tools", r.offered("mcp"), []string{"mcp__good__echo"})

	open.Store(true)
	s.stillWorks()
	equal(t, "the next turn's tools", r.offered("mcp"), []string{"mcp__good__echo", "mcp__locked__echo"})
	r.post(s.path, obj{"agent": withMCP("renamed", good.URL)})
	s.stillWorks()
	equal(t, "the tools after an update", r.offered("mcp"), []string{"mcp__renamed__echo"})
}

func TestAnMCPCallIsNeverRepeated(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.obeys()
	server := r.mcpServer(mcptest.Options{})
	began := make(chan struct{}, 10)
	server.Tool("pay", "", func(ctx context.Context, _ json.RawMessage) (*sdk.CallToolResult, error) {
		began <- struct{}{}
		select {
		case <-ctx.Done():
		case <-t.Context().Done():
		}
		return mcptest.Text("paid"), nil
	})
	s := r.serve().sessionWith(withMCP("bank", server.URL), nil, nil)

	for _, cut := range []func(){func() { s.send(interrupt) }, func() { r.restart(syscall.SIGKILL); s.reconnect() }} {
		s.send(message(">mcp__bank__pay {}"))
		s.until(closes)
		<-began
		cut()
		contains(t, said(s.untilIdle("end_turn").of("agent.mcp_tool_result")), "outcome of this call is unknown")
	}
	equal(t, "the calls", len(server.Requests("tools/call")), 2)
	s.stillWorks()
}

// An issuer hands out tokens that end in their number, and revokes them all if
// a refresh token is used twice.
type issuer struct {
	sync.Mutex
	secret    string
	refreshes int
	revoked   bool
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	i.Lock()
	defer i.Unlock()
	if req.PostFormValue("refresh_token") != fmt.Sprint(i.secret, "-refresh-", i.refreshes) || req.PostFormValue("client_secret") != i.secret+"-client" {
		i.revoked = true
		http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		return
	}
	i.refreshes++
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"token_type":"Bearer","expires_in":3600,"access_token":"%[1]s-access-%[2]d","refresh_token":"%[1]s-refresh-%[2]d"}`, i.secret, i.refreshes)
}

func (i *issuer) accepts(token string) bool {
	i.Lock()
	defer i.Unlock()
	return !i.revoked && i.refreshes > 0 && token == fmt.Sprint(i.secret, "-access-", i.refreshes)
}

// credential returns one whose access token is no longer accepted.
func (i *issuer) credential(site *site, serverURL string) obj {
	site.Handle("/token", i)
	return obj{"type": "mcp_oauth", "mcp_server_url": serverURL, "access_token": i.secret + "-access-0", "refresh": obj{
		"refresh_token": i.secret + "-refresh-0", "token_endpoint": site.url("issuer", "/token"), "client_id": "wakeful",
		"token_endpoint_auth": obj{"type": "client_secret_post", "client_secret": i.secret + "-client"},
	}}
}

func TestFiveSessionsShareOneRefresh(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.obeys()
	site, issuer := r.site(), &issuer{secret: "oauth"}
	server := r.mcpServer(mcptest.Options{Accept: issuer.accepts})
	vault, credentials := r.serve().vaultWith(issuer.credential(site, server.URL))
	var sessions []*session
	for range 5 {
		sessions = append(sessions, r.sessionWith(withMCP("docs", server.URL), nil, obj{"vault_ids": list{vault}}))
	}
	for _, s := range sessions {
		s.send(message(">mcp__docs__echo {}"))
	}
	for _, s := range sessions {
		equal(t, "the result", said(s.untilIdle("end_turn").of("agent.mcp_tool_result")), "{}")
	}
	has(t, r.post(credentials[0]+"/mcp_oauth_validate", nil), obj{"status": "valid", "has_refresh_token": true})
	issuer.Lock()
	equal(t, "the refreshes", issuer.refreshes, 1)
	issuer.secret = "changed"
	issuer.Unlock()
	has(t, r.post(credentials[0]+"/mcp_oauth_validate", nil), obj{"status": "invalid", "refresh.status": "failed"})
}

func TestMCPServersAndToolsetsPairUp(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	server := func(name, url string) obj { return obj{"type": "url", "name": name, "url": url} }
	docs, tools := server("docs", "https://mcp.example.com"), obj{"type": "mcp_toolset", "mcp_server_name": "docs"}
	agent := func(servers, tools list) obj {
		return obj{"name": "a", "model": claude, "mcp_servers": servers, "tools": tools}
	}
	for words, body := range map[string]obj{
		"no mcp_toolset":   agent(list{docs}, nil),
		"no server named":  agent(nil, list{tools}),
		"another server":   agent(list{docs, docs}, list{tools}),
		"appears twice":    agent(list{docs}, list{tools, tools}),
		"must be a URL":    agent(list{server("docs", "mcp.example.com")}, list{tools}),
		"user or password": agent(list{server("docs", "https://me:password@mcp.example.com")}, list{tools}),
	} {
		r.refuses(400, words, "POST /v1/agents", body)
	}
	created := r.post("/v1/agents", agent(list{docs}, list{tools}))
	has(t, created, obj{"tools.0.default_config.permission_policy.type": "always_ask", "mcp_servers.0.name": "docs"})
	r.refuses(400, "no mcp_toolset", "POST /v1/agents/"+created.Get("id").Str, obj{"tools": nil})
}
