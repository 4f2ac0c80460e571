//go:build linux

package e2e

import (
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/standin/compat"
)

// A realProgram is one of the built-in agent programs.
type realProgram struct {
	name  string
	shell string // its tool that runs a command
	field string // of that tool's input
}

var (
	realClaudeCode = realProgram{"claude-code", "Bash", "command"}
	realCodex      = realProgram{"codex", "exec_command", "cmd"}
	realOpenCode   = realProgram{"opencode", "bash", "command"}
)

// mounts returns the flags that show sandboxes the program and its Node, so nothing has to be installed.
func (p realProgram) mounts(t *testing.T) []string {
	t.Helper()
	needIsolation(t)
	dir := os.Getenv("WAKEFUL_TEST_PROGRAMS")
	if dir == "" || !exists(filepath.Join(dir, p.name, "bin")) {
		t.Skipf("WAKEFUL_TEST_PROGRAMS names no folder in which %s is installed; see install_programs in .ci/install.sh", p.name)
	}
	return []string{"--sandbox-mount", filepath.Join(dir, "node"), "--sandbox-mount", filepath.Join(dir, p.name)}
}

// respond plays a model for the program. It acts on the last line of the user's that begins with
// "$ " (a command) or "call " (a tool, by the end of its name), and then answers with the result.
func (p realProgram) respond(req *standin.Request) standin.Reply {
	var order, outcome string
	var answered bool
	for _, m := range req.Messages {
		for _, b := range m.Blocks {
			if b.Type == "tool_result" {
				outcome = b.Text
				answered = true
			}
			for line := range strings.Lines(b.Text) {
				isOrder := strings.HasPrefix(line, "$ ") || strings.HasPrefix(line, "call ") || strings.HasPrefix(line, "say ")
				if isOrder && m.Role == "user" && b.Type == "text" {
					order = strings.TrimSpace(line)
					answered = false
				}
			}
		}
	}
	thought := standin.Think("What next?") // signed, so the program must send its history back unchanged
	verb, rest, _ := strings.Cut(order, " ")
	switch {
	case len(req.Tools) == 0:
		return says("A title")
	case answered:
		return standin.Answer(thought, standin.Say("The result: "+outcome))
	case verb == "$":
		return standin.Answer(thought, standin.Call(p.shell, encode(obj{p.field: rest, "description": "Runs a command"})))
	case verb == "call":
		name, input, _ := strings.Cut(rest, " ")
		if i := slices.IndexFunc(req.Tools, func(tool string) bool { return tool == name || strings.HasSuffix(tool, "_"+name) }); i >= 0 {
			return standin.Answer(thought, standin.Call(req.Tools[i], input))
		}
		return says("There is no such tool among " + strings.Join(req.Tools, ", "))
	}
	return standin.Answer(thought, standin.Say("You said: "+rest))
}

// A programRig is a rig whose sandboxes have a real program, with a stand-in for each vendor.
type programRig struct {
	*rig
	program realProgram
	openAI  *compat.Server
}

const openAIKey = "sk-openai-stand-in"

// The models of the two stand-ins. OpenAI's is served over both of its APIs.
const (
	overChat      = "chat/" + compat.Model
	overResponses = "responses/" + compat.Model
)

func (p realProgram) newRig(t *testing.T) *programRig {
	t.Helper()
	mounts := p.mounts(t)
	r := &programRig{rig: newRig(t), program: p}
	r.flags = mounts
	r.respond = p.respond
	r.openAI = compat.New(compat.Config{Key: openAIKey, Respond: func(req *standin.Request) standin.Reply { return r.respond(req) }})
	service := httptest.NewServer(r.openAI)
	t.Cleanup(func() {
		service.Close()
		equal(t, "the requests that OpenAI refused", r.openAI.Refusals(), nil)
	})
	providers := obj{}
	for _, api := range []string{"chat", "responses"} {
		providers[api] = obj{"type": "openai", "base-url": service.URL + "/v1", "api-key": openAIKey, "api": api}
	}
	r.env["WAKEFUL_CONFIG"] = filepath.Join(r.home, "config.yaml")
	writeFile(t, r.env["WAKEFUL_CONFIG"], encode(obj{"providers": providers}))
	return r
}

func (r *programRig) start(flags ...string) *programRig {
	r.t.Helper()
	r.serve(slices.Concat(r.flags, flags)...)
	return r
}

// open starts a session of the program, in a sandbox with no allowed host.
func (r *programRig) open(agentFields obj) *session {
	r.t.Helper()
	agent := obj{"metadata": obj{"wakeful.harness": r.program.name}}
	maps.Copy(agent, agentFields)
	return r.sessionWith(agent, limitedTo(), nil)
}

// lastStep returns the last request that has tools. A program may ask for a title at any time.
func (r *programRig) lastStep() *standin.Request {
	r.t.Helper()
	for _, req := range slices.Backward(r.model.Requests()) {
		if len(req.Tools) > 0 {
			return req
		}
	}
	r.t.Fatal("the model has had no request with tools")
	return nil
}

// askingForAll is the standard toolset, with a confirmation for every call.
var askingForAll = obj{"type": "agent_toolset_20260401", "default_config": obj{"permission_policy": alwaysAsk}}

// decide sends a message that leads to one call, and confirms or denies that. It returns the call's event.
func (s *session) decide(text, verdict string) gjson.Result {
	s.t.Helper()
	s.send(message(text))
	events := s.untilIdle("requires_action")
	use := events.of("agent.tool_use").last()
	equal(s.t, "the calls that wait", asked(events), []string{use.Get("id").Str})
	s.send(confirmation(use.Get("id").Str, verdict))
	return use
}

// remembers checks that a further turn goes on from the program's own record of the session.
func (r *programRig) remembers(s *session, pastCommand string) {
	r.t.Helper()
	events := s.turn("say again")
	equal(r.t, "the answer", events.answer(), "You said: again")
	equal(r.t, "the errors", events.of("session.error").raw(), []string{})
	var inputs strings.Builder
	for _, m := range r.lastStep().Messages {
		for _, b := range m.Blocks {
			inputs.WriteString(b.Input)
		}
	}
	contains(r.t, inputs.String(), pastCommand)
}
