package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/local/internal/instance"
)

// A folder is the host directory that holds everything that belongs to one sandbox. Commands
// see only its workdir, home, tmp, run and mounts, and its changes to an image.
type folder string

const (
	// lockFile is locked before an instance starts and until its guest exits.
	// The guest writes its [instance.Process] into it before it runs any command.
	lockFile    = "lock"
	socketFile  = "hand.sock"
	logFile     = "hand.log" // why the last instance failed, if it did
	cgroupsFile = "cgroups"  // the last instance's cgroups, listed before they are made
)

const (
	// termWait is how long an unisolated guest gets to end what it started.
	termWait = 3 * time.Second
	// killWait is exceeded only by a process that is stuck in the kernel.
	killWait = 30 * time.Second
)

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// dial connects to the running guest.
func (f folder) dial(ctx context.Context) (net.Conn, error) {
	var conn net.Conn
	err := withShortPath(string(f), socketFile, func(path string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	// Any other error, such as a lack of descriptors, is this process's own problem, and must
	// not get a healthy instance replaced.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.EAGAIN) {
		return nil, fmt.Errorf("%w: %w", sandbox.ErrNotRunning, err)
	}
	return conn, err
}

// listen returns a new listening socket for a guest to inherit. The caller
// holds the lock.
func (f folder) listen() (socket *os.File, err error) {
	if err := os.Remove(f.path(socketFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	err = withShortPath(string(f), socketFile, func(path string) error {
		l, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
		if err != nil {
			return err
		}
		defer l.Close()
		l.SetUnlinkOnClose(false)
		socket, err = l.File()
		return err
	})
	return socket, err
}

// stopAndLock ends the instance, if there is one, and returns the lock once its
// processes are gone. They may be another process's children, so it polls.
func (f folder) stopAndLock(ctx context.Context) (*os.File, error) {
	lock, err := os.OpenFile(f.path(lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := evict(ctx, lock); err != nil {
		lock.Close()
		return nil, err
	}
	removeCgroups(f.path(cgroupsFile))
	return lock, nil
}

func evict(ctx context.Context, lock *os.File) error {
	began := time.Now()
	for pause := time.Millisecond; ; pause = min(pause+pause/4, 50*time.Millisecond) {
		// The lock alone is not enough: a dying PID 1 lets go of it before the kernel has
		// ended the rest of its namespace. The record alone is not enough either: a guest that
		// is still starting has not written it yet.
		holder := instance.Read(lock)
		if holder.Running() {
			holder.End(time.Since(began) > termWait)
		} else if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return lock.Truncate(0)
		} else if !errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("lock %s: %w", lock.Name(), err)
		}
		if time.Since(began) > killWait {
			return fmt.Errorf("its processes have not ended after %s: look at what holds %s", killWait, lock.Name())
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (f folder) stop(ctx context.Context) error {
	lock, err := f.stopAndLock(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return lock.Close()
}

func (f folder) destroy(ctx context.Context) error {
	if err := f.stop(ctx); err != nil {
		return err
	}
	return removeAll(string(f))
}

func removeAll(dir string) error {
	if err := os.RemoveAll(dir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := unlockFolders(root); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// unlockFolders makes every folder below root removable by its owner. Go's module cache, for
// one, is read-only. It uses descriptors and not paths, so any depth works, and it follows no
// link.
func unlockFolders(root *os.Root) error {
	entries, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if err := root.Chmod(entry.Name(), 0o700); err != nil {
			return err
		}
		child, err := root.OpenRoot(entry.Name())
		if err != nil {
			return err
		}
		if err := errors.Join(unlockFolders(child), child.Close()); err != nil {
			return err
		}
	}
	return nil
}
