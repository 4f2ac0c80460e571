//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/standin/compat"
)

// providerLine starts a service, and returns its entry for the settings file.
func providerLine(t *testing.T, name, fields string, service http.Handler) string {
	server := httptest.NewServer(service)
	t.Cleanup(server.Close)
	return fmt.Sprintf("  %s: {%s, base-url: %q}\n", name, fields, server.URL)
}

func TestEachServiceGetsItsOwnReasoningAndIDsBackAfterACompaction(t *testing.T) {
	t.Parallel()
	services := map[compat.Service]*compat.Server{}
	settings := []string{"providers:\n"}
	for _, name := range []compat.Service{compat.DeepSeek, compat.Gemini, compat.OpenRouter, compat.VLLM} {
		work := toils(8)
		services[name] = compat.New(compat.Config{Service: name, Window: 8000, Respond: func(req *standin.Request) standin.Reply {
			if asksForSummary(req) {
				return says("The gist.")
			}
			return work(req)
		}})
		settings = append(settings, providerLine(t, string(name), "type: openai", services[name]))
	}
	r := newRig(t).withSettings("%s", strings.Join(settings, "")).serve()

	for name, service := range services {
		s := r.sessionOn(string(name) + "/" + compat.Model)
		contains(t, strings.Join(s.turn("Work.").types(), " "), "agent.thread_context_compacted")
		s.stillWorks()
		lacks(t, fmt.Sprint(service.Refusals()), "reasoning", "signature")
		if name == compat.VLLM {
			requests := service.Requests()
			contains(t, string(requests[len(requests)-1].Body), `"tool_call_id":"functions.bash:`)
		}
		// The rig's own service refuses ids and thinking that Claude would.
		s.fork(obj{"model": claude}).stillWorks()
	}
}

func TestARefusedToolIsAdaptedOrNamed(t *testing.T) {
	t.Parallel()
	service := compat.New(compat.Config{Service: compat.Gemini, Respond: func(req *standin.Request) standin.Reply {
		if strings.Contains(string(req.Body), "hopeless") {
			return standin.Fail(http.StatusBadRequest, "Unable to submit request because `hopeless` functionDeclaration is too complex")
		}
		return standin.Shell(req)
	}})
	r := newRig(t).withSettings("providers:\n%s", providerLine(t, "gemini", "type: openai", service)).serve()
	tagger := customTool("tag")
	tagger["input_schema"] = obj{"type": "object", "properties": obj{"tags": obj{"type": "array"}}}
	s := r.sessionOn("gemini/"+compat.Model, toolset(), tagger, customTool("hopeless"))

	s.send(message("Hello."))
	contains(t, s.untilIdle("retries_exhausted").of("session.error").last().Raw, "refuses the tool hopeless: disable it")
	r.post(s.path, obj{"agent": obj{"tools": list{toolset(), tagger}}})
	s.stillWorks()
}

func TestALocalModelsMarkupIsNeverTheAnswer(t *testing.T) {
	t.Parallel()
	leak := says(`<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>`)
	unknown := standin.Reply{Stop: "function_call_filter: MALFORMED_FUNCTION_CALL"}
	s, _ := startOnOpenAI(t, compat.Config{Respond: standin.Sequence(leak, leak, leak, unknown, unknown, unknown)})
	for _, problem := range []string{"--jinja", "MALFORMED_FUNCTION_CALL"} {
		s.send(message("List the files."))
		events := s.untilIdle("retries_exhausted")
		contains(t, events.of("session.error").last().Raw, problem)
		equal(t, "messages", len(events.of("agent.message")), 0)
	}
	s.stillWorks()
}
