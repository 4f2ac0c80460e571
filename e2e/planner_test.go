//go:build linux

package e2e

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// plans is a model for the example's harness. A step is a command.
func plans(req *standin.Request) standin.Reply {
	brief := req.Messages[0].Blocks[0].Text
	_, step, working := strings.Cut(brief, "Your step: ")
	switch {
	case strings.Contains(req.System, "You plan"):
		return says("1. echo one >>steps; echo first\n2. " + gated + "; echo second")
	case working && req.Step() == 0:
		return standin.Answer(standin.Think("Now."), standin.Bash(step))
	case working:
		return says("saw " + strings.Join(strings.Fields(req.LastResults()[0].Text), " "))
	case strings.Contains(req.System, "has been carried out"):
		return says(strings.Join(regexp.MustCompile(`Report: .*`).FindAllString(brief, -1), "; "))
	}
	return standin.Shell(req)
}

func TestAProgramsOwnHarnessSurvivesAKill(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t)
	r.respond = plans
	r.serveExample("planner", "127.0.0.1:0")
	r.refuses(400, "no harness named", "POST /v1/agents", obj{"name": "a", "model": claude, "metadata": obj{"wakeful.harness": "other"}})
	s := r.sessionWith(obj{"metadata": obj{"wakeful.harness": "planner"}}, nil, nil)

	s.send(message("Do two things."))
	s.until("agent.tool_result")
	s.awaitFile("runs")
	r.server.signal(syscall.SIGKILL)
	r.serveExample("planner", strings.TrimPrefix(r.url, "http://"))
	s.reconnect()
	writeFile(t, s.file("go"), "")

	equal(t, "the answer", s.untilIdle("end_turn").answer(), "Report: saw first; Report: saw before second")
	equal(t, "what ran", readFile(t, s.file("steps"))+readFile(t, s.file("runs")), "one\nran\n")
	equal(t, "the turns", len(s.history().of("session.status_idle")), 1)
	var messages []int
	var hadTools []bool
	for _, req := range r.model.Requests() {
		messages = append(messages, len(req.Messages))
		hadTools = append(hadTools, len(req.Tools) > 0)
	}
	equal(t, "the messages in each request", messages, []int{1, 1, 3, 1, 3, 1})
	equal(t, "which had tools", hadTools, []bool{false, true, true, true, true, false})

	r.session().stillWorks() // other agents keep the default harness
}
