package guard

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/guest/proc"
)

// The load, per processor, above which a sandbox counts as overloading the machine. Either
// is worth about two ordinary threads.
const (
	// The kernel's autogroups give each session a share of its own, however nice its processes are.
	maxSessionsPerCPU = 2
	maxThreadsPerCPU  = 16
)

const (
	cpuInterval = 250 * time.Millisecond
	nicest      = 19
)

// A cpuWatch keeps a sandbox off the first processor while the sandbox has so much to run
// that its niceness does not protect the server. It also lowers the priority of the busy
// processes further.
type cpuWatch struct {
	all, others unix.CPUSet
	confined    bool
}

// newCPUWatch returns nil if the CPU affinity cannot be read.
func newCPUWatch() *cpuWatch {
	w := &cpuWatch{}
	if unix.SchedGetaffinity(0, &w.all) != nil {
		return nil
	}
	first := 0
	for !w.all.IsSet(first) {
		first++
	}
	w.others = w.all
	if w.all.Count() > 1 {
		w.others.Clear(first)
	}
	return w
}

func (w *cpuWatch) check(all, busy []proc.Info) time.Duration {
	overloaded := w.isOverloaded(busy)
	if overloaded || w.confined {
		for _, p := range all {
			for _, thread := range threadsOf(p) {
				w.setAffinity(thread, overloaded)
			}
		}
	}
	if overloaded {
		demote(busy)
	}
	w.confined = overloaded
	if len(busy) == 0 {
		return maxInterval
	}
	return cpuInterval
}

// demote gives busy processes the lowest priority. That cannot be undone, so it spares the
// shells, whose later commands would inherit it.
func demote(busy []proc.Info) {
	for _, p := range busy {
		if p.Shell {
			continue
		}
		for _, thread := range threadsOf(p) {
			_ = unix.Setpriority(unix.PRIO_PROCESS, thread, nicest) // it may have ended
		}
	}
}

func (w *cpuWatch) isOverloaded(busy []proc.Info) bool {
	mostThreads := maxThreadsPerCPU * w.all.Count()
	threads := 0
	for _, p := range busy {
		threads += p.Threads
	}
	sessions := map[int]bool{}
	running := 0
	for _, p := range busy {
		n := 0
		switch {
		case p.Threads > 1 && threads > mostThreads: // with fewer threads, reading each one's state is not worth it
			n = runningThreads(p)
		case p.Threads > 1 || p.State == 'R':
			n = 1
		}
		running += n
		if n > 0 {
			sessions[p.Session] = true
		}
	}
	return running > mostThreads || len(sessions) > maxSessionsPerCPU*w.all.Count()
}

func runningThreads(p proc.Info) int {
	return len(slices.DeleteFunc(threadsOf(p), func(id int) bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/status", p.PID, id)) // it may have ended
		return !strings.Contains(string(status), "\nState:\tR")
	}))
}

// setAffinity takes the first processor from a thread, or gives it back. If a program has
// set its own affinity among the other processors, that is kept.
func (w *cpuWatch) setAffinity(thread int, overloaded bool) {
	var current unix.CPUSet
	if unix.SchedGetaffinity(thread, &current) != nil {
		return
	}
	usesFirst := false
	for i := range current {
		usesFirst = usesFirst || current[i]&^w.others[i] != 0
	}
	// These fail only for a thread that has ended.
	switch {
	case overloaded && usesFirst:
		_ = unix.SchedSetaffinity(thread, &w.others)
	case !overloaded && current == w.others:
		_ = unix.SchedSetaffinity(thread, &w.all)
	}
}
