package demo

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/sandbox/local"
)

const demoModel = "scripted/demo"

// A demoServer is a `wakeful serve` in a child process, with a client of it.
// All that it keeps lies under dir.
type demoServer struct {
	*client.Connection
	dir, sandbox string
	isolation    string // in its own words

	cmd *exec.Cmd
}

func (s *demoServer) data() string      { return filepath.Join(s.dir, "data") }
func (s *demoServer) sandboxes() string { return filepath.Join(s.data(), "sandboxes") }
func (s *demoServer) pid() int          { return s.cmd.Process.Pid }

// start returns once the server listens, or with its reason for not starting.
func (s *demoServer) start(ctx context.Context, script string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	scriptFile := filepath.Join(s.dir, "demo.yaml")
	if err := os.WriteFile(scriptFile, []byte(script), 0o600); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, "serve", "--data", s.data(), "--listen", "127.0.0.1:0",
		"--script", scriptFile, "--sandbox", s.sandbox, "--sandbox-grace", "1m")
	// A server that is asked to stop during start-up still removes its trial sandbox.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	var log strings.Builder
	cmd.Env = []string{"HOME=" + s.dir}
	cmd.Stderr = &log
	cmd.SysProcAttr = demoChild()
	banner, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start a server: %w", err)
	}
	s.cmd = cmd

	s.isolation = bannerLine(banner, "Sandbox")
	if s.isolation == "" {
		exit := cmd.Wait()
		return errors.New(cmp.Or(strings.TrimPrefix(strings.TrimSpace(log.String()), "wakeful: "), fmt.Sprint("the server did not start: ", exit)))
	}
	address, err := datadir.ReadAddress(s.data())
	if err != nil {
		return err
	}
	key, err := datadir.Key(s.data())
	s.Connection = client.Dial(address.URL, key)
	return err
}

// bannerLine reads as far as the line with a label, and returns the rest of it.
func bannerLine(banner io.Reader, label string) string {
	for lines := bufio.NewScanner(banner); lines.Scan(); {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(lines.Text()), label); ok {
			return strings.TrimSpace(rest)
		}
	}
	return ""
}

// kill sends SIGKILL, and says how the process ended.
func (s *demoServer) kill() string {
	_ = s.cmd.Process.Kill() // it may have ended already
	_ = s.cmd.Wait()         // the status stays in cmd
	return strings.TrimPrefix(s.cmd.ProcessState.String(), "signal: ")
}

// remove ends the server and the sandbox that outlives it, and removes their files.
func (s *demoServer) remove(ctx context.Context) error {
	if s.cmd != nil {
		s.kill()
	}
	folders, _ := fs.Glob(os.DirFS(s.sandboxes()), "sbx_*") // the pattern is well formed
	for _, folder := range folders {
		provider, err := local.New(ctx, local.Config{Dir: s.sandboxes(), Unisolated: true})
		if err == nil {
			err = provider.Destroy(ctx, folder)
		}
		if err != nil {
			return errors.Join(fmt.Errorf("end the demo's sandbox: %w", err), os.RemoveAll(s.dir))
		}
	}
	return os.RemoveAll(s.dir)
}
