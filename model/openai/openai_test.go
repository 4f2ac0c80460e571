package openai

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/standin/compat"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/modeltest"
)

var (
	image  = model.Block{Type: model.Image, Source: &model.Source{Type: "base64", MediaType: "image/png", Data: "iVBORw0K"}}
	pdf    = model.Block{Type: model.Document, Title: "Report", Source: &model.Source{Type: "base64", MediaType: "application/pdf", Data: "JVBERi0x"}}
	notes  = model.Block{Type: model.Document, Title: "Notes", Context: "From May", Source: &model.Source{Type: "text", MediaType: "text/plain", Data: "Buy milk"}}
	search = model.Block{Type: model.SearchResult, Title: "Milk", Source: &model.Source{URL: "https://example.com/m"}, Content: []model.Block{model.TextBlock("It is white")}}
)

// serve returns a provider whose server is h.
func serve(t *testing.T, cfg Config, h http.Handler) *Provider {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	cfg.BaseURL = server.URL
	return New(cfg)
}

func replying(replies ...standin.Reply) *compat.Server {
	return compat.New(compat.Config{Respond: standin.Sequence(replies...)})
}

func ask(text string) *model.Request { return modeltest.Ask(compat.Model, text) }

func call(id string) model.Block {
	return model.Block{Type: model.ToolUse, ID: id, Name: "bash", Input: json.RawMessage(`{"a":1}`)}
}

func eachAPI(t *testing.T, test func(t *testing.T, api string)) {
	for api := range apis {
		t.Run(api, func(t *testing.T) { test(t, api) })
	}
}

func encoded(t *testing.T, p *Provider, req *model.Request) gjson.Result {
	t.Helper()
	body, err := p.Encode(req)
	if err != nil {
		t.Fatal(err)
	}
	return gjson.ParseBytes(body)
}

func TestEveryKindOfContentArrives(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		req, failed := ask("hi"), modeltest.Result("b", model.TextBlock("no such file"))
		req.Effort = "low"
		failed.IsError = true
		req.Messages = []model.Message{
			modeltest.Message(model.User, image, pdf, notes),
			modeltest.Message(model.Assistant, model.TextBlock("One "), model.TextBlock("text."), call("a"), call("b")),
			modeltest.Message(model.User, modeltest.Result("a", search, image, pdf), failed, model.TextBlock("Go on")),
			modeltest.Message(model.System, model.TextBlock("Hurry")),
		}
		s := replying()
		p := serve(t, Config{API: api}, s)
		modeltest.Generate(t, p, req)
		got := s.Requests()[0]
		if string(got.Body) != encoded(t, p, req).Raw || got.Effort != "low" || got.System != req.System || got.Header["Authorization"] != nil {
			t.Errorf("got %s with %v", got.Body, got.Header)
		}
		for text, want := range map[string]int{
			"iVBORw0K": 2, "JVBERi0x": 2, "Report": 2, `Notes\nFrom May\nBuy milk`: 1, "One text.": 1, "Go on": 1, "Hurry": 1,
			`Milk\nhttps://example.com/m\nIt is white`: 1, `failed.\n\nno such file`: 1,
		} {
			if n := bytes.Count(got.Body, []byte(text)); n != want {
				t.Errorf("%s is %d times in %s", text, n, got.Body)
			}
		}
	})
}

func TestAnyHistoryIsAcceptedAndExtendsTheLast(t *testing.T) {
	content := rapid.SliceOfN(rapid.SampledFrom([]model.Block{model.TextBlock("<é>"), image, pdf, notes, search}), 0, 3)
	long := strings.Repeat("mcp__", 20)
	names := []string{"bash", long + "a", long + "b"}
	eachAPI(t, func(t *testing.T, api string) {
		var calls []standin.Block
		s := compat.New(compat.Config{Respond: func(*standin.Request) standin.Reply {
			return standin.Answer(append([]standin.Block{standin.Think("Hm."), standin.Say("So.")}, calls...)...)
		}})
		p := serve(t, Config{API: api}, s)
		rapid.Check(t, func(rt *rapid.T) {
			req, previous := ask("hi"), ""
			req.Tools = append(req.Tools, model.Tool{Name: names[1]}, model.Tool{Name: names[2]})
			for step := range 3 {
				called := rapid.SliceOfN(rapid.SampledFrom(names), 0, 2).Draw(rt, "calls")
				calls = nil
				for _, name := range called {
					calls = append(calls, standin.Call(toolName(name), "{}"))
				}
				reply, err := p.Generate(t.Context(), req, nil)
				if err != nil {
					rt.Fatal(err)
				}
				body := encoded(t, New(Config{API: api}), req).Raw
				if !strings.HasPrefix(body, previous) || strings.Count(body, "Hm.") != step || step > 0 && reply.Usage.CacheRead == 0 {
					rt.Fatalf("%s\ndoes not extend\n%s", body, previous)
				}
				previous = strings.TrimSuffix(body, "]}")
				var next []model.Block
				for i, b := range reply.Content[2:] {
					next = append(next, modeltest.Result(b.ID, content.Draw(rt, "result")...))
					if b.Name != called[i] {
						rt.Fatalf("%s was called as %s", called[i], b.Name)
					}
				}
				next = append(next, content.Draw(rt, "more")...)
				if len(next) == 0 {
					next = append(next, notes)
				}
				req.Messages = append(req.Messages, modeltest.Message(model.Assistant, reply.Content...), modeltest.Message(model.User, next...))
				if rapid.Bool().Draw(rt, "system") {
					req.Messages = append(req.Messages, modeltest.Message(model.System, model.TextBlock("Hurry")))
				}
			}
		})
	})
}

func TestCachedTokensAreNotInput(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		s, req := replying(), ask("$ ls")
		p := serve(t, Config{API: api}, s)
		modeltest.Step(t, p, req)
		if u := modeltest.Step(t, p, req).Usage; u.CacheRead == 0 || int(u.Input+u.CacheRead) != s.Requests()[1].Tokens {
			t.Errorf("got %+v", u)
		}
	})
}

func TestAKeptConnectionThatDiesIsReplaced(t *testing.T) {
	s := replying()
	var used sync.Map
	p := serve(t, Config{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, again := used.LoadOrStore(r.RemoteAddr, true); again {
			panic(http.ErrAbortHandler)
		}
		s.ServeHTTP(w, r)
	}))
	for range 5 {
		modeltest.Generate(t, p, ask("hi"))
	}
}

func TestSettings(t *testing.T) {
	for address, want := range map[string]string{
		"":                             "https://api.openai.com/v1/responses",
		"https://eu.api.openai.com/":   "https://eu.api.openai.com/v1/responses",
		"http://localhost:11434":       "http://localhost:11434/v1/chat/completions",
		"https://example.com/ai/?v=1":  "https://example.com/ai/chat/completions?v=1",
		"https://api.openai.com.test/": "https://api.openai.com.test/v1/chat/completions",
	} {
		if p := New(Config{BaseURL: address}); p.base.JoinPath(p.api.path).String() != want {
			t.Errorf("%q: got %s with %s", address, p.base, p.cfg.API)
		}
	}
	t.Setenv("OPENAI_API_KEY", "from-the-environment")
	for want, cfg := range map[string]Config{
		"set WAKEFUL_OPENAI_API_KEY": {},
		"stray character":            {APIKey: "a\nb"},
		"WAKEFUL_OPENAI_BASE_URL":    {BaseURL: "%"},
		`"chat" or "responses"`:      {API: "completions"},
	} {
		_, err := New(cfg).Generate(t.Context(), ask("hi"), nil)
		_ = modeltest.WantError(t, err, model.Rejected, want)
		if infos, err := New(cfg).Models(t.Context()); infos != nil || err != nil {
			t.Errorf("%s: listed %v, %v", want, infos, err)
		}
	}
}

func TestQuirksAmendARefusedRequest(t *testing.T) {
	for _, c := range []struct{ api, refusal, path, before, after string }{
		{Chat, "'max_tokens' or 'max_completion_tokens' is too large: 500. This model's maximum context length is 900 tokens", "max_tokens", "500", ""},
		{Chat, "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.", "max_completion_tokens", "", "500"},
		{Chat, `invalid reasoning value: 'xhigh' (must be "high", "medium", "low", or "none")`, "reasoning_effort", "xhigh", "high"},
		{Chat, `"llama3.2" does not support thinking`, "reasoning_effort", "xhigh", ""},
		{Chat, "Unrecognized request argument supplied: reasoning_effort", "reasoning_effort", "xhigh", ""},
		{Responses, "Unsupported parameter: 'reasoning.effort' is not supported with this model.", "reasoning.effort", "xhigh", ""},
		{Responses, "Unsupported parameter: 'reasoning.summary' is not supported with this model.", "reasoning", `{"effort":"xhigh","summary":"auto"}`, `{"effort":"xhigh"}`},
		{Chat, "Tool call IDs should be alphanumeric strings with length 9!", "messages.3.tool_call_id", "a", digest("a")[:9]},
		{Chat, "Unexpected role 'user' after role 'tool'", "messages.4.role", "user", "assistant"},
		{Chat, "System role not supported", "messages.0.role", "system", "user"},
		{Chat, "'messages.2' : property 'reasoning_content' is unsupported", "messages.2.reasoning_content", "Hm.", ""},
		{Responses, "Encrypted content is not supported with this model.", "include.#", "1", ""},
		{Responses, "Your organization must be verified to generate reasoning summaries.", "reasoning.summary", "auto", ""},
	} {
		req := ask("hi")
		req.Effort, req.Messages = "xhigh", append(req.Messages,
			modeltest.Message(model.Assistant, model.Block{
				Type: model.Thinking, Thinking: new("Hm."), Signature: `openai:{"api":"chat","model":"local-1","field":"reasoning_content"}`,
			}, call("a")),
			modeltest.Message(model.User, modeltest.Result("a"), model.TextBlock("Go on")))
		s := replying(slices.Repeat([]standin.Reply{standin.Fail(400, c.refusal)}, 3)...)
		_, err := serve(t, Config{API: c.api, MaxOutputTokens: 500}, s).Generate(t.Context(), req, nil)
		var got []string
		for _, r := range s.Requests() {
			got = append(got, gjson.GetBytes(r.Body, c.path).String())
		}
		if err == nil || !slices.Equal(got, []string{c.before, c.after}) {
			t.Errorf("%s: %s was %q, and the error %v", c.refusal, c.path, got, err)
		}
	}
}

func TestQuirksOfModels(t *testing.T) {
	for _, c := range []struct{ api, model, path, want string }{
		{Chat, "gpt-5.5", "max_completion_tokens", "500"},
		{Chat, "gpt-oss:20b", "max_tokens", "500"},
		{Chat, "mistralai/Devstral-Small", "messages.2.tool_calls.0.id", digest("a")[:9]},
		{Responses, "gpt-4.1", "reasoning", ""},
		{Responses, "gpt-5", "input.1.phase", ""},
		{Responses, "gpt-6-sol", "input.1.phase", "commentary"},
	} {
		req := modeltest.Ask(c.model, "hi")
		req.Messages = append(req.Messages, modeltest.Message(model.Assistant, model.TextBlock("Looking."), call("a")))
		if got := encoded(t, New(Config{API: c.api, MaxOutputTokens: 500}), req).Get(c.path).String(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestModelsAreListed(t *testing.T) {
	p := serve(t, Config{Window: 5000}, pages{"/v1/models": `{"data":[{"id":"a","context_length":9000},{"id":"nomic-embed-text"},{},{"id":"b"}]}`})
	infos, err := p.Models(t.Context())
	if err != nil || len(infos) != 2 || fmt.Sprint(infos[0].MaxInputTokens, infos[1].ID, infos[1].MaxInputTokens) != "9000b5000" {
		t.Errorf("got %+v, %v", infos, err)
	}
	_, err = serve(t, Config{}, pages{"/v1/models": "<html>"}).Models(t.Context())
	_ = modeltest.WantError(t, err, model.Rejected, "WAKEFUL_OPENAI_BASE_URL")
}
