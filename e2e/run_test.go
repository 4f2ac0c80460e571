//go:build linux

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// sandboxAlive reports whether a hand still holds its sandbox's lock.
func (r *rig) sandboxAlive() bool {
	r.t.Helper()
	return slices.ContainsFunc(r.sandboxes(), func(folder string) bool {
		lock, err := os.Open(filepath.Join(folder, "lock"))
		must(r.t, err)
		defer lock.Close()
		return syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
	})
}

func TestRunWithNoServerAndNoKey(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.env["WAKEFUL_ANTHROPIC_API_KEY"] = ""
	sleep, marker := sleeper()
	run := r.wakeful("run", "$ "+sleep+" & echo $((6 * 7))")
	equal(t, "the exit status", run.wait(), 0)
	contains(t, run.stdout.String(), "42")
	contains(t, run.stderr.String(), "scripted", "no AI", "WAKEFUL_ANTHROPIC_API_KEY", "bash")
	equal(t, "the sandboxes made", len(r.sandboxes()), 1)
	equal(t, "a process is left", r.sandboxAlive() || running(marker), false)
	equal(t, "the sessions kept", r.serve().all("/v1/sessions").each("status"), []string{"idle"})
}

func TestRunUsesClaudeIfThereIsAKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, says("Said once, though it was previewed."))
	run := r.wakeful("run", "say", "something")
	equal(t, "the exit status", run.wait(), 0)
	equal(t, "standard output", run.stdout.String(), "Said once, though it was previewed.\n")
	lacks(t, run.stderr.String(), "no AI")
	contains(t, r.lastRequest().Model, "claude-")
	equal(t, "the task", r.lastRequest().LastUserText(), "say something")
}

func TestRunUsesARunningServer(t *testing.T) {
	t.Parallel()
	r := start(t)
	beside := r.wakeful("run", "--model", "claude-haiku-5-5", "$ echo beside")
	equal(t, "the exit status", beside.wait(), 0)
	equal(t, "standard output", beside.stdout.String(), "beside\n")

	elsewhere := newRig(t)
	elsewhere.env["WAKEFUL_API_KEY"] = r.key
	equal(t, "the exit status with --url", elsewhere.wakeful("run", "--url", r.url, "--model", claude, "afar").wait(), 0)
	equal(t, "the server's sessions", r.all("/v1/sessions").each("agent.model.id"), []string{claude, "claude-haiku-5-5"})
	equal(t, "the agents that runs share", len(r.all("/v1/agents")), 1)

	elsewhere.env["WAKEFUL_API_KEY"] = "wrong"
	refused := elsewhere.wakeful("run", "--url", r.url, "afar")
	equal(t, "the exit status with a wrong key", refused.wait(), 1)
	contains(t, refused.stderr.String(), "API key")
}

func TestCtrlCInterruptsARun(t *testing.T) {
	t.Parallel()
	sleep, marker := sleeper()
	r := newRig(t, calls("bash", obj{"command": sleep}))
	run := r.wakeful("run", "wait")
	eventually(t, "the command to start", func() bool { return running(marker) })
	equal(t, "a sandbox runs", r.sandboxAlive(), true)

	equal(t, "the exit status", run.signal(os.Interrupt), 1)
	contains(t, run.stderr.String(), "interrupted")
	equal(t, "a process is left", r.sandboxAlive() || running(marker), false)
	history := r.serve().attach(r.all("/v1/sessions").ids()[0]).history()
	inOrder(t, history[len(history)-5:], "agent.tool_result user.interrupt", rests)
}

func TestARunThatFailsSaysWhy(t *testing.T) {
	t.Parallel()
	refusal := says("No.")
	refusal.Stop = "refusal"
	refusal.Explanation = "That is not allowed."
	r := newRig(t, refusal, standin.Fail(http.StatusBadRequest, "The service objects."))
	for _, tc := range []struct {
		args []string
		want string
	}{
		{[]string{"run"}, "task"},
		{[]string{"run", "--engine", "x", "task"}, "--engine"},
		{[]string{"run", "task"}, "That is not allowed."},
		{[]string{"run", "task"}, "The service objects."},
	} {
		run := r.wakeful(tc.args...)
		equal(t, "the exit status for "+tc.want, run.wait(), 1)
		contains(t, run.stderr.String(), tc.want)
	}
}

func TestRunKeepsControlCharactersFromTheTerminal(t *testing.T) {
	t.Parallel()
	const styled = "plain \x1b[1m bold \a \r \u009b \u202e end"
	r := newRig(t, calls("bash", obj{"command": "echo '" + styled + "'"}), says(styled))
	run := r.wakeful("run", "go")
	equal(t, "the exit status", run.wait(), 0)
	for _, shown := range []string{run.stdout.String(), run.stderr.String()} {
		contains(t, shown, "plain", "bold", "end")
		lacks(t, shown, "\x1b", "\a", "\r", "\u009b", "\u202e")
	}
}

func TestRunRefusesServerFlagsWhenAServerRuns(t *testing.T) {
	t.Parallel()
	run := start(t).wakeful("run", "--sandbox-memory", "1GiB", "hi")
	equal(t, "the exit status", run.wait(), 1)
	contains(t, run.stderr.String(), "--sandbox-memory would have no effect")
}

func TestRunLeavesOtherUnfinishedTurnsToTheNextServer(t *testing.T) {
	t.Parallel()
	cut, _ := held(says("never finished"))
	r := start(t, cut)
	s := r.session()
	s.send(message("hello"))
	s.until(opens)
	r.awaitRequests(1)
	r.server.signal(syscall.SIGKILL)

	// With no key, this server would fail the other session's turn.
	r.env["WAKEFUL_ANTHROPIC_API_KEY"] = ""
	equal(t, "the exit status", r.wakeful("run", "$ true").wait(), 0)
	r.env["WAKEFUL_ANTHROPIC_API_KEY"] = modelKey
	r.serve()
	s.reconnect()
	contains(t, s.untilIdle("end_turn").answer(), "hello")
}
