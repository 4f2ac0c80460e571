//go:build linux

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/testbin"
)

var buildStdioServer = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(programDir, "stdio")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	return testbin.Build(context.Background(), dir, "internal/testing/mcptest/stdioserver")
})

// stdioServer shows sandboxes a real stdio MCP server, and returns its path.
func (r *rig) stdioServer() string {
	r.t.Helper()
	program, err := buildStdioServer()
	must(r.t, err)
	r.env["WAKEFUL_SANDBOX_MOUNT"] = filepath.Dir(program)
	return program
}

// uses has the model call a tool of the server "local", and returns what the result says.
func (s *session) uses(tool, input string) string {
	s.t.Helper()
	return said(s.turn(">mcp__local__" + tool + " " + input).of("agent.mcp_tool_result"))
}

func TestAnAgentUsesAStdioServer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.obeys()
	site := r.site()
	program := r.stdioServer()
	vault, _ := r.serve().vaultWith(secretFor("TOKEN", "s3cr3t-of-the-api", "api."+here))
	s := r.sessionWith(withMCP("local", "stdio:API_TOKEN=$TOKEN "+program), limitedTo("api."+here), obj{"vault_ids": list{vault}})

	events := s.turn(`>mcp__local__count {}`)
	inOrder(t, events, wakes, "user.message", opens, "agent.mcp_tool_use", closes, "agent.mcp_tool_result", opens, "agent.thinking agent.message", closes, rests)
	has(t, events.of("agent.mcp_tool_use").last(), obj{"mcp_server_name": "local", "name": "count"})
	equal(t, "the first count", said(events.of("agent.mcp_tool_result")), "1")
	equal(t, "a disabled tool", len(r.offered("mcp__local__hidden")), 0)
	contains(t, r.lastRequest().System, "> Count before you draw.")

	s.send(message(`>mcp__local__ask {}`))
	s.send(confirmation(s.untilAsked()[0], "deny"))
	contains(t, said(s.untilIdle("end_turn").of("agent.mcp_tool_result")), "denied")
	equal(t, "the second count", s.uses("count", "{}"), "2")

	contains(t, s.uses("shell", `{"command":"echo $API_TOKEN"}`), "wakeful_placeholder_")
	echoed := s.uses("fetch", fmt.Sprintf(`{"url":%q}`, site.url("api", "/echo")))
	contains(t, strings.Join(site.drain(), "\n"), "s3cr3t-of-the-api")
	equal(t, "the secret in the echo", strings.Contains(echoed, "s3cr3t-of-the-api"), false)
	s.uses("fetch", fmt.Sprintf(`{"url":%q}`, site.url("other", "/echo")))
	equal(t, "requests to a host that is not allowed", len(site.drain()), 0)
	contains(t, strings.Join(s.audit(), "\n"), "sandbox refused")

	s.uses("grow", "{}")
	equal(t, "a new tool, within the turn", r.offered("mcp__local__grown"), []string{"mcp__local__grown"})

	// Both are larger than a sandbox's result may be.
	drawn := s.turn(`>mcp__local__draw {"size":800}`).of("agent.mcp_tool_result").last()
	has(t, drawn, obj{"content.0.type": "image", "content.0.source.media_type": "image/png"})
	contains(t, string(r.lastRequest().Body), drawn.Get("content.0.source.data").Str[:200])
	s.uses("long", `{"size":600000}`)
	contains(t, s.sh("cat ~/.wakeful/results/* | wc -c"), "600000")
}

func TestAStdioServerOutlivesWakefulButNotItsSandbox(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.obeys()
	program := r.stdioServer()
	s := r.serve().sessionWith(withMCP("local", "stdio:"+program+" 2026-07-28"), nil, nil)
	equal(t, "the first count", s.uses("count", "{}"), "1")

	begin := func(marker string) {
		s.send(message(fmt.Sprintf(`>mcp__local__shell {"command":"echo ran >>%s; until [ -e %[1]s.go ]; do sleep 0.02; done; cat %[1]s"}`, marker)))
		s.until(closes)
		s.awaitFile(marker)
	}
	begin("restart")
	r.restart(syscall.SIGKILL)
	s.reconnect()
	writeFile(t, s.file("restart.go"), "")
	equal(t, "the runs of a call across a restart", said(s.untilIdle("end_turn").of("agent.mcp_tool_result")), "ran\n")
	equal(t, "the count after a restart", s.uses("count", "{}"), "2")

	begin("interrupt")
	s.send(obj{"type": "user.interrupt"})
	events := s.untilIdle("end_turn")
	contains(t, said(events.of("agent.mcp_tool_result")), "interrupted")
	equal(t, "errors for an interrupt", len(events.of("session.error")), 0)
	equal(t, "the count after an interrupt", s.uses("count", "{}"), "3")

	s.uses("shell", `{"command":"echo kept >made"}`)
	fork := r.attach(r.cli("sessions", "fork", s.id))
	contains(t, fork.uses("shell", `{"command":"cat made"}`), "kept")

	begin("lost")
	s.signalGuest(syscall.SIGKILL)
	contains(t, said(s.untilIdle("end_turn").of("agent.mcp_tool_result")), "the sandbox was lost")
	equal(t, "the count in a new sandbox", s.uses("count", "{}"), "1")
	equal(t, "the runs of the lost call", readFile(t, s.file("lost")), "ran\n")
}

func TestAStoppedSandboxStartsOnlyForACallOfItsStdioServer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.obeys()
	program := r.stdioServer()
	s := r.serve("--sandbox-idle", "1s").sessionWith(withMCP("local", "stdio:echo >>starts; "+program), nil, nil)
	s.uses("count", "{}")
	contains(t, s.through("session.error").last().Get("error.message").Str, "--sandbox-idle")
	s.turn("Hello")
	equal(t, "the tools of a stopped server", r.offered("mcp__local__count"), []string{"mcp__local__count"})
	equal(t, "the starts", readFile(t, s.file("starts")), "\n")
	result := s.uses("count", "{}")
	equal(t, "the count after a stop", result[:1], "1")
	contains(t, result, "the sandbox was restarted")
}

func TestABrokenStdioServerCostsOnlyItsTools(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.obeys()
	program := r.stdioServer()
	s := r.serve().sessionWith(withMCP("local", "stdio:"+program, "missing", "stdio:no-such-server --flag"), nil, nil)
	events := s.turn(">mcp__local__count {}")
	failure := events.of("session.error").last()
	has(t, failure, obj{"error.type": "mcp_connection_failed_error", "error.mcp_server_name": "missing"})
	contains(t, failure.Get("error.message").Str, "status 127", "no-such-server: command not found")
	equal(t, "the other server's count", said(events.of("agent.mcp_tool_result")), "1")

	job, marker := sleeper()
	s.uses("shell", fmt.Sprintf(`{"command":%q}`, "setsid "+job+" >/dev/null 2>&1 &"))
	eventually(t, "the server's child to start", func() bool { return running(marker) })
	s.sh(`echo 'read; echo Welcome; cd /; export FROM=profile' >~/.profile`)
	contains(t, s.uses("crash", "{}"), "exited with status 1", "out of luck", "unknown")
	eventually(t, "the server's child to end", func() bool { return !running(marker) })
	contains(t, s.uses("count", "{}"), "was started again for this call")
	equal(t, "the count after a crash", s.uses("count", "{}"), "2")
	contains(t, s.uses("shell", `{"command":"echo $FROM $PWD"}`), "profile /workspace")

	for url, words := range map[string]string{"stdio:": "must have a command", "stdio://npx": "must have a command", "npx server": "stdio:npx"} {
		body := withMCP("local", url)
		body["name"] = "tester"
		body["model"] = claude
		r.refuses(400, words, "POST /v1/agents", body)
	}
}

func TestStdioServersStartAfterTheirFilesArrive(t *testing.T) {
	t.Parallel()
	needPrograms(t, "git")
	r := team(t)
	site := r.site()
	site.acceptGitToken("a-token")
	program := r.stdioServer()
	r.serve()
	resources := list{
		obj{"type": "github_repository", "url": site.repository("one"), "authorization_token": "a-token", "mount_path": "/workspace/one"},
		mounted(r.upload("serve.sh", program), "serve.sh"),
	}
	agent := withMCP("local", "stdio:test -e one/version && bash /mnt/session/uploads/serve.sh")
	agent["multiagent"] = obj{"type": "coordinator", "agents": list{obj{"type": "self"}}}
	s := r.sessionWith(agent, nil, obj{"resources": resources})
	events := s.turn(">mcp__local__count {}")
	equal(t, "the errors", strings.Join(events.of("session.error").each("error.message"), "\n"), "")
	equal(t, "the primary thread's count", said(events.of("agent.mcp_tool_result")), "1")
	report := s.turn(delegate("tester", ">mcp__local__count {}")).of("agent.thread_message_received")
	equal(t, "a child's count, on the same process", report.texts(), []string{"2"})

	onWorker := r.attach(r.create("/v1/sessions", obj{
		"agent":          r.agent("remote", withMCP("local", "stdio:"+program)),
		"environment_id": r.create("/v1/environments", obj{"name": "own", "config": selfHosted["config"]}),
	}))
	contains(t, onWorker.turn("Hello").of("session.error").last().Get("error.message").Str, "self-hosted worker")
}

func TestASlowStdioServerCanBeInterruptedOrAwaitedAcrossARestart(t *testing.T) {
	t.Parallel()
	r := team(t)
	program := r.stdioServer()
	s := r.serve().sessionWith(withMCP("local", "stdio:"+gated+"; "+program), nil, nil)
	started := func(runs string) {
		s.awaitFile("runs")
		eventually(t, "the server to start", func() bool { return readFile(t, s.file("runs")) == runs })
	}
	s.send(message("Hello"))
	started("ran\n")
	s.send(obj{"type": "user.interrupt"})
	equal(t, "errors for an interrupt", len(s.untilIdle("end_turn").of("session.error")), 0)

	s.send(message(">mcp__local__count {}"))
	started("ran\nran\n")
	r.restart(syscall.SIGKILL)
	s.reconnect()
	writeFile(t, s.file("go"), "")
	equal(t, "the count", said(s.untilIdle("end_turn").of("agent.mcp_tool_result")), "1")
	equal(t, "the starts", readFile(t, s.file("runs")), "ran\nran\n")
}

func TestAProjectsServersRunOnlyIfApproved(t *testing.T) {
	t.Parallel()
	needPrograms(t, "git", "tar")
	r, dir := newRig(t), t.TempDir()
	r.obeys()
	program := r.stdioServer()
	r.env["MINE"] = "the-users-own"
	r.serve()
	writeFile(t, filepath.Join(dir, "serve.sh"), `exec "$1"`)
	writeFile(t, filepath.Join(dir, ".mcp.json"), fmt.Sprintf(`{"mcpServers": {
		"local": {"command": "bash", "args": ["${CLAUDE_PROJECT_DIR}/serve.sh", %q], "env": {"WORD": "${MINE:-it's unset}"}},
		"socket": {"type": "ws", "url": "wss://example.com"}}}`, program))
	const task = `>mcp__local__shell {"command":"echo \"[$WORD]\""}`
	run := []string{"run", "--model", claude, "--dir", dir, "--once", "--out", t.TempDir(), task}
	servers := func() int { return len(r.all("/v1/sessions")[0].Get("agent.mcp_servers").Array()) }

	_, notes := r.piped("", 0, run...)
	contains(t, notes, "nobody approved it", `its type is "ws"`)
	equal(t, "the servers in a pipe", servers(), 0)
	contains(t, r.cli(append(run, "--mcp", "local")...), "[it's unset]")
	contains(t, r.cliFails(append(run, "--mcp", "other")...), `no server named "other"`)

	for answer, want := range map[string]int{"": 0, "y": 1} {
		term := r.atTerminal(run...)
		term.expect("runs this in the sandbox", "serve.sh", "Use it? [y/N]")
		term.press(answer + "\r")
		equal(t, "the exit status", term.wait(), 0)
		equal(t, "the servers after the answer "+answer, servers(), want)
	}
}
