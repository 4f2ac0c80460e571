package claude

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
)

func TestFailuresAreClassified(t *testing.T) {
	broken := func(f standin.Fault) standin.Reply {
		return standin.Reply{Blocks: []standin.Block{standin.Say("one two three")}, After: 2, Fault: f}
	}
	for name, c := range map[string]struct {
		cfg   Config
		reply standin.Reply
		kind  model.ErrorKind
		text  string
	}{
		"529":         {reply: standin.Fail(529, ""), kind: model.Overloaded},
		"500":         {reply: standin.Fail(500, ""), kind: model.Unavailable},
		"408":         {reply: standin.Fail(408, ""), kind: model.Unavailable},
		"429":         {reply: standin.Fail(429, ""), kind: model.RateLimited},
		"402":         {reply: standin.Fail(402, ""), kind: model.Billing},
		"413":         {reply: standin.Fail(413, ""), kind: model.Overflow},
		"404":         {reply: standin.Fail(404, "model: x"), kind: model.Rejected, text: "model id"},
		"400":         {reply: standin.Fail(400, "tools.0: bad"), kind: model.Rejected, text: "tools.0: bad"},
		"401":         {reply: standin.Fail(401, strings.Repeat(testKey+" ", 999)), kind: model.Rejected, text: "WAKEFUL_ANTHROPIC_API_KEY"},
		"content":     {reply: standin.Fail(400, "messages.2: bad"), kind: model.BadContent},
		"pages":       {reply: standin.Fail(400, "A maximum of 100 PDF pages may be provided."), kind: model.BadMedia},
		"image tool":  {reply: standin.Fail(400, "tools.0.input_schema.image: bad"), kind: model.Rejected},
		"image model": {reply: standin.Fail(400, "Invalid model name image-1"), kind: model.Rejected},
		"no credit":   {reply: standin.Fail(400, "Your credit balance is too low"), kind: model.Billing},
		"spend cap":   {reply: standin.Reply{Error: &standin.Error{Status: 429, Code: "enforced_spend_limit_reached"}}, kind: model.Billing},
		"error event": {reply: broken(standin.ErrorEvent), kind: model.Overloaded},
		"cut":         {reply: broken(standin.Cut), kind: model.Unavailable, text: "connection"},
		"early end":   {reply: broken(standin.EndEarly), kind: model.Unavailable, text: "ended before"},
		"silence":     {Config{ByteTimeout: 50 * time.Millisecond}, broken(standin.Hang), model.Unavailable, "sent nothing"},
		"only pings":  {Config{ContentTimeout: 50 * time.Millisecond}, broken(standin.Pings), model.Unavailable, "sent no content"},
	} {
		t.Run(name, func(t *testing.T) {
			s := replying(c.reply)
			_, err := serve(t, c.cfg, s).Generate(t.Context(), ask("hi"), nil)
			_ = wantError(t, err, c.kind, c.text)
			if n := len(s.Requests()); n > 1 {
				t.Errorf("made %d attempts", n)
			}
		})
	}
}

func TestRefusedHistoryIsClassified(t *testing.T) {
	p, req := serve(t, Config{}, standin.New(standin.Config{Window: 10_000})), ask("$ ls")
	step(t, p, req)
	req.System = "changed"
	_, err := p.Generate(t.Context(), req, nil)
	_ = wantError(t, err, model.StaleThinking, "")

	_, err = p.Generate(t.Context(), ask(strings.Repeat("long ", 10_000)), nil)
	_ = wantError(t, err, model.Overflow, "")
}

func TestBadMediaIsLocated(t *testing.T) {
	req := ask("hi")
	req.Messages[0].Content = append(req.Messages[0].Content,
		[]byte(`{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"JVBERi0x"}}`))
	_, err := serve(t, Config{}, replying()).Generate(t.Context(), req, nil)
	if got := fmt.Sprint(wantError(t, err, model.BadMedia, "").Paths); got != "[[0 1]]" {
		t.Errorf("got %s", got)
	}
	if got := fmt.Sprint(blockPaths("messages.2.content.0.tool_result.content.1.image.source: bad")); got != "[[2 0 1]]" {
		t.Errorf("got %s", got)
	}
}

func TestOtherServersAreNotFollowed(t *testing.T) {
	for _, status := range []int{http.StatusTemporaryRedirect, http.StatusOK} {
		p := serve(t, Config{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/elsewhere" {
				t.Error("followed a redirect")
			}
			w.Header().Set("Location", "/elsewhere")
			w.Header().Set("Content-Type", "text/html")
			w.WriteHeader(status)
			fmt.Fprint(w, "<html>")
		}))
		_, err := p.Generate(t.Context(), ask("hi"), nil)
		_ = wantError(t, err, model.Rejected, "WAKEFUL_ANTHROPIC_BASE_URL")
	}
}

func TestRetryAfter(t *testing.T) {
	p := serve(t, Config{}, replying(standin.Reply{Error: &standin.Error{Status: 429, RetryAfter: "7"}}))
	_, err := p.Generate(t.Context(), ask("hi"), nil)
	if got := wantError(t, err, model.RateLimited, "").RetryAfter; got != 7*time.Second {
		t.Errorf("got %s", got)
	}
}

func TestRefusedContentIsLocated(t *testing.T) {
	for message, want := range map[string]string{
		"messages.2.content.1.text: bad": "[[2 1]]",
		"messages.2: bad":                "[[2]]",
	} {
		_, err := serve(t, Config{}, replying(standin.Fail(400, message))).Generate(t.Context(), ask("hi"), nil)
		if got := fmt.Sprint(wantError(t, err, model.BadContent, "").Paths); got != want {
			t.Errorf("%s: got %s", message, got)
		}
	}
}

func TestABrokenAttemptKeepsItsUsage(t *testing.T) {
	for _, fault := range []standin.Fault{standin.ErrorEvent, standin.Cut, standin.EndEarly} {
		s := replying(standin.Reply{Blocks: []standin.Block{standin.Say("one two")}, After: 1, Fault: fault})
		_, err := serve(t, Config{}, s).Generate(t.Context(), ask("hi"), nil)
		failure, ok := errors.AsType[*model.Error](err)
		if !ok || int(failure.Usage.CacheWrite) != s.Requests()[0].Tokens {
			t.Errorf("fault %d: got %#v", fault, err)
		}
	}
}

func TestAnInterruptedAttemptKeepsItsUsage(t *testing.T) {
	s := replying(standin.Reply{Blocks: []standin.Block{standin.Say("one two")}, After: 1, Fault: standin.Hang})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	_, err := serve(t, Config{}, s).Generate(ctx, ask("hi"), func(model.Delta) { interrupt() })
	failure, ok := errors.AsType[*model.Error](err)
	if !errors.Is(err, context.Canceled) || !ok || failure.Usage.CacheWrite == 0 {
		t.Errorf("got %v and %+v", err, failure)
	}
}
