//go:build linux

package stdiomcp

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/guest/stdio"
)

// startBash starts a command as a guest would, less the guest's hold on its own process.
func startBash(command string) (stdio.Process, error) {
	stdin, toStdin, _ := os.Pipe()
	fromStdout, stdout, _ := os.Pipe()
	fromStderr, stderr, _ := os.Pipe()
	defer stdin.Close()
	defer stdout.Close()
	defer stderr.Close()
	cmd := exec.Command("bash", "-c", command) //nolint:noctx // Kill ends it
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err := cmd.Start()
	wait := sync.OnceValue(func() int {
		_ = cmd.Wait()
		return cmd.ProcessState.ExitCode()
	})
	kill := func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return stdio.Process{Stdin: toStdin, Stdout: fromStdout, Stderr: fromStderr, Wait: wait, Kill: kill}, err
}

func newServers(t *testing.T, timeouts Timeouts) *Servers {
	s := New(startBash, timeouts)
	t.Cleanup(func() {
		for _, sl := range s.recent {
			if sl.client != nil {
				sl.client.stop(nil)
			}
		}
	})
	return s
}

// greets is a script that completes the handshake, and reads the next request.
const greets = `read; echo '{"id":1,"result":{"protocolVersion":"2024-11-05"}}'; read; read; `

func callOf(command string) *Call {
	return &Call{Server: Server{Name: "s", Command: command}, Tool: "t", Arguments: json.RawMessage("{}")}
}

func TestServersThatMisbehave(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		command, want string
		sent          bool
		timeouts      Timeouts
	}{
		"exits at once":     {command: "echo usage; echo 'no key' >&2; exit 3", want: "status 3\nIts standard output has text that is not MCP, which ends:\nusage\nIts standard error ends:\nno key"},
		"never greets":      {command: "sleep 100", want: "of its start, and was stopped", timeouts: Timeouts{Start: 100 * time.Millisecond}},
		"unknown version":   {command: `read; echo '{"id":1,"result":{"protocolVersion":"1999"}}'; sleep 100`, want: `does not: "1999"`},
		"hangs in a call":   {command: "echo stuck >&2; " + greets + "sleep 100", want: "was stopped\nIts standard error ends:\nstuck", sent: true, timeouts: Timeouts{Start: time.Minute, Call: 500 * time.Millisecond}},
		"endless line":      {command: greets + "cat /dev/zero", want: "over the limit of 16 MiB", sent: true},
		"floods its output": {command: greets + "yes $(printf %04000d 0)", want: "over 32 MiB", sent: true},
		"floods its errors": {command: greets + "yes again >&2", want: "again\nagain", sent: true},
		"leaves a child":    {command: greets + "sleep 100 & exit 4", want: "status 4", sent: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if tc.timeouts == (Timeouts{}) {
				tc.timeouts = DefaultTimeouts
			}
			s := newServers(t, tc.timeouts)
			answer := s.call(t.Context(), "session", callOf(tc.command))
			if !strings.Contains(answer.Failure, tc.want) || answer.Sent != tc.sent || len(answer.Failure) > 3*stdio.MaxTail {
				t.Errorf("got %+v, want %q and sent %t", answer, tc.want, tc.sent)
			}
			if cl := s.recent[0].client; cl != nil && cl.alive() {
				t.Error("the server still runs")
			}
		})
	}
}

func TestAServersOwnRequestsAreAnswered(t *testing.T) {
	t.Parallel()
	const asks = `echo '{"id":"a","method":"ping"}'; read -r ping; echo '{"id":2,"method":"roots/list"}'; read -r roots; `
	answer := newServers(t, DefaultTimeouts).call(t.Context(), "session", callOf(greets+asks+`echo "{\"id\":2,\"result\":[$ping,$roots]}"`))
	if got := string(answer.Result); !strings.Contains(got, `"id":"a","result":{}`) || !strings.Contains(got, "-32601") {
		t.Errorf("got %s and the failure %q", got, answer.Failure)
	}
}

func TestEachSessionHasItsOwnProcessUpToTheLimit(t *testing.T) {
	t.Parallel()
	s := newServers(t, DefaultTimeouts)
	call := callOf(greets + `echo "{\"id\":2,\"result\":$$}"; sleep 100`)
	pids := map[string]bool{}
	var first *client
	for i := range maxServers + 1 {
		pids[string(s.call(t.Context(), fmt.Sprint(i), call).Result)] = true
		if i == 0 {
			first = s.recent[0].client
		}
	}
	<-first.closed
	if len(pids) != maxServers+1 || len(s.recent) != maxServers {
		t.Errorf("%d processes have answered, and %d are kept", len(pids), len(s.recent))
	}
}
