package claude

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
)

// withModelsRoute serves messages as the stand-in does, and leaves GET to h.
func withModelsRoute(h http.HandlerFunc) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /", replying())
	mux.Handle("GET /v1/models/{id}", h)
	return mux
}

func TestTheServiceGivesTheWindow(t *testing.T) {
	s := standin.New(standin.Config{Window: 9000})
	if got := step(t, serve(t, Config{Window: 5}, s), ask("hi")).Window; got != 9000 || len(s.Requests()) != 1 || len(s.Refusals()) != 0 {
		t.Errorf("got %d after %d requests and %v", got, len(s.Requests()), s.Refusals())
	}
}

func TestAWindowIsAskedForOnceAndHasFallbacks(t *testing.T) {
	for _, c := range []struct {
		status           int
		body, model      string
		configured, want int
	}{
		{200, `{"max_input_tokens":7000}`, standin.PlainModel, 0, 7000},
		{500, `{"max_input_tokens":7000}`, "claude-opus-5-6", 8000, 8000},
		{404, ``, "claude-haiku-4-5", 0, 200_000},
		{200, `{"max_input_tokens":null}`, "claude-opus-5-6", 0, 1_000_000},
		{200, `{"max_input_tokens":-1}`, standin.PlainModel, 0, 0},
		{200, `{"max_input_tokens":1e15}`, standin.PlainModel, 0, 0},
		{200, `<html>`, standin.PlainModel, 8000, 8000},
	} {
		var asked atomic.Int32
		p := serve(t, Config{Window: c.configured}, withModelsRoute(func(w http.ResponseWriter, _ *http.Request) {
			asked.Add(1)
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))
		var sessions sync.WaitGroup
		for range 4 {
			sessions.Go(func() {
				req := ask("hi")
				req.Model = c.model
				if reply, err := p.Generate(t.Context(), req, nil); err != nil || reply.Window != c.want {
					t.Errorf("%+v: got %+v, %v", c, reply, err)
				}
			})
		}
		sessions.Wait()
		if asked.Load() != 1 {
			t.Errorf("%+v: asked %d times", c, asked.Load())
		}
	}
}

func TestASlowLookupDelaysNoTokenAndOutlivesAnInterrupt(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var streamed atomic.Bool
	answer := make(chan struct{})
	p := serve(t, Config{}, withModelsRoute(func(w http.ResponseWriter, _ *http.Request) {
		if !streamed.Load() {
			t.Error("asked before the first token")
		}
		interrupt()
		<-answer
		fmt.Fprint(w, `{"max_input_tokens":7000}`)
	}))
	_, err := p.Generate(ctx, ask("hi"), func(model.Delta) { streamed.Store(true) })
	close(answer)
	if got := step(t, p, ask("hi")).Window; err != nil || got != 7000 {
		t.Errorf("got %v, then %d", err, got)
	}
}

func TestAnOverflowGivesTheWindow(t *testing.T) {
	for said, want := range map[string]int{
		`"prompt is too long: 210000 tokens > 200000 maximum"`:                           200_000,
		`"input length and max_tokens exceed context limit: 190000 + 32000 > 200000, …"`: 168_000,
		`"input length and max_tokens exceed context limit: 1 + 32000 > 8000"`:           0,
		`"This model's maximum context length is 8192 tokens."`:                          8192,
		`"the request exceeds the available context size","n_ctx":4096`:                  4096,
		`"prompt is too long: 2 tokens > 99999999999999999999 maximum"`:                  0,
		`"Input is too long for requested model."`:                                       0,
	} {
		if e := (advice{}).classify(400, []byte(`{"error":{"message":`+said+`}}`)); e.Kind != model.Overflow || e.Window != want {
			t.Errorf("%s: got %+v", said, e)
		}
	}
}
