package local

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/local/internal/instance"
)

// serverVariable holds a Config, and makes the test binary play a server.
const serverVariable = "LOCAL_TEST_SERVER"

func TestMain(m *testing.M) {
	if cfg := os.Getenv(serverVariable); cfg != "" {
		if err := playServer(cfg); err != nil {
			fmt.Println(strings.ReplaceAll(err.Error(), "\n", " "))
		}
		syscall.Exit(0)
	}
	// The tests mostly wait, so more can run at once than there are cores.
	_ = flag.Set("test.parallel", "8")
	os.Exit(m.Run())
}

// playServer provisions the sandbox "box", prints its instance, and waits for
// its input to end. Its argument names an obstacle to put in its own way.
func playServer(encoded string) error {
	var cfg Config
	if err := json.Unmarshal([]byte(encoded), &cfg); err != nil {
		return err
	}
	if len(os.Args) > 1 {
		if err := obstacles[os.Args[1]](); err != nil {
			return err
		}
	}
	p, err := New(context.Background(), cfg)
	if err != nil {
		return err
	}
	h, err := p.Provision(context.Background(), sandbox.Spec{ID: "box"})
	if err != nil {
		return err
	}
	fmt.Println(h.Instance())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// A server is a process that runs playServer.
type server struct {
	*exec.Cmd
	output *bufio.Reader
}

func startServer(t *testing.T, cfg Config, adjust func(*exec.Cmd)) server {
	t.Helper()
	encoded, err := json.Marshal(cfg)
	must(t, err)
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = []string{serverVariable + "=" + string(encoded), "SERVER_SECRET=canary"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err = cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	if adjust != nil {
		adjust(cmd)
	}
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return server{cmd, bufio.NewReader(stdout)}
}

func (s server) line(t *testing.T) string {
	t.Helper()
	line, err := s.output.ReadString('\n')
	must(t, err)
	return strings.TrimSpace(line)
}

// namespacesAllowed asks the kernel and not this package, so that a bug in the
// package fails the tests and does not skip them.
var namespacesAllowed = sync.OnceValue(func() bool {
	cmd := exec.Command("unshare", "--user", "--map-root-user", "--mount", "--pid", "--net", "--fork", "--mount-proc", "true")
	cmd.Env = []string{}
	return cmd.Run() == nil
})

// open returns a provider whose sandboxes end with the test.
func open(t testing.TB, cfg Config) *Provider {
	t.Helper()
	if cfg.Dir == "" {
		cfg.Dir = filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	}
	p, err := New(t.Context(), cfg)
	if err != nil && !cfg.Unisolated && !namespacesAllowed() {
		t.Skip(err)
	}
	must(t, err)
	t.Cleanup(func() {
		entries, _ := os.ReadDir(p.cfg.Dir)
		for _, entry := range entries {
			if err := folder(filepath.Join(p.cfg.Dir, entry.Name())).destroy(context.Background()); err != nil {
				t.Error(err)
			}
		}
	})
	return p
}

func bothModes(t *testing.T, test func(*testing.T, Config)) {
	t.Run("isolated", func(t *testing.T) { test(t, Config{}) })
	t.Run("unisolated", func(t *testing.T) { test(t, Config{Unisolated: true}) })
}

// provision links to the sandbox "box".
func provision(t testing.TB, p *Provider) sandbox.Hand {
	t.Helper()
	h, err := p.Provision(t.Context(), sandbox.Spec{ID: "box"})
	must(t, err)
	t.Cleanup(func() { h.Close() })
	return h
}

// handOf returns the process of the sandbox "box".
func handOf(t testing.TB, p *Provider) instance.Process {
	t.Helper()
	lock, err := os.Open(filepath.Join(p.cfg.Dir, "box", lockFile))
	must(t, err)
	defer lock.Close()
	hand := instance.Read(lock)
	if !hand.Running() {
		t.Fatalf("the recorded hand %+v is not running", hand)
	}
	return hand
}

func call(t testing.TB, h sandbox.Hand, tool string, input map[string]any) string {
	t.Helper()
	encoded, err := json.Marshal(input)
	must(t, err)
	result, err := h.Execute(t.Context(), sandbox.Call{ID: rand.Text(), Name: tool, Input: encoded, Session: "test"})
	must(t, err)
	var text strings.Builder
	for _, block := range result.Content {
		text.WriteString(block.Text)
	}
	return strings.TrimSpace(text.String())
}

func bash(t testing.TB, h sandbox.Hand, command string) string {
	t.Helper()
	return call(t, h, "bash", map[string]any{"command": command})
}

// expect runs a command and checks that its output contains want.
func expect(t testing.TB, h sandbox.Hand, command, want string) {
	t.Helper()
	if got := bash(t, h, command); !strings.Contains(got, want) {
		t.Errorf("%s\ngave %q, want %q in it", command, got, want)
	}
}

func writeFile(t testing.TB, path, content string, mode os.FileMode) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), mode))
	must(t, os.Chmod(path, mode))
}

// openDir returns a temporary folder that any user could enter if shown it.
func openDir(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o755))
	return dir
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// leftovers lists what the provider's folder holds, beside the copy of /etc that all sandboxes share.
func (p *Provider) leftovers() []os.DirEntry {
	entries, _ := os.ReadDir(p.cfg.Dir)
	return slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == etcCopyDir })
}
