package openai

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin/compat"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/modeltest"
)

const completions = "/v1/chat/completions"

// pages is a server with a fixed answer for each path.
type pages map[string]string

func (p pages) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	if page, ok := p[r.URL.Path]; ok {
		fmt.Fprint(w, page)
	} else {
		http.NotFound(w, r)
	}
}

func counting(usage string) string {
	return events(`{"choices":[{"delta":{"content":"hi"},"finish_reason":"stop"}],"usage":{` + usage + `}}`)
}

func TestEachServerTellsItsWindow(t *testing.T) {
	for name, c := range map[string]struct {
		pages pages
		want  int
	}{
		"vLLM":      {pages{"/v1/models": `{"data":[{"id":"x","max_model_len":1},{"id":"local-1","max_model_len":8192}]}`}, 8192},
		"a gateway": {pages{"/v1/models": `{"data":[{"id":"local-1","context_length":131072}]}`}, 131072},
		"llama.cpp": {pages{"/v1/models": `{"data":[{"id":"a.gguf","meta":{"n_ctx":2048,"n_ctx_train":99999}}]}`}, 2048},
		"an older llama.cpp": {pages{
			"/v1/models": `{"data":[{"id":"a.gguf","meta":{"n_ctx_train":99999}}]}`, "/props": `{"default_generation_settings":{"n_ctx":3072}}`,
		}, 3072},
		"Ollama":   {pages{"/api/ps": `{"models":[{"name":"x","context_length":1},{"name":"local-1:latest","context_length":4096}]}`}, 4096},
		"nonsense": {pages{"/v1/models": `{"data":[{"id":"local-1","max_model_len":-5}]}`, "/props": "<html>"}, 7000},
	} {
		c.pages[completions] = counting("")
		p := serve(t, Config{Window: 7000}, c.pages)
		got := modeltest.Generate(t, p, ask("hi")).Window
		if info, _ := p.Describe(compat.Model); got != c.want || info.MaxInputTokens != c.want {
			t.Errorf("%s: got %d and %d", name, got, info.MaxInputTokens)
		}
	}
}

func TestTheWindowIsLookedUpOnceAndDelaysNoToken(t *testing.T) {
	s, spoke := compat.New(compat.Config{Window: 9000}), make(chan struct{})
	var lookups atomic.Int32
	p := serve(t, Config{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			lookups.Add(1)
			<-spoke
		}
		s.ServeHTTP(w, r)
	}))
	release := sync.OnceFunc(func() { close(spoke) })
	defer release()
	for range 3 {
		if reply, err := p.Generate(t.Context(), ask("hi"), func(model.Delta) { release() }); err != nil || reply.Window != 9000 || lookups.Load() != 1 {
			t.Fatalf("got %+v, %v after %d look-ups", reply, err, lookups.Load())
		}
	}
}

func TestAReplyGetsWhatASmallWindowLeaves(t *testing.T) {
	p := serve(t, Config{MaxOutputTokens: 8000}, compat.New(compat.Config{Window: 2000}))
	modeltest.Generate(t, p, ask("hi"))
	_, err := p.Generate(t.Context(), ask(strings.Repeat("word ", 2000)), nil)
	if got := modeltest.WantError(t, err, model.Overflow, "").Window; got != 2000 {
		t.Errorf("got %d", got)
	}
}

func TestACutPromptIsReported(t *testing.T) {
	words := func(n int) model.Block { return model.TextBlock(strings.Repeat("word ", n)) }
	photo := model.Block{Type: model.Image, Source: &model.Source{Type: "base64", Data: strings.Repeat("ab+/", 100_000)}}
	for name, c := range map[string]struct {
		old, fresh model.Block
		usage, ps  string
		window     int // zero if there is to be no warning
	}{
		"cut":                   {old: words(9000), fresh: words(50), usage: `"prompt_tokens":4096`, window: 4096},
		"cut, and cached":       {old: words(9000), fresh: words(50), usage: `"prompt_tokens":4096,"prompt_tokens_details":{"cached_tokens":4000}`, window: 4096},
		"cut, in Chinese":       {old: model.TextBlock(strings.Repeat("字", 90_000)), fresh: words(50), usage: `"prompt_tokens":4096`, window: 4096},
		"cut to the last turn":  {old: words(9000), fresh: words(50), usage: `"prompt_tokens":70`, ps: "4096", window: 4096},
		"whole":                 {old: words(9000), fresh: words(50), usage: `"prompt_tokens":9070`},
		"not counted":           {old: words(9000), fresh: words(50), ps: "4096"},
		"cached":                {old: words(9000), fresh: words(50), usage: `"prompt_tokens":9070,"prompt_tokens_details":{"cached_tokens":9000}`},
		"cached, counted apart": {old: words(9000), fresh: words(50), usage: `"prompt_tokens":70,"prompt_tokens_details":{"cached_tokens":9000}`},
		"cached, not counted":   {old: words(9000), fresh: words(2000), usage: `"prompt_tokens":2020`},
		"an image":              {old: photo, fresh: words(50), usage: `"prompt_tokens":1200`, ps: "4096"},
		"rules and spaces":      {old: model.TextBlock(strings.Repeat("=", 90_000) + strings.Repeat(" ", 90_000)), fresh: words(50), usage: `"prompt_tokens":2000`},
	} {
		req := ask("")
		req.Messages = []model.Message{modeltest.Message(model.User, c.old), modeltest.Message(model.Assistant, words(5)), modeltest.Message(model.User, c.fresh)}
		p := serve(t, Config{Window: 50_000}, pages{completions: counting(c.usage), "/api/ps": `{"models":[{"name":"local-1","context_length":` + c.ps + `}]}`})
		reply := modeltest.Generate(t, p, req)
		if warned := strings.Contains(reply.Warning, "OLLAMA_CONTEXT_LENGTH"); warned != (c.window > 0) || warned && reply.Window != c.window {
			t.Errorf("%s: got %d and %q", name, reply.Window, reply.Warning)
		}
		if next := modeltest.Generate(t, p, ask("hi")); c.window > 0 && (next.Window > c.window || next.Warning != "") {
			t.Errorf("%s: the next reply has %d and %q", name, next.Window, next.Warning)
		}
	}
}
