//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/wakeful/wakeful/bench/internal/turns"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/sandbox/local"
)

const apiKey = "the-key-of-the-workflow-benchmark-0123456789"

// A server is one data directory, and the process that serves it now.
type server struct {
	program, dir, modelURL string

	process       *os.Process // nil while there is none
	exited        chan struct{}
	client        turns.Client
	peakMegabytes float64 // of all the processes that have been killed
}

func (s *server) path(names ...string) string { return filepath.Join(s.dir, filepath.Join(names...)) }

// start runs a new process, and waits until it listens.
func (s *server) start(ctx context.Context) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(s.path("log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(s.program, "serve", "--data", s.path("data"), "--listen", "127.0.0.1:0", "--sandbox", "local", "--sandbox-grace", "2m")
	cmd.Env = []string{"HOME=" + s.dir, "WAKEFUL_API_KEY=" + apiKey, "WAKEFUL_ANTHROPIC_API_KEY=stand-in", "WAKEFUL_ANTHROPIC_BASE_URL=" + s.modelURL}
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	banner, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	listens := make(chan string, 1)
	exited := make(chan struct{})
	s.process = cmd.Process
	s.exited = exited
	go func() {
		defer close(exited)
		for lines := bufio.NewScanner(banner); lines.Scan(); {
			if address, ok := strings.CutPrefix(lines.Text(), "Wakeful is listening on http://"); ok {
				listens <- address
			}
		}
		_ = cmd.Wait() // it is always killed
	}()
	select {
	case text := <-listens:
		address, err := net.ResolveTCPAddr("tcp", text)
		if err != nil {
			return err
		}
		s.client = turns.Dial(address, apiKey)
		return nil
	case <-exited:
		return fmt.Errorf("the server did not start:\n%s", s.logTail())
	case <-ctx.Done():
		return ctx.Err()
	}
}

// kill notes the process's peak memory, and ends it with SIGKILL.
func (s *server) kill() error {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Pid)) // a missing file has no figure
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes float64
	_, unread := fmt.Sscan(peak, &kilobytes)
	s.peakMegabytes = max(s.peakMegabytes, kilobytes*1024/1e6)
	_ = s.process.Kill() // it fails only if the process has ended
	<-s.exited
	s.process = nil
	if unread != nil {
		return errors.New("cannot read the server's peak memory")
	}
	return nil
}

// close ends the process, and the sandboxes that outlive it.
func (s *server) close(ctx context.Context) (err error) {
	if s.process != nil {
		err = s.kill()
	}
	dir := s.path("data", "sandboxes")
	entries, _ := os.ReadDir(dir) // a server that did not start has none
	if len(entries) == 0 {
		return err
	}
	provider, unopened := local.New(ctx, local.Config{Dir: dir, Unisolated: true})
	if unopened != nil {
		return errors.Join(err, unopened)
	}
	for i, entry := range entries {
		id := fmt.Sprint("left", i) // the name of a server's trial sandbox is no id
		if os.Rename(filepath.Join(dir, entry.Name()), filepath.Join(dir, id)) == nil {
			err = errors.Join(err, provider.Destroy(ctx, id))
		}
	}
	return err
}

// marks counts each line that a session's commands have written.
func (s *server) marks(sessionID string) (map[string]int, error) {
	text, err := os.ReadFile(s.path("data", "sandboxes", store.SandboxID(sessionID), "workspace", marksFile))
	counts := map[string]int{}
	for mark := range strings.FieldsSeq(string(text)) {
		counts[mark]++
	}
	return counts, err
}

func (s *server) logTail() string {
	log, _ := os.ReadFile(s.path("log")) // a missing log has no lines
	return string(log[max(0, len(log)-4000):])
}
