//go:build linux

package e2e

import (
	"encoding/base64"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// raw makes a request whose body or reply is not JSON.
func (r *rig) raw(method, path string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("X-Api-Key", r.key)
	return r.http.Do(req)
}

func (s *session) export() string {
	s.t.Helper()
	resp, err := s.rig.raw(http.MethodGet, "/wakeful"+s.path+"/export", nil)
	must(s.t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	must(s.t, err)
	equal(s.t, "the export's type", resp.Header.Get("Content-Type"), "application/x-tar")
	return string(data)
}

const importPath = "/wakeful/v1/sessions/import?environment_id="

func TestAnExportCarriesOnElsewhere(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	site.acceptGitToken("a-repository-token")
	vault, credentials := r.serve().vaultWith(secretFor("KEY", "a-vault-secret", "unreachable.example"))
	s := r.sessionWith(obj{"system": "Be <brief>.", "tools": list{toolset(obj{"name": "web_fetch", "enabled": false}), customTool("look")}},
		limitedTo("git."+here), obj{"title": "travels", "vault_ids": list{vault}, "resources": list{
			obj{"type": "github_repository", "url": site.repository("one"), "authorization_token": "a-repository-token"},
		}})
	s.needs("git")
	first := s.turn("$ echo 1 >n; ln n hard; ln -s n soft; env")
	s.turn(`$ echo 2 >n; head -c 3M /dev/urandom >big; sha256sum big >sum; printf 'é\0<\xe2'`)
	r.post(s.path+"/archive", nil)
	archive := s.export()
	contains(t, s.history().of("session.error")[0].Raw, vault)
	lacks(t, archive, "a-repository-token", "a-vault-secret", vault, credentials[0][strings.LastIndex(credentials[0], "/")+1:], r.key, modelKey, "PRIVATE KEY")

	// Another server, which has only the model service in common.
	other := newRig(t)
	other.env["WAKEFUL_ANTHROPIC_BASE_URL"] = r.env["WAKEFUL_ANTHROPIC_BASE_URL"]
	theirs, _ := other.serve().vaultWith(secretFor("OTHER", "another-secret", "api.example"))
	route, once := "POST "+importPath+other.environment()+"&vault_ids="+theirs, option.WithHeader("Idempotency-Key", "once")
	requests := len(r.model.Requests())
	made := other.do(route, archive, once)
	has(t, made, obj{"status": "idle", "title": "travels", "vault_ids": list{theirs}, "agent": r.get(s.path).Get("agent").Value()})
	equal(t, "a repeat", other.do(route, archive, once).Raw, made.Raw)
	other.refuses(400, "different request", route, archive[1:], once)

	f := other.attach(made.Get("id").Str)
	was, is := s.history(), f.history()
	equal(t, "the events", is.ids()[:len(is)-1], was.ids()[:len(was)-2])
	equal(t, "their contents", is.each("content")[:len(is)-1], was.each("content")[:len(was)-2])
	equal(t, "the model's requests", len(r.model.Requests()), requests)
	events := f.turn("$ cat hard soft one/version; sha256sum -c sum; echo $KEY ${OTHER:0:7}")
	equal(t, "the workspace", events.of("agent.tool_result").texts(), []string{"2\n2\ntwo\nbig: OK\nwakeful\n"})
	equal(t, "that the cache was read", events.of(closes)[0].Get("model_usage.cache_read_input_tokens").Int() > 0, true)
	equal(t, "an earlier turn's", f.forkAt(first).output("cat n"), "1\n")
	equal(t, "its tokens", other.storedRows("secrets WHERE id LIKE 'sesrsc%'"), 0)
}

func TestAnImportKeepsTheToolsAndReachesNoTokenByItsId(t *testing.T) {
	t.Parallel()
	r := start(t)
	agent := obj{"description": "All that an agent can have.", "mcp_servers": list{obj{"type": "url", "name": "m", "url": "https://mcp.example"}}, "tools": list{
		obj{"type": "mcp_toolset", "mcp_server_name": "m", "configs": list{obj{"name": "a.b", "enabled": false}}},
		toolset(obj{"name": "web_fetch", "allowed_domains": list{"a.example"}, "url_sources": obj{"user_input": "none"}},
			obj{"name": "web_search", "user_location": obj{"type": "approximate", "country": "DE"}}),
	}}
	s := r.sessionWith(agent, nil, obj{"resources": list{obj{"type": "github_repository", "url": "https://git.example/a/b", "authorization_token": "a-token"}}})
	made := r.do("POST "+importPath+r.environment()+"&model=scripted", s.export())
	has(t, made, obj{"agent.model.id": "scripted", "agent.tools": r.get(s.path).Get("agent.tools").Value()})
	lacks(t, made.Raw, r.get(s.path).Get("resources.0.id").Str)
	equal(t, "the tokens", r.storedRows("secrets WHERE id LIKE 'sesrsc%'"), 1)
}

func TestAFailedImportLeavesNothing(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	s.turn("$ head -c 4M /dev/urandom >big # long long")
	r.post(s.path+"/events", batch(slices.Repeat([]obj{interrupt}, 300)...)) // more than one transaction's worth
	archive := s.export()
	r.do("DELETE "+s.path, nil)

	path := importPath + r.environment()
	r.refuses(400, "environment_id", "POST "+importPath, "")
	r.refuses(400, "cut short", "POST "+path, archive[:len(archive)-3000])
	r.refuses(400, "do not match its digest", "POST "+path, strings.Replace(archive, "long long", "long gone", 1))
	r.awaitNothingStored()

	body, upload := io.Pipe()
	go func() { _, _ = io.WriteString(upload, archive[:len(archive)-3000]) }() // and then it stalls
	ended := make(chan error)
	go func() {
		resp, err := r.raw(http.MethodPost, path, body)
		if err == nil {
			resp.Body.Close()
		}
		ended <- err
	}()
	eventually(t, "a part of the import", func() bool { return r.storedRows("entries") > 0 && r.storedRows("draft_blobs") > 0 })
	equal(t, "the sessions meanwhile", r.all("/v1/sessions").ids(), []string{})
	r.restart(syscall.SIGKILL)
	upload.Close()
	equal(t, "that the upload failed", <-ended != nil, true)
	r.awaitNothingStored()

	contains(t, r.attach(r.do("POST "+path, archive).Get("id").Str).output("wc -c big"), "4194304")
}

func TestAnImportIsHeldToTheWorkspaceSize(t *testing.T) {
	t.Parallel()
	s := start(t).session()
	s.turn("$ truncate -s 900K a b")
	small := newRig(t).serve("--workspace-size", "1MiB")
	small.refuses(400, "the checkpoint of turn 1", "POST "+importPath+small.environment(), s.export())
}

func TestAnImportHasTheErrorOfARefusedDocument(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.narrow(200_000, standin.Shell)
	s := r.serve().session()
	locked := base64.StdEncoding.EncodeToString([]byte("%PDF-1.7\ntrailer <</Encrypt 1 0 R>>\n%%EOF\n"))
	s.send(obj{"type": "user.message", "content": list{
		obj{"type": "document", "source": obj{"type": "base64", "media_type": "application/pdf", "data": locked}},
	}})
	refused := s.untilIdle("end_turn").of("session.error")
	equal(t, "the errors", refused.each("error.type"), []string{"media_rejected_error"})

	f := r.attach(r.do("POST "+importPath+r.environment(), s.export()).Get("id").Str)
	equal(t, "the imported errors", f.history().of("session.error").raw(), refused.raw())
}
