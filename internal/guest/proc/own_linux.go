package proc

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Own takes over this process for good. Nothing else in it may then start or
// wait for children, or handle signals.
func Own() (*Tree, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("adopt orphans: %w", err)
	}
	// Commands share our uid. This keeps them from our memory and descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become non-dumpable: %w", err)
	}
	if err := closeAllOnExec(); err != nil {
		return nil, fmt.Errorf("list open descriptors (is /proc mounted?): %w", err)
	}
	reserveThreads()

	t := &Tree{terminated: make(chan os.Signal, 1), children: map[int]*Process{}}
	// Signals are caught, not ignored, so that children start with defaults.
	signal.Notify(make(chan os.Signal, 1))
	if os.Getpid() != 1 {
		signal.Notify(t.terminated, syscall.SIGTERM)
	} else if err := disarmSignals(); err != nil {
		return nil, fmt.Errorf("disarm signals: %w", err)
	}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			t.reap()
		}
	}()
	return t, nil
}

// Close kills every descendant and lets no more start.
func (t *Tree) Close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	killAll(func(member) bool { return true })
	t.reap()
}

func (t *Tree) reap() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if p := t.children[pid]; p != nil {
			delete(t.children, pid)
			p.status = status
			close(p.done)
		}
	}
}

// closeAllOnExec keeps what our own parent left open from reaching commands.
func closeAllOnExec() error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, e := range entries {
		if fd, err := strconv.Atoi(e.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

// reserveThreads starts the threads that we may ever need. Commands can use up
// the process limit, and Go dies when it is refused a thread; but it never
// ends an idle one.
func reserveThreads() {
	const threads = 16
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 2))
	var locked, released sync.WaitGroup
	locked.Add(threads)
	for range threads {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	released.Wait()
}

// disarmSignals deals with the signals that [signal.Notify] leaves deadly.
func disarmSignals() error {
	// Go takes these for real faults when they come by sigqueue. A real fault
	// still ends us, and Go, believing that it handles them, resets them in
	// each child.
	ignore := sigaction{1}
	var err error
	for _, sig := range []syscall.Signal{
		unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSTKFLT, unix.SIGSYS,
	} {
		err = errors.Join(err, rtSigaction(sig, &ignore, nil))
	}
	// Go leaves these two to the C library, so ignoring them would be inherited.
	// Nor is the default safe: the kernel spares PID 1 only a signal that its
	// main thread does not happen to be blocking.
	var drop sigaction
	err = errors.Join(err, rtSigaction(unix.SIGUSR1, nil, &drop)) // for Go's flags
	drop[0] = reflect.ValueOf(dropSignal).Pointer()
	return errors.Join(err, rtSigaction(32, &drop, nil), rtSigaction(34, &drop, nil))
}

// dropSignal is called by the kernel, outside Go's runtime. It must stay empty.
//
//go:nosplit
//go:norace
func dropSignal() {}

// sigaction has room for the kernel's struct, which begins with the handler.
type sigaction [8]uintptr

func rtSigaction(sig syscall.Signal, set, old *sigaction) error {
	const sigsetSize = 8
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION,
		uintptr(sig), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), sigsetSize, 0, 0)
	if errno != 0 {
		return fmt.Errorf("signal %d: %w", sig, errno)
	}
	return nil
}
