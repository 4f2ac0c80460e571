//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// A process is one run of the binary, as a test has it.
type process struct {
	t *testing.T
	*child
}

type child struct {
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// launch runs a program with exactly this environment, until the test ends.
func launch(t *testing.T, program string, env, args []string, adjust ...func(*exec.Cmd)) *process {
	t.Helper()
	p := spawn(t, program, env, args, adjust...)
	t.Cleanup(func() {
		p.signal(os.Kill)
		p.checkLog()
	})
	return p
}

// spawn is launch for a program that outlasts the test.
func spawn(t *testing.T, program string, env, args []string, adjust ...func(*exec.Cmd)) *process {
	t.Helper()
	p := &process{t: t, child: &child{cmd: exec.Command(program, args...), exited: make(chan struct{})}}
	p.cmd.Env = env
	p.cmd.Stdout = &p.stdout
	p.cmd.Stderr = &p.stderr
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a killed test runs no cleanup
	for _, change := range adjust {
		change(p.cmd)
	}
	must(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // the status stays in cmd
		close(p.exited)
	}()
	return p
}

// checkLog looks for a race or a panic, and shows the log if the test has failed.
func (p *process) checkLog() {
	log := p.stderr.String()
	if strings.Contains(log, "DATA RACE") || strings.Contains(log, "\ngoroutine ") {
		p.t.Error("the binary reported a race or a panic")
	}
	if p.t.Failed() {
		p.t.Logf("standard error of wakeful %s:\n%.20000s", p.cmd.Args[1], log)
	}
}

// signal sends a signal and returns the exit status that follows.
func (p *process) signal(sig os.Signal) int {
	p.t.Helper()
	_ = p.cmd.Process.Signal(sig) // it may have exited already
	return p.wait()
}

// wait returns the exit status.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatal("the process did not exit")
	}
	return p.cmd.ProcessState.ExitCode()
}

// await waits until the process has printed text, on either stream.
func (p *process) await(text string) {
	p.t.Helper()
	printed := func() bool { return strings.Contains(p.stdout.String()+p.stderr.String(), text) }
	eventually(p.t, "the output "+text, func() bool {
		select {
		case <-p.exited:
			return true
		default:
			return printed()
		}
	})
	if !printed() {
		p.t.Fatalf("the process exited without printing %q", text)
	}
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// sleeper returns a command that outlasts the test, and what tells its process
// from all others.
func sleeper() (command, marker string) {
	marker = fmt.Sprintf("600.%d%06d", os.Getpid(), sleepers.Add(1))
	return "sleep " + marker, marker
}

var sleepers atomic.Int32

// running reports whether any process has marker in its command line.
func running(marker string) bool {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); strings.Contains(string(line), marker) {
			return true
		}
	}
	return false
}
