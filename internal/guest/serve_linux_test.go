package guest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/wakeful/wakeful/sandbox"
)

const configVariable = "HAND_TEST_CONFIG"

// TestMain turns the test binary into a guest when it is given a configuration.
func TestMain(m *testing.M) {
	raw := os.Getenv(configVariable)
	if raw == "" {
		goleak.VerifyTestMain(m)
		return
	}
	var cfg Config
	l, err := net.FileListener(os.NewFile(3, "listener"))
	if err = errors.Join(err, json.Unmarshal([]byte(raw), &cfg)); err == nil {
		err = Serve(l, cfg)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

type testGuest struct {
	*exec.Cmd
	Config
	t      testing.TB
	socket string
}

// startGuest returns a guest and a connection that is waiting for it already, so
// that no grace period is too short.
func startGuest(t testing.TB, grace time.Duration) (*testGuest, net.Conn) {
	dir := t.TempDir()
	h := &testGuest{t: t, socket: filepath.Join(dir, "s"), Config: Config{
		Instance: "first", Workdir: filepath.Join(dir, "work"), OwnDir: filepath.Join(dir, "run"),
		Env: []string{"PATH=/usr/bin:/bin"}, Grace: grace,
	}}
	check(t, os.Mkdir(h.Workdir, 0o755))
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: h.socket})
	check(t, err)
	l.SetUnlinkOnClose(false)
	defer l.Close()
	file, err := l.File()
	check(t, err)
	defer file.Close()
	cfg, err := json.Marshal(h.Config)
	check(t, err)

	conn := h.dial()
	h.Cmd = &exec.Cmd{
		Path: "/proc/self/exe", Env: []string{configVariable + "=" + string(cfg), "GORACE=atexit_sleep_ms=0"},
		ExtraFiles: []*os.File{file}, Stderr: os.Stderr,
	}
	check(t, h.Start())
	t.Cleanup(func() {
		if h.ProcessState == nil {
			check(t, errors.Join(h.Process.Signal(syscall.SIGTERM), h.Process.Signal(syscall.SIGCONT), h.Wait()))
		}
	})
	return h, conn
}

func (h *testGuest) dial() net.Conn {
	conn, err := net.Dial("unix", h.socket)
	check(h.t, err)
	h.t.Cleanup(func() { conn.Close() })
	return conn
}

func (h *testGuest) attach(conn net.Conn) *Link {
	link, err := Attach(h.t.Context(), conn)
	check(h.t, err)
	h.t.Cleanup(func() { link.Close() })
	return link
}

func command(s string) sandbox.Call {
	input, _ := json.Marshal(map[string]string{"command": s})
	return sandbox.Call{ID: rand.Text(), Name: "bash", Input: input}
}

func output(t testing.TB, link *Link, call sandbox.Call) string {
	t.Helper()
	res, err := link.Execute(t.Context(), call)
	check(t, err)
	if res.IsError || len(res.Content) != 1 {
		t.Fatalf("%s gave %+v", call.Input, res)
	}
	return res.Content[0].Text
}

func TestServeEndsWithItsProcesses(t *testing.T) {
	for name, end := range map[string]func(*testGuest, *Link) error{
		"grace":   func(_ *testGuest, link *Link) error { return link.Close() },
		"SIGTERM": func(h *testGuest, _ *Link) error { return h.Process.Signal(syscall.SIGTERM) },
	} {
		t.Run(name, func(t *testing.T) {
			h, conn := startGuest(t, 500*time.Millisecond)
			link := h.attach(conn)
			pids := output(t, link, command("sleep 600 & echo $$ $!; (setsid sleep 600 & echo $!)"))
			check(t, end(h, link))
			check(t, h.Wait())
			for pid := range strings.FieldsSeq(pids) {
				if _, err := os.Stat("/proc/" + pid); err == nil {
					t.Errorf("process %s outlived the guest", pid)
				}
			}
		})
	}
}

func TestOrphansAreReaped(t *testing.T) {
	h, conn := startGuest(t, time.Minute)
	// kill -0 succeeds on a zombie.
	got := output(t, h.attach(conn), command(`p=$(sleep 600 >&- & echo $!); cut -d' ' -f4 /proc/$p/stat; kill $p; while kill -0 $p 2>&-; do :; done`))
	if want := strconv.Itoa(h.Process.Pid) + "\n"; got != want {
		t.Errorf("the orphan's parent is %q, want %q", got, want)
	}
}

func TestFrozenHand(t *testing.T) {
	h, conn := startGuest(t, time.Minute)
	steady := h.attach(conn)
	hasty, err := attach(t.Context(), h.dial(), 10*time.Millisecond, time.Second)
	check(t, err)
	defer hasty.Close()
	check(t, h.Process.Signal(syscall.SIGSTOP))
	_, err = syscall.Wait4(h.Process.Pid, nil, syscall.WUNTRACED, nil)
	check(t, err)

	call := command("echo run >>runs; cat runs")
	if _, err := hasty.Execute(t.Context(), call); err == nil {
		t.Error("Execute gave no error")
	}
	if _, err := attach(t.Context(), h.dial(), time.Hour, 10*time.Millisecond); err == nil {
		t.Error("Attach gave no error")
	}
	check(t, h.Process.Signal(syscall.SIGCONT))
	if got := output(t, steady, call); got != "run\n" {
		t.Errorf("after the thaw, the call gave %q", got)
	}
}

func TestOtherProtocolsAreRefused(t *testing.T) {
	h, conn := startGuest(t, time.Minute)
	link := h.attach(conn)
	for want, head := range map[string]header{
		"speaks protocol": {Version: version + 1, Kind: kindHello},
		"knows no":        {Version: version, Kind: "future"},
	} {
		if _, err := link.exchange(t.Context(), maxHeader, encode(head)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want %q", head, err, want)
		}
	}
	output(t, link, command("echo still working"))
}

func TestInterruptEndsARead(t *testing.T) {
	h, conn := startGuest(t, time.Minute)
	link := h.attach(conn)
	output(t, link, command("seq 9999 >huge; truncate -s 1T huge; echo made"))
	for name, input := range map[string]string{
		"read": `{"file_path": "huge", "view_range": [20000, 0]}`,
		"grep": `{"pattern": "absent"}`,
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		res, err := link.Execute(t.Context(), sandbox.Call{ID: name, Name: name, Input: []byte(input), Interrupt: ctx.Done()})
		cancel()
		if err != nil || !res.IsError || !strings.Contains(res.Content[0].Text, "interrupted") {
			t.Errorf("%s gave %+v, %v", name, res, err)
		}
	}
}

func BenchmarkTrivialCommand(b *testing.B) {
	h, conn := startGuest(b, time.Minute)
	link := h.attach(conn)
	output(b, link, command("echo warm"))
	for b.Loop() {
		output(b, link, command("echo hi"))
	}
}
