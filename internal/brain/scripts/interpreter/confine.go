package interpreter

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"

	"golang.org/x/sys/unix"
)

// niceness leaves a script about a tenth of a busy core. At the lowest priority, a loaded
// machine would stall good scripts.
const niceness = 10

// confine gives up what a script's process does not need, and has the kernel back the watchdog.
func confine(limits Limits) error {
	runtime.GOMAXPROCS(2) // the script and its watchdog
	debug.SetMemoryLimit(int64(limits.Memory * 3 / 2))
	debug.SetMaxStack(int(limits.Memory / 4)) // built-in functions recurse on Go's stack

	// A service manager may signal all of a server's processes. This one ends with the server.
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	// On Linux a priority belongs to a thread, and only a group reaches all threads. The call
	// fails if the priority is lower already.
	_ = unix.Setpriority(unix.PRIO_PGRP, os.Getpid(), niceness)
	closeInherited()

	seconds := uint64((limits.TotalCPU*replayCPUFactor + limits.StepCPU).Seconds()) + 1
	return errors.Join(lowerLimit(unix.RLIMIT_CPU, seconds), lowerLimit(unix.RLIMIT_CORE, 0), confineFurther(limits))
}

// closeInherited closes the files that the server itself inherited and so passed on. Every file
// that Go opens is marked to close on exec, and no inherited one is.
func closeInherited() {
	entries, _ := os.ReadDir(descriptorDir)
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil || fd <= unix.Stderr {
			continue
		}
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

func lowerLimit(resource int, to uint64) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(resource, &limit); err != nil {
		return err
	}
	to = min(to, limit.Max)
	return unix.Setrlimit(resource, &unix.Rlimit{Cur: to, Max: to})
}
