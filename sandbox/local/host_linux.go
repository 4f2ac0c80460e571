package local

import (
	"io"
	"os"
	"os/exec"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/sandbox/local/internal/instance"
)

// openProgram holds on to the running binary, so that it does not matter if
// its file is deleted, replaced or out of a sandbox's reach.
var openProgram = sync.OnceValues(func() (*os.File, error) {
	file, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && os.Geteuid() == 0 && info.Mode().Perm()&0o005 != 0o005 {
		// Root's sandboxes run as an unprivileged user, who may not execute this file.
		defer file.Close()
		return copyToMemory(file)
	}
	return file, err
})

func copyToMemory(source *os.File) (*os.File, error) {
	fd, err := unix.MemfdCreate(instance.Name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), instance.Name)
	defer file.Close()
	if _, err := io.Copy(file, source); err != nil {
		return nil, err
	}
	if _, err := unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK); err != nil {
		return nil, os.NewSyscallError("seal", err)
	}
	return os.Open(fdPath(file.Fd()))
}

// withShortPath calls use with a path to dir/name that fits a socket address.
func withShortPath(dir, name string, use func(path string) error) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	return use(fdPath(d.Fd()) + "/" + name)
}

// reap waits for a guest to exit. It waits in the poller, since cmd.Wait alone
// would tie up a thread for each running sandbox.
func reap(cmd *exec.Cmd) error {
	if fd, err := unix.PidfdOpen(cmd.Process.Pid, unix.PIDFD_NONBLOCK); err == nil {
		file := os.NewFile(uintptr(fd), "pidfd")
		defer file.Close()
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Read(func(fd uintptr) bool { // on failure, cmd.Wait does the waiting
				ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
				return ready > 0
			})
		}
	}
	return cmd.Wait()
}

func syncDisk(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	return unix.Syncfs(int(d.Fd()))
}
