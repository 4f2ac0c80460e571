//go:build linux

package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

const (
	fails       = opens + " " + closes + " session.error"
	reschedules = "session.thread_status_rescheduled session.status_rescheduled"
)

// broken returns a reply that goes wrong after a whole call and two more deltas.
func broken(fault standin.Fault) standin.Reply {
	reply := standin.Answer(standin.Bash("touch partial"), standin.Say("Half a reply is none."))
	reply.After = 4
	reply.Fault = fault
	return reply
}

func rateLimited(seconds string) standin.Reply {
	return standin.Reply{Error: &standin.Error{Status: 429, RetryAfter: seconds}}
}

func stopped(reason string, blocks ...standin.Block) standin.Reply {
	return standin.Reply{Stop: reason, Blocks: blocks}
}

func TestAPassingFailureIsShownAndRetried(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		reply            standin.Reply
		errorType, words string
		flag             string
	}{
		"overloaded":     {reply: standin.Fail(529, ""), errorType: "model_overloaded_error", words: "overloaded"},
		"rate limited":   {reply: rateLimited("1"), errorType: "model_rate_limited_error", words: "rate limit"},
		"a server error": {reply: standin.Fail(500, "On fire."), errorType: "model_request_failed_error", words: "On fire."},
		"an error event": {reply: broken(standin.ErrorEvent), errorType: "model_overloaded_error", words: "overloaded"},
		"a cut stream":   {reply: broken(standin.Cut), errorType: "model_request_failed_error"},
		"an early end":   {reply: broken(standin.EndEarly), errorType: "model_request_failed_error"},
		"silence":        {broken(standin.Hang), "model_request_failed_error", "sent nothing for 4s", "--model-byte-timeout=4s"},
		"pings for ever": {broken(standin.Pings), "model_request_failed_error", "sent no content for 4s", "--model-content-timeout=4s"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, tc.reply, says("A whole reply.")).serve(strings.Fields(tc.flag)...)
			s := r.session()
			events := s.turn("hello")
			inOrder(t, events, wakes, "user.message", fails, reschedules, wakes, speaks, rests)
			equal(t, "the spans that failed", events.of(closes).each("is_error"), []string{"true", "false"})
			failure := events.of("session.error")[0].Get("error")
			has(t, failure, obj{"type": tc.errorType, "retry_status.type": "retrying"})
			contains(t, failure.Get("message").Str, tc.words)
			equal(t, "the answer", events.answer(), "A whole reply.")
			equal(t, "the second request", string(r.lastRequest().Body), string(r.model.Requests()[0].Body))
			s.stillWorks()
			equal(t, "the partial reply's call ran", exists(s.file("partial")), false)
		})
	}
}

func TestALastingFailureEndsTheTurnAtOnce(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		reply            standin.Reply
		errorType, words string
	}{
		"no credit":     {standin.Fail(400, "Your credit balance is too low."), "billing_error", "add credit"},
		"a bad key":     {standin.Fail(401, ""), "model_request_failed_error", "WAKEFUL_ANTHROPIC_API_KEY"},
		"a bad request": {standin.Fail(400, "Not like that."), "model_request_failed_error", "Not like that."},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, tc.reply).session()
			s.send(message("hello"))
			events := s.untilIdle("retries_exhausted")
			inOrder(t, events, wakes, "user.message", fails, rests)
			failure := events.of("session.error")[0].Get("error")
			has(t, failure, obj{"type": tc.errorType, "retry_status.type": "exhausted"})
			contains(t, failure.Get("message").Str, tc.words)
			equal(t, "the status", s.status(), "idle")
			s.stillWorks()
		})
	}
}

func TestRetryAfterOutlastsBackoffAndARestart(t *testing.T) {
	t.Parallel()
	overloaded := standin.Fail(529, "")
	r := start(t, rateLimited("3000"), overloaded, overloaded, says("At last."))
	s := r.session()
	s.send(message("hello"))
	inOrder(t, s.until("session.status_rescheduled"), wakes, "user.message", fails, reschedules)
	equal(t, "the status", s.status(), "rescheduling")
	r.restart(os.Kill)
	s.reconnect()

	// A session that fails later, with no retry-after, backs off twice meanwhile.
	attempt := fails + " " + reschedules + " " + wakes
	inOrder(t, r.session().turn("hello"), wakes, "user.message", attempt, attempt, speaks, rests)
	equal(t, "the status", s.status(), "rescheduling")

	s.send(interrupt)
	inOrder(t, s.untilIdle("end_turn"), "user.interrupt", rests)
	equal(t, "the model's requests", len(r.model.Requests()), 4)
	s.stillWorks()
}

func TestARetryIsMadeByTheNextServer(t *testing.T) {
	t.Parallel()
	r := start(t, rateLimited("3"))
	s := r.session()
	s.send(message("hello"))
	s.until("session.status_rescheduled")
	r.restart(os.Kill)
	r.awaitRequests(2) // with no client's help
	s.reconnect()
	events := s.untilIdle("end_turn")
	inOrder(t, events[:2], wakes)
	equal(t, "the answer", events.answer(), "hello")
	equal(t, "the errors", len(s.history().of("session.error")), 1)
	s.stillWorks()
}

func TestAnInterruptEndsAStalledStream(t *testing.T) {
	t.Parallel()
	r := start(t, broken(standin.Hang), broken(standin.Pings))
	s := r.session()
	for range 2 {
		previews := s.watch("", "agent.message")
		s.send(message("hello"))
		previews.until("event_delta")
		s.send(interrupt)
		inOrder(t, s.untilIdle("end_turn"), wakes, "user.message", opens, closes, "user.interrupt", rests)
		eventually(t, "the model's stream to close", func() bool { return r.generating.Load() == 0 })
	}
	s.stillWorks()
	equal(t, "a partial reply's call ran", exists(s.file("partial")), false)
}

func TestARefusalEndsTheTurnWithItsDetails(t *testing.T) {
	t.Parallel()
	refusal := stopped("refusal", standin.Bash("touch refused"))
	refusal.Category = "cyber"
	refusal.Explanation = "Not this."
	s := start(t, refusal).session()
	s.send(message("hello"))
	events := s.untilIdle("refusal")
	inOrder(t, events, wakes, "user.message", opens, "agent.tool_use", closes, "agent.tool_result", rests)
	has(t, events.last(), obj{"stop_details": obj{"type": "refusal", "category": "cyber", "explanation": "Not this."}})
	s.stillWorks()
	equal(t, "the refused reply's call ran", exists(s.file("refused")), false)
}

func TestAPausedTurnGoesOn(t *testing.T) {
	t.Parallel()
	r := start(t, stopped("pause_turn", standin.Say("One moment.")), says("Here it is."))
	s := r.session()
	inOrder(t, s.turn("hello"), wakes, "user.message", speaks, speaks, rests)
	sent := r.lastRequest().Messages
	equal(t, "the end of the second request", list{len(sent), sent[1].Role, sent[1].Blocks[0].Text}, list{2, "assistant", "One moment."})
	s.stillWorks()
}

func TestAMangledWriteNeverRunsAndRepeatsAreCapped(t *testing.T) {
	t.Parallel()
	half := standin.Call("write", `{"file_path":"file","content":"the first ha`)
	for why, reply := range map[string]standin.Reply{"cut off": stopped("max_tokens", half), "JSON": standin.Answer(half)} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			r := start(t, reply, reply, reply)
			s := r.session()
			s.send(message("go"))
			events := s.untilIdle("retries_exhausted")
			equal(t, "the results are errors", events.of("agent.tool_result").each("is_error"), slices.Repeat([]string{"true"}, 3))
			contains(t, events.of("session.error").last().Get("error.message").Str, "last 3 replies")
			equal(t, "the model's requests", len(r.model.Requests()), 3)
			contains(t, r.lastRequest().LastResults()[0].Text, "did not run", why)
			s.stillWorks()
			equal(t, "the file was written", exists(s.file("file")), false)
		})
	}
}

// The stand-in refuses a request with a blank block, which fails the test.
func TestWhitespaceBeforeACallAndAnEmptyResult(t *testing.T) {
	t.Parallel()
	r := start(t, standin.Answer(standin.Think("Quietly."), standin.Say(" \n\n"), standin.Bash("true")), says("Done."))
	s := r.session()
	inOrder(t, s.turn("go"), wakes, "user.message", opens, "agent.thinking agent.tool_use", closes, "agent.tool_result", speaks, rests)
	equal(t, "the result is blank for the model", strings.TrimSpace(r.lastRequest().LastResults()[0].Text) == "", false)
	s.stillWorks()
}

func TestAStreamLineOfTwoMegabytesIsReadWhole(t *testing.T) {
	t.Parallel()
	word := strings.Repeat("0123456789abcdef", 2<<20/16) // the stand-in sends a word as one line
	s := start(t, says(word)).session()
	equal(t, "the answer", s.turn("hello").answer(), word)
	s.stillWorks()
}

func TestARejectedSignatureGetsOneRetryWithoutThinking(t *testing.T) {
	t.Parallel()
	stale := standin.Fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
	for reason, retry := range map[string]standin.Reply{"end_turn": says("Afresh."), "retries_exhausted": stale} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			r := start(t, standin.Answer(standin.Think("Signed."), standin.Say("Hello.")), stale, retry)
			s := r.session()
			s.turn("hello")
			s.send(message("again"))
			has(t, s.untilIdle(reason).of("session.error")[0], obj{"error.retry_status.type": "retrying"})

			requests := r.model.Requests()
			equal(t, "the model's requests", len(requests), 3)
			contains(t, string(requests[1].Body), `"signature"`)
			lacks(t, string(requests[2].Body), `"signature"`)
			contains(t, string(requests[2].Body), "Hello.")
			s.stillWorks()
		})
	}
}
