//go:build linux

package e2e

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

func (s *session) fetch(url string) string {
	s.t.Helper()
	return said(s.turn(">web_fetch " + encode(obj{"url": url})).of("agent.tool_result"))
}

func TestWebFetchNeedsNoSandboxAndKeepsToItsRules(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.obeys()
	site := r.site()
	site.HandleFunc("/page", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><title>Tides</title><script>hidden()</script><h1>Spring tides</h1><p>See <a href="/echo">the table</a>.`)
	})
	site.Handle("/away", http.RedirectHandler(site.url("blocked", "/echo"), http.StatusFound))
	tools := func(config obj) obj {
		config["name"] = "web_fetch"
		return obj{"tools": list{toolset(config)}}
	}
	s := r.serve().sessionWith(tools(obj{"blocked_domains": list{"blocked." + here}}), limitedTo("docs."+here, "blocked."+here), nil)

	page := s.fetch(site.url("docs", "/page"))
	contains(t, page, "Spring tides", site.url("docs", "/echo"))
	lacks(t, page, "hidden", "<h1>")
	contains(t, s.fetch(site.url("docs", "/away")), "blocked")
	contains(t, s.fetch(site.url("other", "/echo")), "allowed_hosts")
	contains(t, s.fetch("http://docs."+here+":1/"), "--allow-private")
	equal(t, "the audit", s.audit()[0], "web_fetch allowed GET docs /page")
	equal(t, "the tools", r.offered("web"), []string{"web_fetch"})
	r.server.await("web_search")

	strict := r.sessionWith(tools(obj{"url_sources": obj{"user_input": "none"}}), nil, nil)
	contains(t, strict.fetch(site.url("docs", "/echo")), "url_sources")
	equal(t, "what the site got", site.drain(), nil)

	// A message that scripts the model is a source too, so the URL is in disguise.
	sourced := r.sessionWith(tools(obj{"url_sources": obj{}}), nil, nil)
	madeUp := `\u0068` + site.url("docs", "/echo?leak")[1:]
	fetch := func(url string) string {
		return said(sourced.turn(`>web_fetch {"url":"` + url + `"}`).of("agent.tool_result"))
	}
	contains(t, fetch(site.url("docs", "/page#](")+madeUp), "Spring tides")
	contains(t, fetch(madeUp), "url_sources")
	equal(t, "the sandboxes", len(r.sandboxes()), 0)
}

func TestWebSearchAsksTheOperatorsBackEnd(t *testing.T) {
	t.Parallel()
	pages := []standin.Page{{Title: "Spring tides", URL: "https://a.example/x", Text: "High."}, {Title: "Blocked", URL: "https://b.example/y", Text: "No."}}
	for name, backEnd := range map[string]http.Handler{"searxng": standin.SearXNG{Pages: pages}, "anthropic": standin.WebSearch{Key: modelKey, Pages: pages}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.obeys()
			service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				body, _ := io.ReadAll(req.Body)
				req.Body = io.NopCloser(bytes.NewReader(body))
				if gjson.GetBytes(body, "stream").Bool() {
					r.model.ServeHTTP(w, req)
				} else {
					backEnd.ServeHTTP(w, req)
				}
			}))
			t.Cleanup(service.Close)
			r.env["WAKEFUL_WEB_SEARCH"] = service.URL
			if name == "anthropic" {
				r.env["WAKEFUL_WEB_SEARCH"] = name
				r.env["WAKEFUL_ANTHROPIC_BASE_URL"] = service.URL
			}
			s := r.serve().session(toolset(obj{"name": "web_search", "blocked_domains": list{"b.example"}}))

			found := said(s.turn(`>web_search {"query":"tides"}`).of("agent.tool_result"))
			contains(t, found, "Spring tides", "https://a.example/x")
			lacks(t, found, "Blocked")
			contains(t, s.audit()[0], "web_search allowed")
			contains(t, s.fetch(service.URL), "--allow-private") // only the search may go there
		})
	}
}
