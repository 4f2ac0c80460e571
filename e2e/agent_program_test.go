//go:build linux

package e2e

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/mcptest"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/testbin"
)

var buildACPAgent = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(programDir, "acp")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	return testbin.Build(context.Background(), dir, "internal/testing/acpagent")
})

// serveACPAgent starts a server that has a small agent program as the harness "small", and some broken ones.
func (r *rig) serveACPAgent() *rig {
	r.t.Helper()
	program, err := buildACPAgent()
	must(r.t, err)
	r.env["WAKEFUL_SANDBOX_MOUNT"] = filepath.Dir(program)
	settings := filepath.Join(r.t.TempDir(), "config.yaml")
	writeFile(r.t, settings, encode(obj{"harnesses": obj{
		"small":   obj{"acp": list{program}},
		"deaf":    obj{"acp": list{program, "deaf"}},
		"missing": obj{"acp": list{"no-such-program"}},
	}}))
	return r.serve("--config", settings)
}

func onHarness(name string, agentFields obj) obj {
	agent := obj{"metadata": obj{"wakeful.harness": name}}
	maps.Copy(agent, agentFields)
	return agent
}

func TestAnAgentProgramsWorkBecomesOrdinaryEvents(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.obeys()
	server := r.mcpServer(mcptest.Options{Accept: func(token string) bool { return token == "the-mcp-token" }})
	vault, _ := r.serveACPAgent().vaultWith(obj{"type": "static_bearer", "mcp_server_url": server.URL, "token": "the-mcp-token"})
	agent := withMCP("docs", server.URL)
	agent["tools"] = append(agent["tools"].(list), customTool("lookup"))
	agent["system"] = "Be brief."
	notes := r.create("/v1/memory_stores", obj{"name": "notes"})
	resources := list{mounted(r.upload("in.txt", "from a file"), "in.txt"), obj{"type": "memory_store", "memory_store_id": notes}}
	s := r.sessionWith(onHarness("small", agent), nil, obj{"vault_ids": list{vault}, "resources": resources})

	events := s.turn("$ cat /mnt/session/uploads/in.txt | tee /mnt/memory/notes/kept")
	inOrder(t, events, wakes, "user.message", opens, closes, "agent.thinking agent.tool_use agent.tool_result", opens, closes, "agent.thinking agent.message", rests)
	has(t, events.of("agent.tool_use").last(), obj{"name": "bash", "evaluated_permission": "allow", "evaluation.type": "always_allow"})
	equal(t, "the result", said(events.of("agent.tool_result")), "from a file")
	equal(t, "the memories", r.all("/v1/memory_stores/"+notes+"/memories").each("path"), []string{"/kept"})

	// The model is the session's, and the log can show what it saw.
	sent := r.lastRequest()
	equal(t, "the model", sent.Model, claude)
	contains(t, sent.System, "You are acpagent.", "Be brief.", "/mnt/memory/notes")
	equal(t, "what the model saw", r.get("/wakeful/v1/sessions/"+s.id+"/context?format=provider").Raw, string(sent.Body))
	equal(t, "whether usage is counted", events.of("session.usage").last().Get("usage.output_tokens").Int() > 0, true)
	lacks(t, s.sh("env; cat /proc/*/environ 2>/dev/null; true"), r.env["WAKEFUL_ANTHROPIC_API_KEY"], "the-mcp-token")

	// The server runs these, with the vault's token, and each is logged once.
	events = s.turn(`>mcp__docs__echo {"n":1}`)
	equal(t, "the MCP result", said(events.of("agent.mcp_tool_result")), `{"n":1}`)
	equal(t, "other calls", len(events.of("agent.tool_use")), 0)
	s.send(message(`>lookup {}`))
	s.send(result(s.untilAsked()[0], "found it"))
	contains(t, s.untilIdle("end_turn").answer(), "found it")
}

func TestAnAgentProgramFollowsPoliciesInterruptsAndBudgets(t *testing.T) {
	t.Parallel()
	r := newRig(t).serveACPAgent()
	s := r.sessionWith(onHarness("small", obj{"tools": list{toolset(obj{"name": "bash", "permission_policy": alwaysAsk})}}), nil, nil)

	s.send(message("$ touch denied"))
	s.send(confirmation(s.untilAsked()[0], "deny"))
	events := s.untilIdle("end_turn")
	equal(t, "the results of a denied call", len(events.of("agent.tool_result")), 1)
	contains(t, events.answer(), "not allowed")

	s.send(message("$ touch unanswered"))
	s.untilAsked()
	s.send(obj{"type": "user.interrupt"})
	contains(t, said(s.untilIdle("end_turn").of("agent.tool_result")), "did not run")

	s.send(message("$ touch began; exec sleep 600"))
	s.send(confirmation(s.untilAsked()[0], "allow"))
	s.awaitFile("began")
	s.send(obj{"type": "user.interrupt"})
	contains(t, said(s.untilIdle("end_turn").of("agent.tool_result")), "interrupted")
	equal(t, "the calls that ran unasked", exists(s.file("denied")) || exists(s.file("unanswered")), false)
	equal(t, "the errors", strings.Join(s.history().of("session.error").raw(), "\n"), "")

	without := r.sessionWith(onHarness("small", obj{"tools": list{toolset(obj{"name": "bash", "enabled": false})}}), nil, nil)
	contains(t, without.sh("touch made"), "does not enable it")

	budget := func(cents string) obj {
		return obj{"budget": obj{"type": "limit", "max_list_cost": obj{"currency": "USD", "amount": cents}}}
	}
	capped := r.sessionWith(onHarness("small", nil), nil, budget("1"))
	capped.send(message("$ echo once >>runs\n" + strings.Repeat("costly ", 20_000)))
	equal(t, "the requests within the budget", len(capped.untilIdle("budget_reached").of(opens)), 1)
	r.post("/v1/sessions/"+capped.id, budget("1000"))
	equal(t, "the requests after it is raised", len(capped.untilIdle("end_turn").of(opens)), 1)
	equal(t, "the runs", readFile(t, capped.file("runs")), "once\n")
}

func TestAnAgentProgramOutlivesTheServer(t *testing.T) {
	t.Parallel()
	stalled, _ := held(says("never"))
	r := newRig(t, stalled).serveACPAgent()
	s := r.sessionWith(onHarness("small", nil), nil, nil)
	restart := func() {
		r.restart(syscall.SIGKILL)
		s.reconnect()
	}

	s.send(message("$ echo $PPID"))
	s.until(opens)
	r.awaitRequests(1)
	restart()
	events := s.untilIdle("end_turn")
	process := said(events.of("agent.tool_result"))

	s.send(message("$ echo ran >>runs; until [ -e go ]; do sleep 0.02; done; echo $PPID"))
	s.awaitFile("runs")
	restart()
	writeFile(t, s.file("go"), "")
	equal(t, "the program's process", said(s.untilIdle("end_turn").of("agent.tool_result")), process)
	equal(t, "the runs", readFile(t, s.file("runs")), "ran\n")

	history := s.history()
	for eventType, want := range map[string]int{"session.error": 0, "agent.message": 2, "agent.tool_use": 2, "agent.tool_result": 2, opens: 5, closes: 5} {
		equal(t, "the events of the type "+eventType, len(history.of(eventType)), want)
	}
}

func TestAnAgentProgramResumesFromItsSavedState(t *testing.T) {
	t.Parallel()
	r := newRig(t).serveACPAgent()
	s := r.sessionWith(onHarness("small", nil), nil, nil)
	remembers := func(text string) bool {
		return slices.ContainsFunc(r.lastRequest().Messages[0].Blocks, func(b standin.Block) bool { return b.Text == text })
	}
	first := s.turn("$ echo one >made")
	s.turn("$ echo two >made")

	fork := r.attach(r.create("/wakeful/v1/sessions/"+s.id+"/fork", obj{"event_id": first.of("agent.message").last().Get("id").Str}))
	events := fork.turn("$ cat made")
	equal(t, "the fork's file", said(events.of("agent.tool_result")), "one\n")
	equal(t, "the fork's messages", len(events.of("agent.message")), 1)
	equal(t, "whether the fork remembers", remembers("$ echo one >made"), true)
	lacks(t, string(r.lastRequest().Body), "echo two")

	// The model repeats the command, which then has nothing to wait for.
	s.send(message("$ [ -e began ] || { touch began; sleep 600; }; cat made"))
	s.awaitFile("began")
	s.signalGuest(syscall.SIGKILL)
	events = s.untilIdle("end_turn")
	contains(t, events.of("session.error").last().Get("error.message").Str, "started again from its saved state")
	contains(t, events.of("agent.tool_result").texts()[0], "The outcome of this call is unknown")
	contains(t, events.answer(), "two")
	equal(t, "whether it remembers", remembers("$ echo one >made"), true)

	events = s.turn("$ rm ~/.acpagent-*; [ -e killed ] || { touch killed; kill -9 $PPID; }")
	contains(t, strings.Join(events.of("session.error").each("error.message"), "\n"), "could not resume its saved state")
	contains(t, r.lastRequest().Messages[0].Blocks[0].Text, "User: $ echo two >made")
}

func TestABrokenAgentProgramEndsItsTurnWithTheCause(t *testing.T) {
	t.Parallel()
	r := newRig(t, standin.Fail(400, "no such thing")).serveACPAgent()
	failure := func(s *session, text string) string {
		s.send(message(text))
		return s.untilIdle("retries_exhausted").of("session.error").last().Get("error.message").Str
	}
	s := r.sessionWith(onHarness("small", nil), nil, nil)
	contains(t, failure(s, "Hello"), "no such thing")
	contains(t, failure(s, "$ [ -e spare ] || kill -9 $PPID"), "failed 3 times in a row")
	writeFile(t, s.file("spare"), "") // the program's state has that message as unanswered
	equal(t, "the next turn", s.sh("echo fine"), "fine\n")
	contains(t, failure(r.sessionWith(onHarness("missing", nil), nil, nil), "Hello"), "There is no no-such-program in the sandbox")
}

func TestAnAgentProgramThatIgnoresAnInterruptIsKilled(t *testing.T) {
	t.Parallel()
	s := newRig(t).serveACPAgent().sessionWith(onHarness("deaf", nil), nil, nil)
	job, marker := sleeper()
	s.send(message(fmt.Sprintf("$ [ -e began ] || { touch began; %s; }", job)))
	s.awaitFile("began")
	s.send(obj{"type": "user.interrupt"})
	contains(t, said(s.untilIdle("end_turn").of("agent.tool_result")), "unknown")
	eventually(t, "its command to end", func() bool { return !running(marker) })
	equal(t, "the next turn", s.sh("echo fine"), "fine\n")
}

func TestAnAgentProgramWorksTowardAnOutcome(t *testing.T) {
	t.Parallel()
	r := newRig(t, says("It is written."), verdict("needs_revision", "The title is missing."),
		standin.Answer(standin.Bash("echo total $((40+2))")), says("It is revised."), verdict("satisfied", "It is there."))
	// The grader may use none of these tools, so it is shown the conversation.
	tools := list{obj{"type": "agent_toolset_20260401", "default_config": obj{"permission_policy": alwaysAsk}}}
	s := r.serveACPAgent().sessionWith(onHarness("small", obj{"tools": tools}), nil, nil)
	s.send(outcome("Write a report.", 3))
	s.send(confirmation(s.untilAsked()[0], "allow"))
	s.untilIdle("end_turn")
	equal(t, "the verdicts", s.history().of(graded).each("result"), []string{"needs_revision", "satisfied"})
	contains(t, string(r.lastRequest().Body), "total 42", "It is written.", "The title is missing.")
}

func TestAnAgentProgramsSessionIsCopiedAndEndedInMidTurn(t *testing.T) {
	t.Parallel()
	r := newRig(t, standin.Answer(standin.Bash("echo copied"))).serveACPAgent()
	s := r.sessionWith(onHarness("small", obj{"tools": list{toolset(obj{"name": "bash", "permission_policy": alwaysAsk})}}), nil, nil)
	s.send(message("Go."))
	s.untilAsked()

	imported := r.attach(r.do("POST "+importPath+r.environment(), s.export()).Get("id").Str)
	for _, copied := range []*session{s.fork(obj{}), imported} {
		copied.send(message("$ echo fine"))
		copied.send(confirmation(copied.untilAsked()[0], "allow"))
		equal(t, "a copy's result", said(copied.untilIdle("end_turn").of("agent.tool_result")), "fine\n")
	}
	has(t, r.post("/v1/sessions/"+s.id+"/archive", obj{}), obj{"status": "terminated"})
}
