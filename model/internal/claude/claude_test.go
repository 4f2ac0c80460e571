package claude

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
)

const testKey = "sk-test-secret"

// serve returns a provider whose service is h.
func serve(t *testing.T, cfg Config, h http.Handler) *Provider {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	cfg.APIKey = testKey
	cfg.BaseURL = server.URL
	return New(cfg)
}

func replying(replies ...standin.Reply) *standin.Server {
	return standin.New(standin.Config{Key: testKey, Respond: standin.Sequence(replies...)})
}

func message(role model.Role, blocks ...model.Block) model.Message {
	content, err := marshalEach(blocks...)
	if err != nil {
		panic(err)
	}
	return model.Message{Role: role, Content: content}
}

func ask(text string) *model.Request {
	return &model.Request{
		Model:    "claude-opus-5-6",
		System:   strings.Repeat("Be <brief> & kind. ", 1000),
		Tools:    []model.Tool{{Name: "bash", InputSchema: json.RawMessage(`{"type": "object"}`)}},
		Messages: []model.Message{message(model.User, model.TextBlock(text))},
	}
}

// step gets a reply and adds it to req, with a result for each call.
func step(t *testing.T, p *Provider, req *model.Request) *model.Reply {
	t.Helper()
	reply, err := p.Generate(t.Context(), req, nil)
	if err != nil {
		t.Fatalf("%s: %v", req.Model, err)
	}
	req.Messages = append(req.Messages, message(model.Assistant, reply.Content...))
	var results []model.Block
	for _, b := range reply.Content {
		if b.Type == model.ToolUse {
			results = append(results, model.Block{Type: model.ToolResult, ToolUseID: b.ID, Content: []model.Block{model.TextBlock("ok")}})
		}
	}
	if len(results) > 0 {
		req.Messages = append(req.Messages, message(model.User, results...))
	}
	return reply
}

func wantError(t *testing.T, err error, kind model.ErrorKind, text string) *model.Error {
	t.Helper()
	e, ok := errors.AsType[*model.Error](err)
	if !ok || e.Kind != kind || !strings.Contains(e.Message, text) {
		t.Fatalf("got %#v, want %s with %q", err, kind, text)
	}
	if strings.Contains(e.Message, testKey) || len(e.Message) > 2*remote.MaxMessage {
		t.Errorf("the message holds the key or is too long: %s", e.Message)
	}
	return e
}

func TestEveryModelCompletesAToolLoopAtEveryEffort(t *testing.T) {
	p := serve(t, Config{}, replying())
	infos, err := p.Models(t.Context())
	if err != nil || infos[0].ID != "claude-opus-5-6" {
		t.Fatalf("got %v, %v", infos, err)
	}
	dated, _ := p.Describe("claude-haiku-4-5-20251001")
	for _, info := range append(infos, dated, model.Info{ID: standin.PlainModel}) {
		for _, effort := range append(info.Efforts, "") {
			req := ask("$ ls")
			req.Model = info.ID
			req.Effort = effort
			req.System = ""
			first, second := step(t, p, req), step(t, p, req)
			thought := first.Content[0].Thinking != nil && *first.Content[0].Thinking != ""
			if first.Stop != model.CallTools || second.Stop != model.EndTurn || thought != (info.ID != standin.PlainModel) {
				t.Errorf("%s: got %+v, then %+v", info.ID, first, second)
			}
		}
	}
}

func TestUnknownModels(t *testing.T) {
	p := New(Config{})
	if info, ok := p.Describe("claude-opus-9"); !ok || info.ID != "claude-opus-9" || info.MaxInputTokens != 0 || !info.SystemMessages {
		t.Errorf("a future Claude: %+v, %v", info, ok)
	}
	for id, older := range map[string]bool{
		"claude-sonnet-4-5": true, "claude-opus-4-20250514": true, "claude-3-5-haiku-latest": true, "claude-haiku-4-5": true,
		"claude-opus-4-6": false, "claude-opus-4-10": false, "claude-next": false,
	} {
		if info, _ := p.Describe(id); info.NoInferenceGeo != older || (info.Efforts == nil) != older {
			t.Errorf("%s: %+v", id, info)
		}
	}
	req := ask("hi")
	req.Model = "claude-sonnet-4-5"
	step(t, serve(t, Config{}, replying()), req)
	if _, ok := p.Describe("llama"); ok {
		t.Error("described a model that is no Claude")
	}
}

func TestEachRequestReadsThePreviousOneFromTheCache(t *testing.T) {
	s := replying(
		standin.Answer(standin.Think(""), standin.Redacted(), standin.Bash("ls")),
		standin.Answer(slices.Repeat([]standin.Block{standin.Think("more"), standin.Bash("ls")}, 30)...),
		standin.Reply{Blocks: []standin.Block{standin.Say("wait")}, Stop: "pause_turn"},
		standin.Answer(standin.Think("on"), standin.Bash("ls")),
	)
	p, req := serve(t, Config{}, s), ask("go")
	var previous int64
	for i := range 5 {
		u := step(t, p, req).Usage
		if u.CacheRead != previous || u.Input != 0 || u.Output == 0 {
			t.Errorf("request %d: got %+v, want %d read", i, u, previous)
		}
		previous = int64(s.Requests()[i].Tokens)
	}
	if u := step(t, p, ask("another session")).Usage; u.CacheRead == 0 {
		t.Errorf("the system prompt was not shared: %+v", u)
	}
}

func TestHistoryIsSentAsItWasGiven(t *testing.T) {
	const text, thinking = `{"text":"<\u0061>","type":"text"}`, `{"type":"thinking","thinking":"","signature":"s"}`
	req := ask("hi")
	req.Effort = "low"
	req.InferenceGeo = "us"
	req.Messages = append(req.Messages, model.Message{Role: model.Assistant, Content: []json.RawMessage{[]byte(text), []byte(thinking)}})
	first, _ := New(Config{}).Encode(req)
	second, _ := New(Config{}).Encode(req)
	if !bytes.Equal(first, second) || !json.Valid(first) {
		t.Fatalf("two encodings differ or are invalid:\n%s\n%s", first, second)
	}
	for _, want := range []string{text[:len(text)-1] + cacheMark + "," + thinking, `"effort":"low"`, `"inference_geo":"us"`} {
		if !bytes.Contains(first, []byte(want)) {
			t.Errorf("the body lacks %s", want)
		}
	}
}

func TestUnusableSettingsSayWhatToFix(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "from-the-environment")
	const nowhere = "nowhere"
	for want, cfg := range map[string]Config{
		"set WAKEFUL_ANTHROPIC_API_KEY": {BaseURL: nowhere},
		"stray character":               {APIKey: "a\nb", BaseURL: nowhere},
		"WAKEFUL_ANTHROPIC_BASE_URL":    {APIKey: testKey, BaseURL: nowhere},
	} {
		_, err := New(cfg).Generate(t.Context(), ask("hi"), nil)
		_ = wantError(t, err, model.Rejected, want)
	}
	if infos, err := New(Config{}).Models(t.Context()); len(infos) > 0 || err != nil {
		t.Errorf("with no key: %v, %v", infos, err)
	}
}

func TestConnectionsAreReused(t *testing.T) {
	var opened atomic.Int32
	server := httptest.NewUnstartedServer(replying())
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	p := New(Config{APIKey: testKey + "\n", BaseURL: server.URL + "/v1/"})
	const requests = 20
	for i := range requests {
		step(t, p, ask(fmt.Sprint(i)))
	}
	if n := opened.Load(); n > requests/2 {
		t.Errorf("%d requests opened %d connections", requests, n)
	}
}

func TestCancellingEndsASilentStream(t *testing.T) {
	p := serve(t, Config{}, replying(standin.Reply{Blocks: []standin.Block{standin.Say("a b")}, After: 1, Fault: standin.Hang}))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := p.Generate(ctx, ask("hi"), func(model.Delta) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestALongLineIsReadWholeButAReplyIsBounded(t *testing.T) {
	line := strings.Repeat("a", 2<<20)
	p := serve(t, Config{}, replying(standin.Answer(standin.Say(line))))
	if got := step(t, p, ask("hi")).Content[0].Text; got != line {
		t.Errorf("got %d bytes", len(got))
	}
	a := newAssembler(nil, advice{}, nil)
	a.size = remote.MaxReplyBytes
	_, err := a.add([]byte(startText))
	_ = wantError(t, err, model.Unavailable, "over 16 MB")
}
