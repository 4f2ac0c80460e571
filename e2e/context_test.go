//go:build linux

package e2e

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// narrow gives the rig a model service with a small window, whose refusals the
// test judges. It sums up when asked to.
func (r *rig) narrow(window int, respond func(*standin.Request) standin.Reply) *standin.Server {
	model := standin.New(standin.Config{Window: window, Respond: func(req *standin.Request) standin.Reply {
		if asksForSummary(req) {
			return says("The gist.")
		}
		return respond(req)
	}})
	service := httptest.NewServer(model)
	r.t.Cleanup(service.Close)
	r.env["WAKEFUL_ANTHROPIC_BASE_URL"] = service.URL
	return model
}

func asksForSummary(req *standin.Request) bool {
	blocks := req.Messages[len(req.Messages)-1].Blocks
	return strings.Contains(blocks[len(blocks)-1].Text, "replaced by a summary that you write now")
}

// toils makes so many calls, each of which prints about 750 tokens.
func toils(steps int32) func(*standin.Request) standin.Reply {
	var made atomic.Int32
	return func(req *standin.Request) standin.Reply {
		if n := made.Add(1); n <= steps {
			return standin.Answer(standin.Think(fmt.Sprint("Thought ", n, ".")), standin.Bash(fmt.Sprintf("echo output-%d; seq 1000 1500", n)))
		}
		return standin.Shell(req)
	}
}

func TestASessionOutgrowsItsWindowUnderEachPolicy(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]obj{"default": nil, "summarize": {"wakeful.context": "summarize"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			model := r.narrow(10_000, toils(18))
			s := r.serve().sessionWith(obj{"metadata": policy}, nil, nil)
			s.send(message("Toil."))
			s.until("agent.thread_context_compacted")
			r.restart(syscall.SIGKILL)
			s.reconnect()
			s.untilIdle("end_turn")

			history, requests := s.history(), model.Requests()
			equal(t, "the refusals and errors", len(model.Refusals())+len(history.of("session.error")), 0)
			for _, text := range history.of("agent.tool_result").texts() {
				contains(t, text, "output-", "1500") // the log keeps everything
			}
			equal(t, "that it summed up", slices.ContainsFunc(requests, asksForSummary), policy != nil)
			last := string(requests[len(requests)-1].Body)
			lacks(t, last, `output-1\n1000`)
			if policy == nil {
				contains(t, last, "Toil.", "Thought 1.", "echo output-1;", history.of("agent.tool_result").ids()[0])
			} else {
				contains(t, last, "The gist.")
				lacks(t, strings.Join(history.raw(), ""), "The gist.")
			}
			s.stillWorks()
		})
	}
}

func TestKeepingAllEndsAtTheWindow(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	model := r.narrow(10_000, toils(18))
	s := r.serve().sessionWith(obj{"metadata": obj{"wakeful.context": "keep"}}, nil, nil)
	s.send(message("Toil."))
	events := s.untilIdle("retries_exhausted")
	contains(t, events.of("session.error").last().Raw, "too long")
	equal(t, "the folds and refusals", []int{len(events.of("agent.thread_context_compacted")), len(model.Refusals())}, []int{0, 1})
}

func TestAHistoryFarOverTheWindowIsSummedUpInPieces(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.respond = toils(45)
	s := r.serve().sessionWith(obj{"metadata": obj{"wakeful.context": "summarize"}}, nil, nil)
	s.turn("Toil.")
	if tokens := r.lastRequest().Tokens; tokens < 30_000 {
		t.Fatal("the history has only", tokens, "tokens")
	}

	model := r.narrow(8000, standin.Shell)
	r.restart(syscall.SIGTERM)
	s.reconnect()
	s.stillWorks()
	equal(t, "the refusals", len(model.Refusals()), 1)
	pieces := 0
	for _, req := range model.Requests() {
		if text := req.Messages[0].Blocks[0].Text; strings.HasPrefix(text, "<transcript>") {
			pieces++
			equal(t, "the results beside a piece's calls", strings.Count(text, "(result of "), strings.Count(text, "(call "))
			equal(t, "that it has the summary so far", strings.Contains(text, "The gist."), pieces > 1)
		}
	}
	if pieces < 4 {
		t.Error("there were only", pieces, "pieces")
	}
}

func TestWhatNoFoldCanFitGetsOneError(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	model := r.narrow(8000, standin.Shell)
	s := r.serve().sessionWith(obj{"system": strings.Repeat("Be good. ", 5000)}, nil, nil)
	s.send(message("hello"))
	errors := s.untilIdle("retries_exhausted").of("session.error")
	contains(t, errors.last().Raw, "system prompt and tools alone")
	equal(t, "the errors and requests", []int{len(errors), len(model.Refusals())}, []int{1, 1})

	// A message that could never fit does not cost the history.
	s = r.session()
	s.turn(strings.Repeat("Keep this. ", 700))
	s.send(message(strings.Repeat("word ", 20_000)))
	equal(t, "the folds", len(s.untilIdle("retries_exhausted").of("agent.thread_context_compacted")), 0)
	s.stillWorks()
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	for words, metadata := range map[string]obj{
		"mask or summarize or keep": {"wakeful.context": "slide"},
		"number of tokens":          {"wakeful.context_window": "200k"},
		"is not one of":             {"wakeful.contxt": "keep"},
	} {
		r.refuses(400, words, "POST /v1/agents", obj{"name": "a", "model": claude, "metadata": metadata})
	}
}
