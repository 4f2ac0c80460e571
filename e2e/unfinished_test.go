//go:build linux

package e2e

import (
	"net/http"
	"slices"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

func TestATurnThatGetsNowhereSaysSo(t *testing.T) {
	t.Parallel()
	empty := standin.Reply{Stop: "tool_use"}
	missing := calls("read", obj{"file_path": "missing"})
	blocked := standin.Fail(http.StatusBadRequest, "Output blocked by content filtering policy")
	r := start(t, slices.Concat(slices.Repeat([]standin.Reply{empty}, 6), slices.Repeat([]standin.Reply{missing}, 6), []standin.Reply{blocked})...)

	stdout, stderr := r.piped("", 1, "run", "--model", claude, "Do it")
	equal(t, "the answer", stdout, "")
	contains(t, stderr, "announced a tool call and held none")

	s := r.session(toolset())
	for _, cause := range []string{"could not be used", `the same "read" call 6 times`, "Output blocked"} {
		s.send(message("the task"))
		contains(t, s.untilIdle("retries_exhausted").of("session.error").last().Get("error.message").Str, cause)
	}
	s.stillWorks()
	lacks(t, heard(r.lastRequest()), "left out")
}

func TestAttemptsThatBreakOffOrAreInterruptedAreCharged(t *testing.T) {
	t.Parallel()
	broken := says("one two three")
	broken.After = 1
	broken.Fault = standin.Cut
	waiting, release := held(says("one two three"))
	defer release()
	r := newRig(t, broken, waiting).withSettings("prices:\n  %s: {input: 10000, cache-write: 10000, output: 0}\n", claude).serve()

	s := r.budgeted()
	s.send(message("go"))
	s.untilIdle("budget_reached")
	equal(t, "the requests", len(r.model.Requests()), 1)
	equal(t, "the cents", s.spent(), int64(r.lastRequest().Tokens))

	s = r.session(toolset())
	previews := s.watch("", "agent.message")
	s.send(message("go"))
	previews.until("event_delta")
	s.send(obj{"type": "user.interrupt"})
	s.untilIdle("end_turn")
	if s.spent() == 0 {
		t.Error("the interrupted request cost nothing")
	}
	s.stillWorks()
}

func TestAWebCallCountsOnlyIfItRuns(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.obeys()
	site := r.site()
	s := r.serve().session(toolset(obj{"name": "web_fetch", "permission_policy": obj{"type": "always_ask"}}))
	for i, verdict := range []string{"deny", "allow"} {
		s.send(message(">web_fetch " + encode(obj{"url": site.url("docs", "/echo")})))
		s.send(confirmation(s.untilAsked()[0], verdict))
		s.untilIdle("end_turn")
		equal(t, "the fetches after "+verdict, r.get(s.path).Get("usage.server_tool_use.web_fetch_requests").Int(), int64(i))
	}
}
