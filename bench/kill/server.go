//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/internal/testing/storetest"
)

// A server is one data directory, and the process that serves it now.
type server struct {
	dir, program string
	flags, env   []string
	link         *storetest.Proxy // to the database, if there are other nodes

	life    int // how many processes there have been
	cmd     *exec.Cmd
	ready   chan struct{} // closed when it listens
	exited  chan struct{}
	address atomic.Pointer[string] // nil while it does not listen
}

func (s *server) path(name string) string { return filepath.Join(s.dir, name) }

// modelKey differs for each process, so that a late request from a killed process is not
// mistaken for one from its successor.
func (s *server) modelKey() string { return fmt.Sprint(filepath.Base(s.dir), "-", s.life) }

// start runs a new process, and does not wait for it to listen.
func (s *server) start() error {
	log, err := os.OpenFile(s.path("log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()

	s.life++
	cmd := exec.Command(s.program, append([]string{"serve", "--data", s.path("data"), "--listen", "127.0.0.1:0"}, s.flags...)...)
	cmd.Env = append([]string{"HOME=" + s.dir, "WAKEFUL_ANTHROPIC_API_KEY=" + s.modelKey()}, s.env...)
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	banner, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	ready, exited := make(chan struct{}), make(chan struct{})
	s.cmd = cmd
	s.ready = ready
	s.exited = exited
	go func() {
		defer close(exited)
		for lines := bufio.NewScanner(banner); lines.Scan(); {
			if address, ok := strings.CutPrefix(lines.Text(), "Wakeful is listening on http://"); ok {
				s.address.Store(&address)
				close(ready)
			}
		}
		s.address.Store(nil)
		_ = cmd.Wait() // the status stays in cmd
	}()
	return nil
}

// await waits until the process listens.
func (s *server) await(ctx context.Context) error {
	select {
	case <-s.ready:
		return nil
	case <-s.exited:
		return fmt.Errorf("the server did not start:\n%s", s.loggedProblems())
	case <-time.After(patience):
		return fmt.Errorf("the server has not started after %s", patience)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// kill ends the process, and fails if it had ended by itself.
func (s *server) kill() error {
	if s.cmd == nil {
		return nil
	}
	s.address.Store(nil)
	_ = s.cmd.Process.Kill() // the status tells
	<-s.exited
	if state := s.cmd.ProcessState; state.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		return errors.New("the server ended by itself: " + state.String())
	}
	return nil
}

// drain has the process stop in good order.
func (s *server) drain() error {
	s.address.Store(nil)
	_ = s.cmd.Process.Signal(syscall.SIGTERM) // the status tells
	select {
	case <-s.exited:
	case <-time.After(patience):
		return fmt.Errorf("the server has not stopped after %s", patience)
	}
	state := s.cmd.ProcessState
	s.cmd = nil
	if !state.Success() {
		return errors.New("the server did not stop cleanly: " + state.String())
	}
	return nil
}

// loggedProblems returns the processes' latest warnings and errors. It leaves out failed
// actions, which the trial causes on purpose and which the sessions' events show.
func (s *server) loggedProblems() string {
	log, _ := os.ReadFile(s.path("log")) // a missing log has none
	var lines []string
	for line := range strings.Lines(string(log)) {
		if !strings.Contains(line, " level=INFO ") && !strings.Contains(line, `msg="an action failed"`) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines[max(0, len(lines)-30):], "")
}
