//go:build linux

package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

// The example's harness shares no code with the default but the public packages.
func TestAHarnessFromScratchGetsSandboxesCheckpointsAndCosts(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t)
	r.serveExample("minimal", "127.0.0.1:0")
	s := r.sessionWith(obj{"metadata": obj{"wakeful.harness": "minimal"}}, nil, obj{"budget": budget(1000)})

	s.startGated("; echo after")
	r.server.signal(syscall.SIGKILL)
	r.serveExample("minimal", strings.TrimPrefix(r.url, "http://"))
	s.reconnect()
	writeFile(t, s.file("go"), "")
	equal(t, "the result", s.untilIdle("end_turn").of("agent.tool_result").texts(), []string{"before\nafter\n"})
	equal(t, "what ran", readFile(t, s.file("runs")), "ran\n")
	equal(t, "the tokens", r.get(s.path).Get("usage.output_tokens").Int(), r.model.Usage().Output)
	equal(t, "an operator's call", s.operate("main", "rm go; echo removed"), "removed\n")

	must(t, os.Rename(s.file("runs"), s.file("earlier")))
	s.startGated("; echo after")
	s.send(interrupt)
	has(t, s.untilIdle("end_turn").of("agent.tool_result").last(), obj{"is_error": true})

	s.send(obj{"type": "user.define_outcome", "description": "Anything.", "rubric": obj{"type": "text", "content": "It is right."}})
	has(t, s.untilIdle("end_turn").of("span.outcome_evaluation_end").last(), obj{"result": "failed"})

	r.post(s.path, obj{"agent": obj{"tools": list{toolset(obj{"name": "grep", "enabled": false})}}})
	s.stillWorks()
	equal(t, "the tools after an update", r.offered("g"), []string{"glob"})

	fork := r.attach(r.create("/wakeful"+s.path+"/fork", obj{}))
	contains(t, fork.sh("cat earlier"), "ran\n")
}
