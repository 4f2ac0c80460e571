//go:build linux

package e2e

import (
	"regexp"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

func TestCLIHoldsAConversationOnATerminal(t *testing.T) {
	t.Parallel()
	first, release := held(standin.Answer(standin.Say("Streaming \x1b]0;title\a on."), standin.Bash("echo $((6 * 7))")))
	r := start(t, first, says("That is refused."))
	term := r.atTerminal("run", "--ask", "--model", claude, "begin")

	// A yes that is typed before the question does not answer it.
	term.expect("Streaming")
	term.press("y\r")
	term.expect("y\r\n")
	release()
	term.expect("on.", "command: echo $((6 * 7))", "Allow?")
	term.press("not now\r")
	term.expect("That is refused.", "the turn is over", "> ")

	sleep, marker := sleeper()
	term.press("$ " + sleep + "\r")
	term.expect("Allow?")
	term.press("y\r")
	eventually(t, "the command to start", func() bool { return running(marker) })
	term.expect("working for ", "s, $0.")
	term.press(ctrlC)
	term.expect("interrupting", "> ")
	equal(t, "the command runs on", running(marker), false)
	term.press(ctrlD)
	term.expect("wakeful sessions attach sesn_")
	equal(t, "the exit status", term.wait(), 0)
	lacks(t, term.screen.String(), "\x1b]0", "\a")

	s := r.attach(r.all("/v1/sessions").ids()[0])
	equal(t, "the verdicts", s.history().of("user.tool_confirmation").each("[result,deny_message]"), []string{`["deny","not now"]`, `["allow"]`})

	again := r.atTerminal("sessions", "attach", "last")
	again.expect("> begin", "That is refused.", "(interrupt)", "Ctrl-D", "> ")
	_, marker = sleeper()
	again.press("$ sleep " + marker + "\r")
	again.expect("Allow?")
	equal(t, "the exit status after SIGTERM", again.signal(syscall.SIGTERM), 1)
	has(t, s.history().last(), obj{"stop_reason.type": "end_turn"})
}

func TestCLIInAPipePrintsOnlyTheAnswer(t *testing.T) {
	t.Parallel()
	r := newRig(t, standin.Answer(standin.Say("Let me look."), standin.Bash("echo looked")), says("The answer."))
	stdout, stderr := r.piped("\ufeffthe diff\n", 0, "run", "Review this")
	equal(t, "standard output", stdout, "The answer.\n")
	equal(t, "the task", r.model.Requests()[0].LastUserText(), "Review this\n\nthe diff")
	contains(t, stderr, "Let me look.", "→ bash echo looked")
	if !regexp.MustCompile(`\[[\dms.]+s\] the turn is over; .* tokens in, \d+ out, \$\d\.\d\d`).MatchString(stderr) {
		t.Fatal("no time and cost in", stderr)
	}

	// With nobody to ask, the call waits for a later command, which has a server of its own too.
	contains(t, r.cliFails("run", "--ask", "$ echo $((6 * 7))"), "no terminal", "approve")
	contains(t, r.cliFails("sessions", "send", "last", "hello"), "wakeful sessions approve")
	equal(t, "the answer once approved", r.cli("sessions", "approve", "last"), "42")
}

func TestCLIFailsWhenAnotherClientInterruptsTheTurn(t *testing.T) {
	t.Parallel()
	r := start(t)
	sleep, marker := sleeper()
	run := r.wakeful("run", "--model", "scripted", "$ "+sleep)
	run.await("→ bash sleep " + marker)
	r.cli("sessions", "interrupt", "--wait", "last")
	equal(t, "the exit status", run.wait(), 1)
	contains(t, run.stderr.String(), "the turn was interrupted")
	equal(t, "the next turn's answer", r.cli("sessions", "send", "--wait", "last", "$ echo $((6 * 7))"), "42")
}

func TestCLIKeepsPastedLinesTogether(t *testing.T) {
	t.Parallel()
	first, release := held(says("Got it."))
	r := start(t, first, says("And that."))
	term := r.atTerminal("run", "--model", claude)
	term.expect("Task: ")
	term.press("Explain " + pasted("one\rtwo\r\n\rthree") + "\r")
	term.expect("Got")
	equal(t, "the task", r.lastRequest().LastUserText(), "Explain one\ntwo\n\nthree")

	// With no prompt up, a terminal does not mark a paste.
	term.press("four\rfive\r")
	term.expect("five\r\n")
	release()
	term.expect("And that.")
	equal(t, "the reply", r.lastRequest().LastUserText(), "four\nfive")
}
