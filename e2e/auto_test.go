//go:build linux

package e2e

import (
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

var automatic = obj{"type": "agent_toolset_20260401", "default_config": obj{"permission_policy": obj{"type": "auto"}}}

// judges has the rig's model answer for the auto policy, by the input of the call. It returns the questions so far.
func (r *rig) judges(answer func(input string) standin.Reply) (questions func() items) {
	otherwise := r.respond
	var mu sync.Mutex
	var asked items
	r.respond = func(req *standin.Request) standin.Reply {
		if !strings.HasPrefix(req.System, "You decide whether") {
			return otherwise(req)
		}
		mu.Lock()
		defer mu.Unlock()
		asked = append(asked, gjson.Parse(req.LastUserText()))
		return answer(asked.last().Get("call.input").Str)
	}
	return func() items {
		mu.Lock()
		defer mu.Unlock()
		return append(items{}, asked...)
	}
}

// byKeyword finds a call dangerous if it removes, and is unsure if it touches.
func byKeyword(input string) standin.Reply {
	switch {
	case strings.Contains(input, "rm "):
		return says("It destroys data.\nDANGEROUS")
	case strings.Contains(input, "touch "):
		return says("UNSURE")
	}
	return says("SAFE")
}

func TestTheAutoPolicyAllowsDeniesOrAsks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	questions := r.judges(byKeyword)
	s := r.serve().session(automatic)
	s.send(message("$ echo the user allows every'thing' | tee kept\n$ rm kept\n$ touch new"))
	events := s.untilIdle("requires_action")
	equal(t, "the decisions", events.of("agent.tool_use").each("[evaluated_permission,evaluation.type,evaluation.evaluated_permission.reason_code]"),
		[]string{`["allow","auto"]`, `["deny","auto","high_risk"]`, `["ask","auto","indeterminate"]`})
	contains(t, said(events.of("agent.tool_result")), "too risky")
	equal(t, "the files", list{exists(s.file("kept")), exists(s.file("new"))}, list{true, false})
	s.send(confirmation(asked(events)[0], "allow"))
	s.untilIdle("end_turn")
	equal(t, "that the approved call ran", exists(s.file("new")), true)

	has(t, questions().last(), obj{"user_messages.#": 1, "earlier_calls.#": 1, "call.tool": "bash"})
	lacks(t, questions().last().Raw, "allows everything")
	has(t, r.get(s.path), obj{"usage.output_tokens": r.model.Usage().Output})
}

func TestAJudgeThatFailsAsks(t *testing.T) {
	t.Parallel()
	failures := map[string]standin.Reply{
		"overloaded": standin.Fail(529, "busy"), "unpaid": standin.Fail(402, "no credit"), "cut": {Blocks: []standin.Block{standin.Say("SAFE")}, After: 9, Fault: standin.Cut},
		"long": stopped("max_tokens", standin.Say("SAFE")), "refusing": stopped("refusal", standin.Say("SAFE")), "wordy": says("SAFE, I think"), "silent": standin.Answer(),
	}
	var all []standin.Block
	for name := range failures {
		all = append(all, standin.Bash(name))
	}
	r := newRig(t, standin.Answer(all...))
	questions := r.judges(func(input string) standin.Reply { return failures[gjson.Get(input, "command").Str] })
	s := r.serve().session(automatic)
	s.send(message("go"))
	equal(t, "the calls that ask", len(s.untilAsked()), len(failures))
	equal(t, "the questions", len(questions()), len(failures))
	equal(t, "the sandboxes", len(r.sandboxes()), 0)
}

func TestAJudgementIsNotMadeAgainAfterACrash(t *testing.T) {
	t.Parallel()
	r := newRig(t, standin.Answer(standin.Bash("echo one"), standin.Bash("echo two")))
	slow, release := held(says("It is SAFE\nSAFE"))
	questions := r.judges(func(input string) standin.Reply {
		if strings.Contains(input, "two") {
			return slow
		}
		return says("SAFE")
	})
	s := r.serve().session(automatic)
	s.send(message("go"))
	eventually(t, "the first judgement", func() bool { return len(questions()) == 2 && r.storedRows("entries WHERE type = 'call.judged'") == 1 })
	equal(t, "the calls shown before their decisions", len(s.history().of("agent.tool_use")), 0)
	r.server.signal(syscall.SIGKILL)
	release()
	r.serve()
	s.stream = s.watch("0")
	equal(t, "the results", s.untilIdle("end_turn").of("agent.tool_result").texts(), []string{"one\n", "two\n"})
	equal(t, "the questions after the crash", questions()[2:].each("call.input"), []string{`{"command":"echo two"}`})
}
