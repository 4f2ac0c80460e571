package local

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/sandboxtest"
)

func TestSuite(t *testing.T) {
	t.Parallel()
	bothModes(t, func(t *testing.T, cfg Config) {
		t.Parallel()
		p := open(t, cfg) // once, since opening tries out a sandbox
		sandboxtest.Run(t, func(*testing.T) sandbox.Provider { return p })
	})
}

func TestSandboxOutlivesItsServer(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			bothModes(t, func(t *testing.T, cfg Config) {
				p := open(t, cfg)
				// The server gets its output pipe a second time, as a leaked descriptor.
				s := startServer(t, p.cfg, func(cmd *exec.Cmd) {
					cmd.ExtraFiles = append(make([]*os.File, 9), cmd.Stdout.(*os.File))
				})
				instance := s.line(t)
				must(t, syscall.Kill(-s.Process.Pid, signal))
				// This ends only if the guest holds no copy of the pipe.
				_, err := io.ReadAll(s.output)
				must(t, err)

				h := provision(t, p)
				if h.Instance() != instance {
					t.Fatalf("joined %s, want %s", h.Instance(), instance)
				}
				expect(t, h, "env | grep -c -e SECRET -e WAKEFUL", "0")
				hand := handOf(t, p)
				must(t, p.Stop(t.Context(), "box"))
				if hand.Running() {
					t.Error("the guest runs after Stop")
				}
				expectNoCgroups(t, p)
			})
		})
	}
}

func expectNoCgroups(t *testing.T, p *Provider) {
	t.Helper()
	for dir := range strings.FieldsSeq(readText(p.cfg.Dir, "box", cgroupsFile)) {
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("the cgroup %s is left", dir)
		}
	}
}

func TestBrokenInstanceIsReplaced(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"dead": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := open(t, Config{})
			first := provision(t, p)
			bash(t, first, "echo work >file; echo home >~/file; exec 9>held; flock 9; sleep 1000 >/dev/null 2>&1 & chmod 0 /workspace")
			old := handOf(t, p)
			must(t, syscall.Kill(old.PID, signal))
			// Signals act a moment later. With WNOWAIT the provider still gets to reap.
			_ = unix.Waitid(unix.P_PID, old.PID, new(unix.Siginfo), unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT, nil)

			second := provision(t, p)
			if second.Instance() == first.Instance() || old.Running() {
				t.Fatal("the old instance is still there")
			}
			expect(t, second, "flock -n held cat file ~/file", "work\nhome")
		})
	}
}

func TestServerKilledWhileProvisioning(t *testing.T) {
	p := open(t, Config{})
	for delay := time.Duration(0); delay < 16*time.Millisecond; delay += 2 * time.Millisecond {
		watch, err := unix.InotifyInit1(unix.IN_CLOEXEC)
		must(t, err)
		must(t, os.MkdirAll(filepath.Join(p.cfg.Dir, "box"), 0o700))
		_, err = unix.InotifyAddWatch(watch, filepath.Join(p.cfg.Dir, "box"), unix.IN_CREATE)
		must(t, err)
		s := startServer(t, p.cfg, nil)
		events := os.NewFile(uintptr(watch), "inotify")
		_, err = events.Read(make([]byte, 1024))
		must(t, err)
		time.Sleep(delay) // varies the moment of the kill
		must(t, s.Process.Kill())
		events.Close()

		expect(t, provision(t, p), "echo $((6*7))", "42")
		must(t, p.Destroy(t.Context(), "box"))
	}
}

func TestReusedPIDIsLeftAlone(t *testing.T) {
	p := open(t, Config{Unisolated: true})
	bystander := exec.Command("cat")
	bystander.Env = []string{}
	input, err := bystander.StdinPipe()
	must(t, err)
	must(t, bystander.Start())
	record := fmt.Sprintf(`{"PID":%d,"Birth":"%s 1","Isolated":true}`, bystander.Process.Pid, readText("/proc/sys/kernel/random/boot_id"))
	writeFile(t, filepath.Join(p.cfg.Dir, "box", lockFile), record, 0o600)

	must(t, p.Stop(t.Context(), "box"))
	input.Close()
	if err := bystander.Wait(); err != nil {
		t.Errorf("the bystander ended with %v", err)
	}
}

func TestUnclaimedSandboxEndsAndIsReaped(t *testing.T) {
	bothModes(t, func(t *testing.T, cfg Config) {
		cfg.Grace = 500 * time.Millisecond
		p := open(t, cfg)
		h := provision(t, p)
		pidfd, err := unix.PidfdOpen(handOf(t, p).PID, 0)
		must(t, err)
		defer unix.Close(pidfd)
		must(t, h.Close())
		// A zombie still takes signals, and no event marks its reaping.
		for unix.PidfdSendSignal(pidfd, 0, nil, 0) == nil {
			time.Sleep(10 * time.Millisecond)
		}
		if again := provision(t, p); again.Instance() == h.Instance() {
			t.Error("the same instance answered")
		}
	})
}

func TestDestroyCopesWithAnyWorkspace(t *testing.T) {
	bothModes(t, func(t *testing.T, cfg Config) {
		outside := t.TempDir()
		writeFile(t, filepath.Join(outside, "keep"), "canary", 0o600)
		must(t, os.Chmod(outside, 0o750))
		p := open(t, cfg)
		expect(t, provision(t, p), fmt.Sprintf(`mkdir -p a/b/$'\xff' && ln -s %s a/b/link && mkfifo a/fifo &&
			(for i in {1..30}; do d=$(printf %%0200d $i); mkdir $d && cd $d; done; touch f; chmod 0 .) &&
			chmod 0 a/b/$'\xff' a/b a ~ . && echo made`, outside), "made")

		must(t, p.Destroy(t.Context(), "box"))
		if left := p.leftovers(); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
		info, err := os.Stat(outside)
		must(t, err)
		if info.Mode().Perm() != 0o750 || readText(outside, "keep") != "canary" {
			t.Error("Destroy followed a link")
		}
	})
}

func TestBinaryThatIsPrivateAndDeleted(t *testing.T) {
	dir := t.TempDir()
	p := open(t, Config{Dir: filepath.Join(dir, "data")})
	self, err := os.Open("/proc/self/exe")
	must(t, err)
	defer self.Close()
	must(t, os.Chmod(dir, 0o700))
	// Through a child, so that no fork in this process holds the file open for writing.
	install := exec.Command("install", "-m", "700", "/dev/stdin", filepath.Join(dir, "server"))
	install.Env = []string{}
	install.Stdin = self
	must(t, install.Run())

	s := startServer(t, Config{Dir: "data"}, func(cmd *exec.Cmd) {
		cmd.Path = filepath.Join(dir, "server")
		cmd.Args = []string{"server", "deleted"}
		cmd.Dir = dir
	})
	instance := s.line(t)
	if got := provision(t, p).Instance(); got != instance {
		t.Errorf("the server said %q, want the instance %s", instance, got)
	}
}

func TestBadInputIsNamed(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "data", "file"), "", 0o600)
	for want, cfg := range map[string]Config{
		"--sandbox-memory":          {Memory: 512},
		"--sandbox-processes":       {Processes: -1},
		"--sandbox-grace":           {Grace: -time.Second},
		"name a folder that exists": {Mounts: []string{filepath.Join(dir, "missing")}},
		"not a folder":              {Mounts: []string{filepath.Join(dir, "data", "file")}},
		"would cover":               {Mounts: []string{"/"}},
		"must not see":              {Mounts: []string{filepath.Join(dir, "data")}, Hide: []string{dir}},
	} {
		cfg.Dir = t.TempDir()
		if _, err := New(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want %q in it", cfg, err, want)
		}
	}
	p := open(t, Config{Unisolated: true})
	for _, id := range []string{"", ".", "..", "a/b", "a\n", strings.Repeat("a", 300)} {
		if err := p.Destroy(t.Context(), id); err == nil {
			t.Errorf("the id %q was accepted", id)
		}
	}
}

// BenchmarkProvision measures a new sandbox as a session has it: bare, and with a layer of 10,000 files.
func BenchmarkProvision(b *testing.B) {
	p := open(b, Config{})
	spec := sandbox.Spec{ID: "box", Mounts: []sandbox.Mount{{Name: "session/uploads"}, {Name: "session/outputs", Writable: true}}}
	for _, spec.Layer = range []string{"", strings.Repeat("0", 32)} {
		name := "bare"
		if spec.Layer != "" {
			name = "layer"
			must(b, p.BuildLayer(b.Context(), spec, func(h sandbox.Hand) error {
				return guest.Try(b.Context(), h, "cd $WAKEFUL_PACKAGES && touch {1..10000} && echo ready")
			}))
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				h, err := p.Provision(b.Context(), spec)
				b.StopTimer()
				must(b, err)
				must(b, h.Close())
				must(b, p.Destroy(b.Context(), spec.ID))
				b.StartTimer()
			}
		})
	}
}

// BenchmarkJoin measures a new link to a sandbox that runs.
func BenchmarkJoin(b *testing.B) {
	p := open(b, Config{})
	provision(b, p)
	for b.Loop() {
		must(b, provision(b, p).Close())
	}
}
