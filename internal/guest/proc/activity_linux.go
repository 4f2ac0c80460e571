package proc

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// clockTick is the unit of the times in /proc, which Linux fixes for all programs.
const clockTick = 10 * time.Millisecond

// Activity reads /proc. A process's counts include those of the children that it has waited for.
func (t *Tree) Activity() (a Activity) {
	var orphans unix.Rusage // those that we have reaped
	if unix.Getrusage(unix.RUSAGE_CHILDREN, &orphans) == nil {
		a.CPU = time.Duration(orphans.Utime.Nano() + orphans.Stime.Nano())
	}
	for _, m := range descendants() {
		if t.isResident(m) {
			continue
		}
		if m.state != 'Z' && m.state != 'X' && !t.started(m.pid) {
			a.Processes++
		}
		a.CPU += cpuOf(m.pid)
		a.Bytes += bytesOf(m.pid)
	}
	return a
}

func (t *Tree) started(pid int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.children[pid] != nil
}

// isResident is as in [Process.MarkResident]. An orphan has another root, and so is a job.
func (t *Tree) isResident(m member) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	root := t.children[m.root]
	if root == nil || !root.resident {
		return false
	}
	group, err := unix.Getpgid(m.pid)
	return err != nil || group == m.root // one that has just gone is no job either
}

// cpuOf returns zero for a process that has gone.
func cpuOf(pid int) (cpu time.Duration) {
	const firstTime, times = 11, 4 // utime, stime, cutime and cstime, counted from the state
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < firstTime+times {
		return 0
	}
	for _, field := range fields[firstTime : firstTime+times] {
		ticks, _ := strconv.ParseInt(string(field), 10, 64)
		cpu += time.Duration(ticks) * clockTick
	}
	return cpu
}

// bytesOf returns zero for a process that has gone, or that we may not inspect.
func bytesOf(pid int) int64 {
	var read, written int64
	counts, _ := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
	_, _ = fmt.Sscanf(string(counts), "rchar: %d\nwchar: %d", &read, &written)
	return read + written
}

// KillJobs kills every descendant but the shells.
func (t *Tree) KillJobs() {
	killAll(func(m member) bool { return !t.started(m.pid) })
}
