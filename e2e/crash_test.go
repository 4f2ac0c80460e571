//go:build linux

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

var endings = []os.Signal{os.Kill, syscall.SIGTERM}

func TestATurnSurvivesARestartDuringAModelRequest(t *testing.T) {
	t.Parallel()
	for _, sig := range endings {
		t.Run(sig.String(), func(t *testing.T) {
			t.Parallel()
			reply, _ := held(says("Never finished."))
			r := start(t, reply, says("Back again."))
			s := r.session()
			s.send(message("hello"))
			before := s.until(opens)
			r.awaitRequests(1)
			s.send(message("acknowledged just before the end"))

			r.restart(sig)
			r.awaitRequests(2) // with no client's help
			s.reconnect()
			events := slices.Concat(before, s.untilIdle("end_turn"))
			equal(t, "the history", s.history().raw(), events.raw())
			equal(t, "the messages", events.of("user.message").texts(), []string{"hello", "acknowledged just before the end"})
			equal(t, "the first words", events.of("agent.message").texts()[0], "Back again.")
			equal(t, "the spans closed", events.of(closes).each("model_request_start_id"), events.of(opens).ids())
			equal(t, "the errors", events.of("session.error").raw(), []string{})
			s.stillWorks()
		})
	}
}

func TestACommandRunsOnceAcrossARestart(t *testing.T) {
	t.Parallel()
	output := []string{"before"}
	for i := range 2000 {
		output = append(output, fmt.Sprint(i+1))
	}
	for _, sig := range endings {
		for when, unattended := range map[string]bool{"under the next server": false, "with no server": true} {
			t.Run(fmt.Sprint(sig, " and ending ", when), func(t *testing.T) {
				t.Parallel()
				r := start(t)
				s := r.session()
				job := s.startJob()
				hand := s.guestPID()
				s.startGated("; seq 2000; touch done")

				status := r.server.signal(sig)
				if sig == syscall.SIGTERM {
					equal(t, "the exit status", status, 0)
					lacks(t, r.server.stderr.String(), "level=WARN", "level=ERROR")
				}
				if unattended {
					writeFile(t, s.file("go"), "")
					s.awaitFile("done")
				}
				r.serve()
				writeFile(t, s.file("go"), "")
				r.awaitRequests(4) // with no client's help
				s.reconnect()
				events := s.untilIdle("end_turn")
				inOrder(t, events, "agent.tool_result", opens, "agent.thinking agent.message", closes, rests)
				has(t, events[0], obj{"is_error": false, "content.#.text": list{strings.Join(output, "\n") + "\n"}})
				equal(t, "the runs", readFile(t, s.file("runs")), "ran\n")
				equal(t, "the hand", s.guestPID(), hand)
				equal(t, "the job is alive", running(job), true)
				equal(t, "the shell's variable and jobs", s.turn("$ echo $KEPT $(jobs -rp | wc -l)").answer(), "yes 1")
			})
		}
	}
}

func TestAnInterruptAcknowledgedJustBeforeAKillTakesEffect(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	command, marker := sleeper()
	s.send(message("$ " + command + "; touch late"))
	s.until(closes)
	eventually(t, "the command to start", func() bool { return running(marker) })

	// Frozen, the hand keeps this server from finishing the job.
	s.signalGuest(syscall.SIGSTOP)
	acknowledged := s.send(interrupt)
	r.restart(os.Kill)
	s.signalGuest(syscall.SIGCONT)
	s.reconnect()
	events := s.untilIdle("end_turn")
	inOrder(t, events, "agent.tool_result user.interrupt", rests)
	contains(t, events.texts()[0], "interrupted")
	equal(t, "the interrupt", events.of("user.interrupt").ids(), acknowledged.ids())
	equal(t, "the command is alive at idle", running(marker), false)
	s.stillWorks()
	equal(t, "the file was made", exists(s.file("late")), false)
}

func TestASandboxThatNoServerClaimsEndsByItself(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve("--sandbox-grace", "3s")
	s := r.session()
	job := s.startJob()
	hand := s.guestPID()
	r.server.signal(os.Kill)
	eventually(t, "the sandbox to end", func() bool { return !isAlive(hand) && !running(job) })

	r.serve()
	s.reconnect()
	result := s.turn("$ cat file; echo \"[$KEPT]\"").of("agent.tool_result").last()
	has(t, result, obj{"is_error": false, "content.0.text": "kept\n[]\n"})
	contains(t, result.Get("content.1.text").Str, "restarted", "variables")
	s.stillWorks()
}

func TestDeletingASessionRemovesItsProcessesAndFiles(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ killBefore, killAfter bool }{
		"undisturbed":                  {},
		"an earlier server's sandbox":  {killBefore: true},
		"a kill right after the reply": {killAfter: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t)
			s, neighbour := r.session(), r.session()
			job, neighboursJob := s.startJob(), neighbour.startJob()
			hand := s.guestPID()
			if tc.killBefore {
				r.restart(os.Kill)
			}
			r.do("DELETE "+s.path, nil)
			if tc.killAfter {
				r.restart(os.Kill)
			}
			eventually(t, "the sandbox to go", func() bool { return !exists(s.folder()) })
			equal(t, "a process is left", isAlive(hand) || running(job), false)
			r.refuses(404, s.id, "GET "+s.path, nil)

			equal(t, "the neighbour's job is alive", running(neighboursJob), true)
			neighbour.reconnect()
			neighbour.stillWorks()
		})
	}
}

func TestASandboxLostDuringACallBecomesAToolError(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		sig      syscall.Signal
		noServer bool
	}{
		"killed":                {sig: syscall.SIGKILL},
		"frozen":                {sig: syscall.SIGSTOP},
		"killed with no server": {sig: syscall.SIGKILL, noServer: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			needIsolation(t) // or the commands would outlive a killed hand
			r := start(t)
			s := r.session()
			job := s.startJob()
			s.startGated("\n$ cat file runs; echo \"[$KEPT]\"")
			if tc.noServer {
				r.server.signal(os.Kill)
			}
			hand := s.signalGuest(tc.sig)
			if tc.noServer {
				r.serve()
				s.reconnect()
			}

			lost := s.until("agent.tool_result").last()
			has(t, lost, obj{"is_error": true})
			contains(t, lost.Get("content.0.text").Str, "outcome of this call is unknown", "variables", "background processes")
			equal(t, "a process is left", isAlive(hand) || running(job), false)
			events := s.untilIdle("end_turn")
			equal(t, "the next call's result", events.of("agent.tool_result").texts(), []string{"kept\nran\n[]\n"})
			contains(t, events.answer(), lost.Get("content.0.text").Str) // so the model was told
			s.stillWorks()
		})
	}
}

func TestASandboxKilledBetweenCallsCostsNoCall(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	second, release := held(standin.Answer(standin.Bash("echo ran >> runs; cat file runs")))
	r := start(t, standin.Answer(standin.Bash("echo kept > file")), second)
	s := r.session()
	s.send(message("go"))
	s.until("agent.tool_result")
	r.awaitRequests(2)
	hand := s.signalGuest(syscall.SIGKILL)
	eventually(t, "the sandbox to end", func() bool { return !isAlive(hand) })

	release()
	result := s.untilIdle("end_turn").of("agent.tool_result").last()
	has(t, result, obj{"is_error": false, "content.0.text": "kept\nran\n"})
	contains(t, result.Get("content.1.text").Str, "restarted", "variables")
	s.stillWorks()
}
