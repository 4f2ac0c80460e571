//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/tidwall/gjson"
)

// guestPID returns the process of the session's running sandbox.
func (s *session) guestPID() int {
	s.t.Helper()
	pid := int(gjson.Get(readFile(s.t, filepath.Join(s.folder(), "lock")), "PID").Int())
	if !strings.HasPrefix(readFile(s.t, fmt.Sprintf("/proc/%d/cmdline", pid)), "wakeful-hand") {
		s.t.Fatal("the sandbox's lock file names no hand:", pid)
	}
	return pid
}

// signalGuest returns the pid that it signalled.
func (s *session) signalGuest(sig syscall.Signal) int {
	s.t.Helper()
	pid := s.guestPID()
	must(s.t, syscall.Kill(pid, sig))
	return pid
}

// isAlive takes a zombie for dead, since an orphan may never be reaped.
func isAlive(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && (!strings.Contains(string(status), "(zombie)") || !strings.Contains(string(status), "Threads:\t1\n"))
}

// startJob sets KEPT in the session's shell and leaves a job running there. It
// returns the job's marker.
func (s *session) startJob() string {
	s.t.Helper()
	job, marker := sleeper()
	s.turn("$ KEPT=yes; echo kept > file; " + job + " &")
	eventually(s.t, "the job to start", func() bool { return running(marker) })
	return marker
}

// gated is a command that notes each run, and then waits for a file named go.
const gated = "echo before; echo ran >> runs; until [ -e go ]; do sleep 0.02; done"

// startGated returns once a command that begins with gated is waiting.
func (s *session) startGated(rest string) {
	s.t.Helper()
	s.send(message("$ " + gated + rest))
	s.until(closes)
	eventually(s.t, "the command to start", func() bool {
		runs, _ := os.ReadFile(s.file("runs"))
		return len(runs) > 0
	})
}
