package backend_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/backend"
	"github.com/wakeful/wakeful/sandbox/sandboxtest"
)

// machines stands for a backend whose sandboxes have a file system of their own, and that
// can only run commands beside a guest. Each guest has namespaces, and is dialled by relay.
type machines struct {
	dir    string
	guests *sync.Map // of *exec.Cmd, by id
}

func (m machines) socket(id string) string { return filepath.Join(m.dir, id, "socket") }

func (m machines) Create(ctx context.Context, spec sandbox.Spec) error {
	dir := filepath.Join(m.dir, spec.ID)
	if err := errors.Join(m.Stop(ctx, spec.ID), os.MkdirAll(dir+"/mnt", 0o700), os.MkdirAll(dir+"/tmp", 0o700)); err != nil {
		return err
	}
	guest := backend.Guest{
		Socket: m.socket(spec.ID), Workdir: dir + "/workspace", Home: dir + "/home", StateDir: dir + "/state",
		Mounts: spec.Mounts, MountDir: "/mnt", Env: []string{"HOME=" + dir + "/tmp", "TMPDIR=" + dir + "/tmp"},
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command("unshare", slices.Concat(namespaces, []string{"sh", "-c", `mount --bind "$0" /mnt && exec "$@"`, dir + "/mnt", program}, guest.Args())...)
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=/overridden"}
	if err := cmd.Start(); err != nil {
		return err
	}
	m.guests.Store(spec.ID, cmd)
	return nil
}

var namespaces = []string{"--user", "--map-root-user", "--mount"}

func (m machines) Dial(_ context.Context, id string) (io.ReadWriteCloser, error) {
	ours, theirs := net.Pipe()
	relay := exec.Command("/proc/self/exe", backend.RelayArgs(m.socket(id))...)
	relay.Env = []string{}
	relay.Stdout = theirs
	input, err := relay.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := relay.Start(); err != nil {
		return nil, err
	}
	go func() {
		_, _ = io.Copy(input, theirs)
		input.Close()
	}()
	go func() {
		_ = relay.Wait()
		theirs.Close()
	}()
	return ours, nil
}

func (m machines) Stop(_ context.Context, id string) error {
	found, ok := m.guests.LoadAndDelete(id)
	if !ok {
		return nil
	}
	cmd := found.(*exec.Cmd)
	return errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait())
}

func (m machines) Destroy(ctx context.Context, id string) error {
	err := m.Stop(ctx, id)
	_ = exec.Command("chmod", "-R", "u+rwX", filepath.Join(m.dir, id)).Run() // RemoveAll reports what matters
	return errors.Join(err, os.RemoveAll(filepath.Join(m.dir, id)))
}

func TestSuiteWithMntAndARelay(t *testing.T) {
	if output, err := exec.Command("unshare", append(namespaces, "test", "-d", "/mnt")...).CombinedOutput(); err != nil {
		t.Skipf("this needs user namespaces and /mnt: %v: %s", err, output)
	}
	provider := backend.NewProvider(machines{dir: t.TempDir(), guests: new(sync.Map)})
	sandboxtest.Run(t, func(*testing.T) sandbox.Provider { return provider })
}

func TestAGuestSaysWhyItCannotStart(t *testing.T) {
	dir := t.TempDir()
	taken, err := net.Listen("unix", dir+"/taken")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for want, g := range map[string]backend.Guest{
		"Guest.Workdir is \"w\", and must be an absolute path": {Socket: dir + "/s", Workdir: "w", StateDir: dir + "/state"},
		"must lie outside Guest.Workdir":                       {Socket: dir + "/s", Workdir: dir + "/w", StateDir: dir + "/w/state"},
		"the limit is 107":                                     {Socket: dir + "/" + strings.Repeat("s", 108), Workdir: dir + "/w", StateDir: dir + "/state"},
		"another guest is listening":                           {Socket: dir + "/taken", Workdir: dir + "/w", StateDir: dir + "/state"},
	} {
		cmd := exec.CommandContext(t.Context(), "/proc/self/exe", g.Args()...)
		cmd.Env = []string{}
		output, err := cmd.CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("ended with %v and said %q, want %q", err, output, want)
		}
	}
}

// faulty is a backend that has no guests, and records what it is asked.
type faulty struct {
	dialErr error
	asked   []string
}

func (f *faulty) note(method string) error {
	f.asked = append(f.asked, method)
	return nil
}

func (f *faulty) Create(context.Context, sandbox.Spec) error { return f.note("Create") }
func (f *faulty) Stop(context.Context, string) error         { return f.note("Stop") }
func (f *faulty) Destroy(context.Context, string) error      { return f.note("Destroy") }

func (f *faulty) Dial(context.Context, string) (io.ReadWriteCloser, error) {
	return nil, errors.Join(f.note("Dial"), f.dialErr)
}

func (*faulty) Explain(context.Context, string, error) error { return errors.New("no bash") }

func TestProvisionFailures(t *testing.T) {
	for _, tc := range []struct {
		name    string
		spec    sandbox.Spec
		dialErr error
		want    string
		asked   []string
	}{
		{"a passing fault replaces nothing", sandbox.Spec{ID: "a"}, errors.New("busy"), "provision sandbox a: busy", []string{"Dial"}},
		{"a failed start is explained and stopped", sandbox.Spec{ID: "a"}, sandbox.ErrNotRunning, "no bash", []string{"Dial", "Create", "Dial", "Stop"}},
		{"a bad id", sandbox.Spec{ID: "../a"}, nil, "not a sandbox id", nil},
		{"a bad mount", sandbox.Spec{ID: "a", Mounts: []sandbox.Mount{{Name: "../etc"}}}, sandbox.ErrNotRunning, "below /mnt", []string{"Dial"}},
	} {
		b := &faulty{dialErr: tc.dialErr}
		_, err := backend.NewProvider(b).Provision(t.Context(), tc.spec)
		if err == nil || !strings.Contains(err.Error(), tc.want) || !slices.Equal(b.asked, tc.asked) {
			t.Errorf("%s: %v after %v, want %q after %v", tc.name, err, b.asked, tc.want, tc.asked)
		}
	}
}

func TestTheGuestTakesOverBeforeTheServersPackagesStart(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	imports := strings.Fields(string(out))
	if !slices.Contains(imports, "net") || slices.Contains(imports, "net/http") || slices.Contains(imports, "crypto/tls") {
		t.Errorf("want net, and neither net/http nor crypto/tls, in %v", imports)
	}
}
