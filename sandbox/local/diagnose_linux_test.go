package local

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// obstacles are what playServer can do to itself. Those that change a setting
// or a mount do so in namespaces that the test made for it.
var obstacles = map[string]func() error{
	"deleted": func() error { return os.Remove("server") },
	"no namespaces": func() error {
		return os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0)
	},
	"masked proc": func() error {
		return unix.Mount("/dev/null", "/proc/uptime", "", unix.MS_BIND, "")
	},
	"no bash": func() (err error) {
		for _, dir := range systemPath {
			if _, missing := os.Stat(filepath.Join(dir, "bash")); missing == nil {
				err = errors.Join(err, unix.Mount("/dev/null", filepath.Join(dir, "bash"), "", unix.MS_BIND, ""))
			}
		}
		return err
	},
}

func TestRealBlockersAreNamed(t *testing.T) {
	for obstacle, want := range map[string]string{
		"no namespaces": "sysctl -w user.max_user_namespaces=",
		"masked proc":   "systempaths=unconfined",
		"no bash":       "need bash",
	} {
		t.Run(obstacle, func(t *testing.T) {
			p := open(t, Config{})
			s := startServer(t, p.cfg, func(cmd *exec.Cmd) {
				cmd.Args = append(cmd.Args, obstacle)
				cmd.SysProcAttr = &syscall.SysProcAttr{
					Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
					UidMappings: []syscall.SysProcIDMap{{ContainerID: 1, HostID: os.Geteuid(), Size: 1}},
					GidMappings: []syscall.SysProcIDMap{{ContainerID: 1, HostID: os.Getegid(), Size: 1}},
					AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_RESOURCE, unix.CAP_SETFCAP},
				}
			})
			if got := s.line(t); !strings.Contains(got, want) {
				t.Errorf("the server said %q, want %q in it", got, want)
			}
			if left := p.leftovers(); len(left) > 0 {
				t.Errorf("the probe left %v", left)
			}
		})
	}
}

func TestDiagnosis(t *testing.T) {
	const appArmor = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
	for _, c := range []struct{ executable, file, content, want string }{
		{"", "/proc/sys/kernel/osrelease", "5.4.0-generic", "5.14 or later"},
		{"", "/proc/sys/kernel/unprivileged_userns_clone", "0", "unprivileged_userns_clone=1"},
		{"", "/proc/self/status", "Name:\tx\nSeccomp:\t2", "seccomp=unconfined"},
		{"", "/proc/self/attr/current", "docker-default (enforce)", "apparmor=unconfined"},
		{"/srv/my tools/wakeful", appArmor, "1", `profile wakeful-srv-my-tools-wakeful "/srv/my tools/wakeful" flags`},
		{"/srv/it's/wakeful", appArmor, "1", `"/srv/it?s/wakeful"`},
		{"/tmp/go-build12/b001/exe/wakeful", appArmor, "1", `wakeful-go "/**/go-build*/**/{wakeful,*.test}"`},
		{"/home/a/.cache/go-build/ab/cd-d/app", appArmor, "1", `wakeful-go-app "/**/go-build*/**/app"`},
		{"", "", "", "docs/guides/local-sandbox.md"},
	} {
		h := host{executable: c.executable, read: func(path ...string) string {
			return map[string]string{c.file: c.content}[path[0]]
		}}
		if got := h.diagnose("fork/exec: operation not permitted"); !strings.Contains(got, c.want) {
			t.Errorf("got %q, want %q in it", got, c.want)
		}
	}
}
