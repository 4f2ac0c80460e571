//go:build linux

package e2e

import (
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

func TestAnInterruptClosesTheModelsStream(t *testing.T) {
	t.Parallel()
	reply, _ := held(says("Never finished."))
	r := start(t, reply)
	s := r.session()
	s.send(message("hello"))
	r.awaitRequests(1)
	s.send(interrupt)
	inOrder(t, s.untilIdle("end_turn"), wakes, "user.message", opens, closes, "user.interrupt", rests)
	eventually(t, "the model's stream to close", func() bool { return r.generating.Load() == 0 })
	equal(t, "the model's requests", len(r.model.Requests()), 1)
	s.stillWorks()
}

func TestAnInterruptEndsACommandsWholeTree(t *testing.T) {
	t.Parallel()
	child, childMarker := sleeper()
	detached, detachedMarker := sleeper()
	r := start(t, standin.Answer(
		standin.Bash("(setsid "+detached+" &); ("+child+"; touch late) & wait"),
		standin.Bash("touch second")))
	s := r.session()
	s.send(message("go"))
	s.until(closes)
	eventually(t, "the children to start", func() bool { return running(childMarker) && running(detachedMarker) })

	s.send(interrupt)
	events := s.untilIdle("end_turn")
	equal(t, "a child is alive at idle", running(childMarker) || running(detachedMarker), false)
	inOrder(t, events, "agent.tool_result agent.tool_result user.interrupt", rests)
	equal(t, "the results are errors", events[:2].each("is_error"), []string{"true", "true"})
	s.stillWorks()
	equal(t, "a file was made", exists(s.file("late")) || exists(s.file("second")), false)
}

func TestAnInterruptClosesCallsThatWaitForTheClient(t *testing.T) {
	t.Parallel()
	r := start(t, standin.Answer(standin.Call("lookup", "{}"), standin.Call("write", `{"file_path":"f","content":""}`)))
	s := r.session(toolset(obj{"name": "write", "permission_policy": alwaysAsk}), customTool("lookup"))
	s.send(message("go"))
	pending := s.untilAsked()
	s.send(interrupt)
	events := s.untilIdle("end_turn")
	inOrder(t, events, "agent.tool_result agent.tool_result user.interrupt", rests)
	equal(t, "the calls closed", events[:2].each("tool_use_id"), pending)
	equal(t, "the model's requests", len(r.model.Requests()), 1)

	s.send(result(pending[0], "too late"))
	s.stillWorks()
	lacks(t, string(r.lastRequest().Body), "too late")
	equal(t, "the file was written", exists(s.file("f")), false)
}

func TestAnInterruptWhileIdleDoesNothing(t *testing.T) {
	t.Parallel()
	s := start(t, says("Hello.")).session()
	s.send(interrupt)
	equal(t, "the status", s.status(), "idle")
	inOrder(t, s.turn("hello"), "user.interrupt", wakes, "user.message", speaks, rests)
}

func TestAMessageBehindAnInterruptStartsANewTurn(t *testing.T) {
	t.Parallel()
	reply, _ := held(says("Never finished."))
	r := start(t, reply, says("As you wish."))
	s := r.session()
	s.send(message("do this"))
	s.until(opens)
	r.awaitRequests(1)
	s.send(interrupt, message("do that instead"))
	inOrder(t, s.untilIdle("end_turn"), closes, "user.interrupt", rests)
	inOrder(t, s.untilIdle("end_turn"), wakes, "user.message", speaks, rests)
	equal(t, "what the model read last", r.lastRequest().LastUserText(), "do that instead")
}
