package openai

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/standin/compat"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/modeltest"
)

func serveAs(t *testing.T, service compat.Service, replies ...standin.Reply) (*Provider, *compat.Server) {
	s := compat.New(compat.Config{Service: service, Respond: standin.Sequence(replies...)})
	return serve(t, Config{}, s), s
}

func lastBody(s *compat.Server) string {
	requests := s.Requests()
	return string(requests[len(requests)-1].Body)
}

func TestEachServiceRunsParallelCallsWithNoRefusal(t *testing.T) {
	for _, service := range []compat.Service{compat.DeepSeek, compat.Gemini, compat.OpenRouter, compat.Ollama, compat.VLLM} {
		both := standin.Answer(standin.Think("Two at once."), standin.Bash("a"), standin.Bash("b"))
		p, s := serveAs(t, service, both, both)
		req := ask("go")
		for range 2 {
			if got := modeltest.Outline(modeltest.Step(t, p, req)); got != `thinking bash{"command":"a"} bash{"command":"b"}` {
				t.Errorf("%s: got %s", service, got)
			}
		}
		modeltest.Step(t, p, req)
		if len(s.Refusals()) > 0 {
			t.Errorf("%s: %v", service, s.Refusals())
		}
	}
}

func TestAServersCallIDGoesBackWhereItIsUnique(t *testing.T) {
	long := "call_1__thought__" + strings.Repeat("c2ln", 100)
	stream := map[string]func(id string) string{
		Chat: func(id string) string { return calling(`"id":"` + id + `",` + whole) },
		Responses: func(id string) string {
			return events(`{"type":"response.output_item.done","item":{"type":"function_call","name":"bash","call_id":"`+id+`"}}`, completed)
		},
	}
	eachAPI(t, func(t *testing.T, api string) {
		for _, id := range []string{"call_0", "functions.bash:0", long} {
			p := serve(t, Config{API: api}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, stream[api](id)) }))
			req := ask("go")
			modeltest.Step(t, p, req)
			modeltest.Step(t, p, req)
			// Once for the first call, and once for its result.
			if body := encoded(t, p, req).Raw; strings.Count(body, `"`+id+`"`) != 2 {
				t.Errorf("%s is not twice in %s", id, body)
			}
			req.Model = "another"
			if body := encoded(t, p, req).Raw; id != "call_0" && strings.Contains(body, id) {
				t.Errorf("another model got %s", body)
			}
		}
	})
}

func TestMistralGetsItsOwnIDsBack(t *testing.T) {
	req := modeltest.Ask("devstral", "hi")
	req.Messages = append(req.Messages, modeltest.Message(model.Assistant, call("D681PevKs")))
	if got := encoded(t, New(Config{API: Chat}), req).Get("messages.2.tool_calls.0.id").Str; got != "D681PevKs" {
		t.Errorf("got %s", got)
	}
}

func TestASignatureFollowsACallWhoseIDWasARepeat(t *testing.T) {
	repeat := standin.Bash("ls")
	repeat.ID = "tool_bash_0"
	p, s := serveAs(t, compat.OpenRouter, standin.Answer(repeat), standin.Answer(repeat))
	req := ask("go")
	for range 3 {
		modeltest.Step(t, p, req)
	}
	if len(s.Refusals()) > 0 {
		t.Error(s.Refusals())
	}
}

func TestMissingReasoningGetsAStandInOnce(t *testing.T) {
	for service, want := range map[compat.Service]string{
		compat.DeepSeek:   `"reasoning_content":" "`,
		compat.Gemini:     `"extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}`,
		compat.OpenRouter: `"reasoning_details":[{"data":"skip_thought_signature_validator","format":"google-gemini-v1","id":"a"`,
	} {
		p, s := serveAs(t, service)
		req := ask("$ 1\n$ 2\n$ 3")
		req.Messages = append(req.Messages, modeltest.Message(model.Assistant, call("a")), modeltest.Message(model.User, modeltest.Result("a")))
		for range 3 {
			modeltest.Step(t, p, req)
		}
		if body := lastBody(s); strings.Count(body, want) != 1 || len(s.Refusals()) != 1 {
			t.Errorf("%s: got %s after %v", service, body, s.Refusals())
		}
	}
}

func TestOnlyClaudesReasoningIsBoundToItsPrefix(t *testing.T) {
	for format, want := range map[string]bool{"google-gemini-v1": true, "anthropic-claude-v1": false} {
		reply, err := parse(t, Chat, chunks(`"reasoning_details":[{"type":"reasoning.text","text":"Hm","format":"`+format+`"}]`, `"content":"hi"`))
		if err != nil || reply.Content[0].Unbound != want {
			t.Errorf("%s: got %+v, %v", format, reply, err)
		}
	}
}

func TestSchemasAreAdaptedToEachService(t *testing.T) {
	const schema = `{"type":"object","anyOf":[{"required":["tags"]}],"properties":{"tags":{"type":"array"},"any":true,"level":{"enum":[1,2]}}}`
	for service, refusals := range map[compat.Service]int{compat.OpenAI: 1, compat.Ollama: 1, compat.Gemini: 2, compat.VLLM: 0} {
		p, s := serveAs(t, service)
		req := ask("$ ls")
		req.Tools = append(req.Tools, model.Tool{Name: "find", InputSchema: json.RawMessage(schema)})
		modeltest.Step(t, p, req)
		modeltest.Step(t, p, req)
		if len(s.Refusals()) != refusals || strings.Contains(lastBody(s), schema) != (refusals == 0) {
			t.Errorf("%s: got %s after %v", service, lastBody(s), s.Refusals())
		}
	}
}

func TestTooManyToolsAreCountedByServer(t *testing.T) {
	p, _ := serveAs(t, compat.OpenAI)
	req := ask("hi")
	for i := range 128 {
		req.Tools = append(req.Tools, model.Tool{Name: fmt.Sprint("mcp__cloud__tool", i)})
	}
	_, err := p.Generate(t.Context(), req, nil)
	_ = modeltest.WantError(t, err, model.Rejected, "cloud has 128")
}

func TestMediaOverAServersLimitsAreNamed(t *testing.T) {
	gif := model.Block{Type: model.Image, Source: &model.Source{Type: "base64", MediaType: "image/gif", Data: "R0lGODlh"}}
	large := model.Block{Type: model.Image, Source: &model.Source{Type: "base64", MediaType: "image/png", Data: strings.Repeat("A", 600_000)}}
	for _, c := range []struct {
		service  compat.Service
		replies  []standin.Reply
		old, new []model.Block
		want     string
	}{
		{compat.VLLM, nil, []model.Block{image, image}, []model.Block{image}, "[[0 0] [0 1]]"},
		{compat.VLLM, nil, []model.Block{notes}, slices.Repeat([]model.Block{image}, 3), "[[2 0]]"},
		{compat.Ollama, nil, []model.Block{image}, []model.Block{image, gif}, "[[2 1]]"},
		{compat.OpenAI, []standin.Reply{standin.Fail(413, "")}, []model.Block{large}, []model.Block{large}, "[[0 0]]"},
	} {
		p, _ := serveAs(t, c.service, c.replies...)
		req := ask("")
		req.Messages = []model.Message{
			modeltest.Message(model.User, c.old...), modeltest.Message(model.Assistant, model.TextBlock("Seen.")), modeltest.Message(model.User, c.new...),
		}
		_, err := p.Generate(t.Context(), req, nil)
		if got := fmt.Sprint(modeltest.WantError(t, err, model.BadMedia, "").Paths); got != c.want {
			t.Errorf("%q: got %s, want %s", c.service, got, c.want)
		}
	}
}

func TestACallThatOllamaCannotParseIsMalformed(t *testing.T) {
	p, _ := serveAs(t, compat.Ollama, standin.Fail(500, `error parsing tool call: raw='{"path":"image.png', err=unexpected end of JSON input`),
		standin.Reply{Blocks: []standin.Block{standin.Say("one two")}, After: 1, Fault: standin.ErrorEvent})
	if reply := modeltest.Generate(t, p, ask("hi")); reply.Stop != model.Malformed || !strings.Contains(reply.Problem, "cannot parse") {
		t.Errorf("got %+v", reply)
	}
	_, err := p.Generate(t.Context(), ask("hi"), nil)
	_ = modeltest.WantError(t, err, model.Unavailable, "own log")
}

func TestAzuresAddresses(t *testing.T) {
	const host = "https://acme.openai.azure.com"
	const dated = "/openai/deployments/main/chat/completions?api-version=2024-10-21"
	for given, want := range map[string]string{
		"/":           "/openai/v1/chat/completions",
		"/openai":     "/openai/v1/chat/completions",
		"/openai/v1/": "/openai/v1/chat/completions",
		dated:         dated,
		"/openai/deployments/main?api-version=2024-10-21":  dated,
		"/openai/responses?api-version=2025-04-01-preview": "/openai/responses?api-version=2025-04-01-preview",
	} {
		p := New(Config{BaseURL: host + given})
		if got := p.base.JoinPath(p.api.path).String(); got != host+want || !p.azure {
			t.Errorf("%s: got %s", given, got)
		}
	}
}

func TestAzuresDatedRoutes(t *testing.T) {
	filtered := standin.Reply{Blocks: []standin.Block{standin.Say("Half")}, Stop: "refusal", Category: "protected_material_code"}
	s := compat.New(compat.Config{Service: compat.Azure, Key: "azure-key", Respond: standin.Sequence(filtered)})
	server := httptest.NewServer(s)
	defer server.Close()
	p := New(Config{APIKey: "azure-key", BaseURL: server.URL + "/openai/deployments/main/chat/completions?api-version=2024-06-01"})
	req := ask("hi")
	req.Tools[0].Description = strings.Repeat("é", 2000)
	if reply := modeltest.Generate(t, p, req); reply.Stop != model.Refused || reply.Refusal.Category != filtered.Category {
		t.Errorf("got %+v", reply)
	}
	if reply := modeltest.Generate(t, p, req); reply.Stop != model.EndTurn || len(s.Refusals()) != 2 {
		t.Errorf("got %+v after %v", reply, s.Refusals())
	}
}

func TestAnAdapterOnVLLMHasItsParentsWindow(t *testing.T) {
	p := serve(t, Config{}, pages{"/v1/models": `{"data":[{"id":"base","max_model_len":9000},{"id":"tuned","parent":"base","max_model_len":null}]}`})
	if got := p.findWindow("tuned"); got != 9000 {
		t.Errorf("got %d", got)
	}
}
