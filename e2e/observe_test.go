//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// collector takes traces, and keeps their bytes and a line for each span.
func (r *rig) collector() (raw, spans *output) {
	raw = new(output)
	spans = new(output)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(io.TeeReader(req.Body, raw))
		var traces tracepb.TracesData
		if err := proto.Unmarshal(body, &traces); err != nil || req.URL.Path != "/v1/traces" {
			r.t.Errorf("the collector got %s: %v", req.URL, err)
		}
		for _, resource := range traces.ResourceSpans {
			for _, span := range resource.ScopeSpans[0].Spans {
				fmt.Fprintf(spans, "%s: child=%v", span.Name, len(span.ParentSpanId) > 0)
				for _, a := range span.Attributes {
					fmt.Fprintf(spans, " %s=%s", a.Key, a.Value.GetStringValue())
				}
				fmt.Fprintln(spans)
			}
		}
	}))
	r.t.Cleanup(server.Close)
	r.env["WAKEFUL_OTLP_ENDPOINT"] = server.URL
	return raw, spans
}

func (r *rig) metrics() string {
	r.t.Helper()
	r.server.await("/metrics")
	url := regexp.MustCompile(`http://[\d.:]+/metrics`).FindString(r.server.stderr.String())
	req, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, url, nil)
	must(r.t, err)
	res, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	must(r.t, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	must(r.t, err)
	return string(text)
}

func TestMetricsTracesAndLogsTellOfTheWorkAndNotItsContent(t *testing.T) {
	t.Parallel()
	const canary = "canary-of-the-content"
	endless, _ := held(says(canary))
	r := newRig(t, endless, standin.Reply{Error: &standin.Error{Status: standin.StatusOverloaded, Message: canary}},
		standin.Answer(standin.Think(canary), standin.Bash("echo "+canary+" | tee "+canary+"; false")), says(canary))
	raw, spans := r.collector()
	r.serve("--metrics-listen", "127.0.0.1:0", "--log-format", "json")
	vault, _ := r.vaultWith(secretFor("TOKEN", canary, "example.com"))
	s := r.sessionWith(obj{"system": canary}, nil, obj{"title": canary, "vault_ids": list{vault}})
	s.send(message(canary))
	s.until(opens)
	r.awaitRequests(1)
	r.restart(os.Kill)
	s.reconnect()
	equal(t, "the answer", s.untilIdle("end_turn").answer(), canary)
	r.awaitCheckpoints()

	metrics := r.metrics()
	contains(t, metrics, "wakeful_takeovers_total 1\n", "wakeful_first_token_seconds_count 2\n", "wakeful_sandboxes_live 1\n",
		`wakeful_action_seconds_count{kind="model",result="error"} 1`, `wakeful_action_seconds_count{kind="model",result="ok"} 2`,
		`wakeful_action_seconds_count{kind="checkpoint",result="ok"} 1`, `wakeful_tokens_total{kind="cache_read"}`, "wakeful_model_requests_waiting 0\n")
	lacks(t, metrics, "wakeful_step_overhead_seconds_count 0\n", `wakeful_tokens_total{kind="output"} 0`+"\n", "wakeful_cost_dollars_total 0\n")

	equal(t, "the exit status", r.server.signal(syscall.SIGTERM), 0)
	conversation := " gen_ai.conversation.id=" + s.id
	contains(t, spans.String(), "invoke_agent: child=false gen_ai.operation.name=invoke_agent",
		"chat "+claude+": child=true"+conversation+" gen_ai.operation.name=chat gen_ai.request.model="+claude+" gen_ai.provider.name=anthropic gen_ai.usage.input_tokens=",
		"execute_tool bash: child=true"+conversation, "error.type=overloaded")

	log := r.server.stderr.String()
	contains(t, log, `"msg":"an action failed"`)
	for line := range strings.Lines(log) {
		equal(t, "is JSON: "+line, gjson.Valid(line) && gjson.Get(line, "level").Exists(), true)
	}
	lacks(t, metrics+raw.String()+log+r.server.stdout.String(), canary, r.key, modelKey, "#code=")
}

func TestAnMCPServersWordsStayOutOfTheLog(t *testing.T) {
	t.Parallel()
	const canary = "canary-of-the-content"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, canary, http.StatusForbidden)
	}))
	t.Cleanup(server.Close)
	r := newRig(t)
	r.allow(server.URL)
	s := r.serve().sessionWith(withMCP("docs", server.URL), nil, nil)
	s.turn("hello")
	contains(t, encode(s.history().raw()), canary)
	r.server.await("an action failed")
	lacks(t, r.server.stderr.String(), canary)
}

func TestOldSessionsAreDeleted(t *testing.T) {
	t.Parallel()
	r := start(t)
	contains(t, r.server.stdout.String(), "Sessions kept until you delete them")
	old, busy, recent := r.session(), r.session(), r.session()
	old.turn("$ true")
	busy.startGated("")
	r.server.signal(syscall.SIGTERM)
	const age = `UPDATE entries SET time = time - $1 WHERE session_id = $2`
	r.alter(age, (31 * 24 * time.Hour).Microseconds(), old.id)
	r.alter(age, (31 * 24 * time.Hour).Microseconds(), busy.id)
	r.alter(age, (29 * 24 * time.Hour).Microseconds(), recent.id)
	r.serve("--retention", "30d")
	contains(t, r.server.stdout.String(), "Sessions deleted after 30d without activity")
	eventually(t, "the deletion", func() bool { return !exists(old.folder()) })
	r.refuses(404, "", "GET "+old.path, nil)
	equal(t, "the session at work", busy.status(), "running")
	equal(t, "the recent session", recent.status(), "idle")
}
