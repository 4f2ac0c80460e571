//go:build linux

package e2e

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/standin/compat"
)

// startOnOpenAI returns a session on a server that has no Anthropic key.
func startOnOpenAI(t *testing.T, cfg compat.Config) (*session, *compat.Server) {
	t.Helper()
	service := compat.New(cfg)
	server := httptest.NewServer(service)
	t.Cleanup(func() {
		server.Close()
		equal(t, "refused requests", service.Refusals(), nil)
	})
	r := newRig(t)
	r.env["WAKEFUL_ANTHROPIC_API_KEY"] = ""
	r.env["WAKEFUL_ANTHROPIC_BASE_URL"] = ""
	r.env["WAKEFUL_OPENAI_API_KEY"] = cfg.Key
	r.env["WAKEFUL_OPENAI_BASE_URL"] = server.URL
	return r.serve().sessionOn("openai/" + compat.Model), service
}

func TestOpenAIServerRunsToolsAndSummarizes(t *testing.T) {
	t.Parallel()
	const summary = "They talked at length."
	s, service := startOnOpenAI(t, compat.Config{Key: "sk-local", Window: 8000, Respond: func(req *standin.Request) standin.Reply {
		if strings.Contains(string(req.Body), "summary that you write now") {
			return says(summary)
		}
		return standin.Shell(req)
	}})
	s.stillWorks()
	for range 12 {
		equal(t, "errors", len(s.turn(strings.Repeat("talk ", 300)).of("session.error")), 0)
	}
	s.stillWorks()

	requests := service.Requests()
	last := requests[len(requests)-1]
	equal(t, "the model", last.Model, compat.Model)
	contains(t, string(last.Body), summary)
	contains(t, strings.Join(s.history().types(), " "), "agent.thread_context_compacted")
}

func TestOpenAIServerThatCutsPromptsIsReported(t *testing.T) {
	t.Parallel()
	s, _ := startOnOpenAI(t, compat.Config{Window: 4096, Cuts: true, Respond: func(*standin.Request) standin.Reply { return says("Yes.") }})
	s.turn(strings.Repeat("a b ", 4000))
	s.turn("Did you read it all?")
	contains(t, s.history().of("session.error").last().Get("error.message").Str, "cut the prompt", "OLLAMA_CONTEXT_LENGTH")
}
