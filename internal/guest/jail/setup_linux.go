package jail

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/guest/tun"
)

const (
	setupName       = "wakeful-jail"
	requestVariable = "WAKEFUL_JAIL"
)

// A setupRequest is what Confine passes to the set-up.
type setupRequest struct {
	Plan
	Path     string
	Args     []string
	FromRoot bool
}

// Go runs init on the main thread and keeps it there, which the set-up relies
// on: much of what it changes belongs to the calling thread.
func init() {
	if len(os.Args) != 1 || os.Args[0] != setupName || os.Getpid() != 1 {
		return
	}
	fmt.Fprintln(os.Stderr, enter())
	os.Exit(1)
}

// enter builds the jail and becomes its program. It returns only on failure.
func enter() error {
	var o setupRequest
	if err := json.Unmarshal([]byte(os.Getenv(requestVariable)), &o); err != nil {
		return fmt.Errorf("read the jail's plan: %w", err)
	}
	unix.Umask(0o022)

	var trees []tree
	var overlay string
	steps := []struct {
		name string
		run  func() error
	}{
		{"note the host's pid", notePID},
		{"join the cgroups", o.joinCgroups},
		{"set the host name", func() error { return unix.Sethostname([]byte(o.Hostname)) }},
		{"bring up loopback", raiseLoopback},
		{"add a route to the guest", func() error {
			_ = tun.Create() // where the kernel offers no device, commands still have the proxy's variables
			return nil
		}},
		{"take the host's folders", func() (err error) { trees, err = o.takeTrees(); return err }},
		{"open the image", func() (err error) {
			if o.Overlay != nil {
				overlay, err = o.Overlay.open()
			}
			return err
		}},
		{"give up root", o.leaveRoot},
		{"build the file system", func() error { return o.buildRoot(trees, overlay) }},
		{"set limits", o.setLimits},
		{"drop capabilities", dropCapabilities},
		{"install the seccomp filter", func() error { return installFilter(o.Overlay != nil) }},
		{"clear the environment", func() error { return os.Unsetenv(requestVariable) }},
	}
	for _, step := range steps {
		if err := step.run(); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return fmt.Errorf("run the program inside the jail: %w", syscall.Exec(o.Path, o.Args, os.Environ()))
}

func notePID() error {
	pid, err := os.Readlink("/proc/self") // still the host's /proc
	if err != nil {
		return err
	}
	return os.Setenv(PIDVariable, pid)
}

func (o *setupRequest) joinCgroups() error {
	for _, file := range o.Cgroups {
		if err := os.WriteFile(file, []byte("0"), 0); err != nil {
			return err
		}
	}
	// Only now, so that the namespace's root is the jail's own cgroup.
	return unix.Unshare(unix.CLONE_NEWCGROUP)
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// leaveRoot switches to the mapped ids. Until here, a process that root started has kept
// root's ids, to reach the folders that root owns.
func (o *setupRequest) leaveRoot() error {
	if !o.FromRoot {
		return nil
	}
	return setIDs(o.id())
}

func setIDs(id int) error {
	return errors.Join(syscall.Setgroups(nil), syscall.Setresgid(id, id, id), syscall.Setresuid(id, id, id))
}

// Become turns a root process that something else has confined into an ordinary user, who
// can never regain a capability. The caller must then execute a program from the same
// thread.
func Become(id int) error {
	if err := emptyBoundingSet(); err != nil {
		return err
	}
	return errors.Join(setIDs(id), emptyCapabilities())
}

func (o *setupRequest) setLimits() error {
	// Without the last two, commands could take back their priority, or more.
	limits := map[int]uint64{unix.RLIMIT_NPROC: o.Tasks, unix.RLIMIT_CORE: 0, unix.RLIMIT_NICE: 0, unix.RLIMIT_RTPRIO: 0}
	for resource, most := range limits {
		var limit unix.Rlimit
		if err := unix.Getrlimit(resource, &limit); err != nil {
			return err
		}
		most = min(most, limit.Max)
		if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: most, Max: most}); err != nil {
			return err
		}
	}
	return nil
}

func dropCapabilities() error { return errors.Join(emptyBoundingSet(), emptyCapabilities()) }

func emptyBoundingSet() error {
	for c := uintptr(0); ; c++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) && c > 0 {
			return nil // past the last one that this kernel knows
		}
		if err != nil {
			return err
		}
	}
}

func emptyCapabilities() error {
	// Emptying the permitted set empties the ambient one too.
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return err
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}
