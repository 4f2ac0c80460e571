//go:build linux

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

func TestCustomToolsAcrossARestart(t *testing.T) {
	t.Parallel()
	var blocks []standin.Block
	for i := range 12 {
		blocks = append(blocks, standin.Call("lookup", encode(obj{"n": i})))
	}
	r := start(t, standin.Answer(blocks...), says("All twelve."))
	s := r.session(toolset(), customTool("lookup"))
	s.send(message("go"))
	events := s.untilIdle("requires_action")
	inOrder(t, events, wakes, "user.message", opens, strings.Repeat("agent.custom_tool_use ", 12), closes, rests)
	ids := events.of("agent.custom_tool_use").ids()
	equal(t, "the calls waited on", asked(events), ids)
	r.refuses(400, "waiting on responses to events ["+ids[0], "POST "+s.path+"/events", batch(message("hurry")))

	r.restart(os.Kill)
	s.reconnect()
	remaining := slices.Clone(ids)
	for _, i := range []int{7, 0, 11, 3, 9, 1, 5, 10, 2, 8, 4} {
		s.send(result(ids[i], fmt.Sprint("value ", i)))
		remaining = slices.DeleteFunc(remaining, func(id string) bool { return id == ids[i] })
		equal(t, "the calls that remain", s.untilAsked(), remaining)
	}
	s.send(result(ids[7], "a second answer"))
	s.send(result(ids[6], "value 6"))
	inOrder(t, s.untilIdle("end_turn"), "user.custom_tool_result", wakes, speaks, rests)

	equal(t, "the model's requests", len(r.model.Requests()), 2)
	results := r.lastRequest().LastResults()
	equal(t, "the results", len(results), 12)
	for i, call := range r.lastRequest().Messages[1].Blocks {
		answer := results[slices.IndexFunc(results, func(b standin.Block) bool { return b.ID == call.ID })]
		equal(t, "the result of "+call.Input, answer.Text, fmt.Sprint("value ", i))
	}
	equal(t, "the sandboxes", len(r.sandboxes()), 0)
	s.stillWorks()
}

func TestConfirmations(t *testing.T) {
	t.Parallel()
	write := func(name string) standin.Block {
		return standin.Call("write", encode(obj{"file_path": name, "content": "x"}))
	}
	r := start(t, standin.Answer(standin.Bash("touch before"), write("allowed"), standin.Bash("ls"), write("denied")), says("Done."))
	s := r.session(toolset(obj{"name": "write", "permission_policy": alwaysAsk}))
	s.send(message("go"))
	events := s.untilIdle("requires_action")
	uses := events.of("agent.tool_use")
	ids := uses.ids()
	equal(t, "the permissions", uses.each("evaluated_permission"), []string{"allow", "ask", "allow", "ask"})
	equal(t, "the calls waited on", asked(events), []string{ids[1], ids[3]})
	equal(t, "the calls that ran", events.of("agent.tool_result").each("tool_use_id"), ids[:1])
	r.refuses(400, "tool_use_id", "POST "+s.path+"/events", batch(confirmation(ids[2], "allow")))

	denial := confirmation(ids[3], "deny")
	denial["deny_message"] = "Not that file."
	s.send(denial)
	events = s.untilIdle("requires_action")
	inOrder(t, events, "user.tool_confirmation", rests)
	equal(t, "the call that remains", asked(events), ids[1:2])
	equal(t, "the file exists before it is allowed", exists(s.file("allowed")), false)

	s.send(confirmation(ids[1], "allow"))
	events = s.untilIdle("end_turn")
	inOrder(t, events, "user.tool_confirmation", wakes, "agent.tool_result agent.tool_result agent.tool_result", speaks, rests)
	results := events.of("agent.tool_result")
	equal(t, "the order of results", results.each("tool_use_id"), ids[1:])
	equal(t, "what the held-back call saw", results.texts()[1], "allowed\nbefore\n")
	has(t, results[2], obj{"is_error": true})
	contains(t, r.lastRequest().LastResults()[3].Text, "Not that file.")
	equal(t, "the denied file exists", exists(s.file("denied")), false)
}

func TestACustomToolThatAsks(t *testing.T) {
	t.Parallel()
	r := start(t, calls("pay", obj{"sum": 1}), calls("pay", obj{"sum": 1000}), says("Done."))
	pay := customTool("pay")
	pay["permission_policy"] = alwaysAsk
	s := r.session(pay)
	s.send(message("go"))
	events := s.untilIdle("requires_action")
	has(t, events.of("agent.custom_tool_use")[0], obj{"evaluated_permission": "ask", "input": obj{"sum": 1}})
	small := asked(events)[0]

	r.refuses(400, "confirmation", "POST "+s.path+"/events", batch(result(small, "unasked")))
	s.send(confirmation(small, "allow"))
	equal(t, "the call that still needs its result", s.untilAsked(), []string{small})
	failure := result(small, "card declined")
	failure["is_error"] = true
	s.send(failure)
	large := s.untilAsked()[0]
	got := r.lastRequest().LastResults()[0]
	equal(t, "the result", list{got.Text, got.IsError}, list{"card declined", true})

	s.send(confirmation(large, "deny"))
	equal(t, "the answer", s.untilIdle("end_turn").answer(), "Done.")
	equal(t, "the denial is an error", r.lastRequest().LastResults()[0].IsError, true)
}

func TestBadCallsNeverRun(t *testing.T) {
	t.Parallel()
	cut := standin.Answer(standin.Bash("touch cut"))
	cut.Stop = "max_tokens"
	r := start(t,
		standin.Answer(
			standin.Call("teleport", "{}"),
			standin.Call("write", `{"file_path":"disabled","content":""}`),
			standin.Call("bash", `{"command":"touch broken`),
			standin.Call("lookup", `{"key":`)),
		cut, says("I give up."))
	s := r.session(toolset(obj{"name": "write", "enabled": false}), customTool("lookup"))
	events := s.turn("go")

	results := events.of("agent.tool_result")
	equal(t, "the errors", results.each("is_error"), slices.Repeat([]string{"true"}, 5))
	for i, why := range []string{"teleport", "write", "JSON", "JSON", "cut off"} {
		contains(t, results.texts()[i], "did not run", why)
	}
	equal(t, "the calls given to the client", len(events.of("agent.custom_tool_use")), 0)
	equal(t, "the files made", s.turn("$ ls -A | wc -l").answer(), "0")
}
