// Package modeltest is the one suite that every provider of a real service
// passes: what [model.Provider] promises, and the ways in which services fail.
package modeltest

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
)

// A Subject is a provider to test.
type Subject struct {
	Model string // a model that supports thinking
	// Start returns a provider whose service is a stand-in, until t ends.
	Start func(t *testing.T, s Setup) model.Provider
}

// Setup says how to start a provider and its service.
type Setup struct {
	Key     string // the provider's secret
	Respond func(*standin.Request) standin.Reply
	Headers http.Header

	ByteTimeout, ContentTimeout time.Duration // zero for the provider's own
}

const (
	key   = "sk-suite-secret"
	brief = 100 * time.Millisecond
)

// Run runs the suite.
func Run(t *testing.T, s Subject) {
	for name, test := range map[string]func(*testing.T, Subject){
		"a tool loop":              toolLoop,
		"repeated call ids":        repeatedIDs,
		"unreadable arguments":     unreadableArguments,
		"a line of 2 MB":           longLine,
		"a refusal":                refusal,
		"another model's history":  foreignHistory,
		"failures":                 failures,
		"malformed replies":        malformedReplies,
		"reasoning in the text":    reasoningInText,
		"filters":                  filters,
		"extra headers":            extraHeaders,
		"a call that is held back": heldBackCall,
		"a refused tool":           refusedTool,
		"retry-after":              retryAfter,
		"cancelling":               cancelling,
	} {
		t.Run(name, func(t *testing.T) { test(t, s) })
	}
}

func (s Subject) replying(t *testing.T, replies ...standin.Reply) model.Provider {
	return s.Start(t, Setup{Key: key, Respond: standin.Sequence(replies...)})
}

func toolLoop(t *testing.T, s Subject) {
	p := s.replying(t)
	req := Ask(s.Model, "$ one\n$ two")
	for _, want := range []string{`thinking bash{"command":"one"}`, `thinking bash{"command":"two"}`, "thinking ok\nok"} {
		reply := Step(t, p, req)
		u := reply.Usage
		calls := strings.Contains(want, "bash")
		if Outline(reply) != want || (reply.Stop == model.CallTools) != calls || u.Output == 0 || u.Input+u.CacheRead+u.CacheWrite == 0 || reply.Warning != "" {
			t.Errorf("got %q in %+v, want %q", Outline(reply), reply, want)
		}
	}
}

func repeatedIDs(t *testing.T, s Subject) {
	call := standin.Bash("ls")
	call.ID = "call_0"
	p := s.replying(t, standin.Answer(call), standin.Answer(call), standin.Answer(call))
	req := Ask(s.Model, "go")
	ids := map[string]bool{}
	for range 3 {
		ids[Step(t, p, req).Content[0].ID] = true
	}
	Step(t, p, req)
	if len(ids) != 3 {
		t.Errorf("three calls have the ids %v", ids)
	}
}

func unreadableArguments(t *testing.T, s Subject) {
	const cut, prose = `{"command": "echo a b`, "run ls, please"
	p := s.replying(t, standin.Reply{Blocks: []standin.Block{standin.Call("bash", cut)}, Stop: "max_tokens"},
		standin.Answer(standin.Call("bash", prose)), standin.Answer(standin.Call("bash", "")))
	for _, want := range []struct {
		input string
		stop  model.StopReason
	}{{cut, model.CutShort}, {prose, model.CallTools}, {"{}", model.CallTools}} {
		if reply := Generate(t, p, Ask(s.Model, "go")); Outline(reply) != "bash"+want.input || reply.Stop != want.stop {
			t.Errorf("got %q and %s, want %+v", Outline(reply), reply.Stop, want)
		}
	}
}

func longLine(t *testing.T, s Subject) {
	line := strings.Repeat("a", 2<<20)
	if got := Outline(Generate(t, s.replying(t, standin.Answer(standin.Say(line))), Ask(s.Model, "go"))); got != line {
		t.Errorf("got %d bytes", len(got))
	}
}

func refusal(t *testing.T, s Subject) {
	reply := Generate(t, s.replying(t, standin.Reply{Stop: "refusal", Explanation: "Not that."}), Ask(s.Model, "go"))
	if reply.Stop != model.Refused || reply.Refusal.Explanation != "Not that." {
		t.Errorf("got %+v", reply)
	}
}

func foreignHistory(t *testing.T, s Subject) {
	req := Ask(s.Model, "go")
	req.Messages = append(req.Messages,
		Message(model.Assistant, model.Block{Type: model.Thinking, Thinking: new("not yours"), Signature: `openai:{"api":"chat","model":"other","field":"reasoning"}`},
			model.Block{Type: model.ToolUse, ID: "call_1", Name: "bash", Input: json.RawMessage("{}")}),
		Message(model.User, Result("call_1", model.TextBlock("ok"))),
		Message(model.System, model.TextBlock("Answer in French.")))
	Generate(t, s.Start(t, Setup{Key: key, Respond: func(r *standin.Request) standin.Reply {
		if body := string(r.Body); strings.Contains(body, "not yours") || !strings.Contains(body, "Answer in French.") {
			t.Errorf("the service got %s", body)
		}
		return standin.Answer(standin.Say("oui"))
	}}), req)
}

func broken(f standin.Fault) standin.Reply {
	return standin.Reply{Blocks: []standin.Block{standin.Say("one two three")}, After: 2, Fault: f}
}

func failures(t *testing.T, s Subject) {
	for name, c := range map[string]struct {
		setup Setup
		reply standin.Reply
		kind  model.ErrorKind
		text  string
	}{
		"an error event":  {reply: broken(standin.ErrorEvent), kind: model.Overloaded},
		"a broken stream": {reply: broken(standin.Cut), kind: model.Unavailable},
		"an early end":    {reply: broken(standin.EndEarly), kind: model.Unavailable, text: "ended before"},
		"silence":         {Setup{ByteTimeout: brief}, broken(standin.Hang), model.Unavailable, "sent nothing"},
		"endless pings":   {Setup{ContentTimeout: brief}, broken(standin.Pings), model.Unavailable, "sent no content"},
		"500":             {reply: standin.Fail(http.StatusInternalServerError, "oops"), kind: model.Unavailable, text: "oops"},
		"401":             {reply: standin.Fail(http.StatusUnauthorized, "not "+key), kind: model.Rejected},
		"an echoed key":   {reply: standin.Fail(http.StatusBadRequest, strings.Repeat(key+" ", 999)), kind: model.Rejected},
		"overflow":        {reply: standin.Fail(http.StatusBadRequest, "prompt is too long: 9000 tokens > 8000 maximum"), kind: model.Overflow},
	} {
		t.Run(name, func(t *testing.T) {
			var attempts atomic.Int32
			c.setup.Key = key
			c.setup.Respond = func(*standin.Request) standin.Reply {
				attempts.Add(1)
				return c.reply
			}
			reply, err := s.Start(t, c.setup).Generate(t.Context(), Ask(s.Model, "go"), nil)
			e := WantError(t, err, c.kind, c.text)
			if reply != nil || attempts.Load() > 1 || strings.Contains(e.Message, key) || len(e.Message) > 2000 {
				t.Errorf("got %v and %q after %d attempts", reply, e.Message, attempts.Load())
			}
		})
	}
}

func retryAfter(t *testing.T, s Subject) {
	p := s.replying(t, standin.Reply{Error: &standin.Error{Status: http.StatusTooManyRequests, RetryAfter: "7"}})
	_, err := p.Generate(t.Context(), Ask(s.Model, "go"), nil)
	if got := WantError(t, err, model.RateLimited, "").RetryAfter; got != 7*time.Second {
		t.Errorf("got %s", got)
	}
}

func cancelling(t *testing.T, s Subject) {
	faults := []standin.Reply{broken(standin.Hang), broken(standin.Pings)}
	p := s.replying(t, faults...)
	for range faults {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := p.Generate(ctx, Ask(s.Model, "go"), func(model.Delta) { cancel() })
		cancel()
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
}
