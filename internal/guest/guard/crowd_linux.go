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

// What makes a crowd, for each processor. Either is worth about two ordinary threads.
const (
	// The kernel's autogroups give each session a share of its own, however nice its processes are.
	crowdSessions = 2
	crowdThreads  = 16
)

const (
	crowdRest = 250 * time.Millisecond
	nicest    = 19
)

// A crowdWatch keeps a sandbox off the first processor for as long as it has so
// much to run that being nice is not enough, and makes its busy processes nicer still.
type crowdWatch struct {
	all, others unix.CPUSet
	confined    bool
}

// newCrowdWatch returns nil if the processors cannot be told.
func newCrowdWatch() *crowdWatch {
	w := &crowdWatch{}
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

func (w *crowdWatch) look(all, busy []proc.Info) time.Duration {
	crowded := w.isCrowd(busy)
	if crowded || w.confined {
		for _, p := range all {
			for _, thread := range threadsOf(p) {
				w.place(thread, crowded)
			}
		}
	}
	if crowded {
		demote(busy)
	}
	w.confined = crowded
	if len(busy) == 0 {
		return longestRest
	}
	return crowdRest
}

// demote cannot be undone, so it spares the shells, whose later commands would inherit it.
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

func (w *crowdWatch) isCrowd(busy []proc.Info) bool {
	mostThreads := crowdThreads * w.all.Count()
	threads := 0
	for _, p := range busy {
		threads += p.Threads
	}
	sessions := map[int]bool{}
	running := 0
	for _, p := range busy {
		n := 0
		switch {
		case p.Threads > 1 && threads > mostThreads: // or else it is not worth a closer look
			n = runningThreads(p)
		case p.Threads > 1 || p.State == 'R':
			n = 1
		}
		running += n
		if n > 0 {
			sessions[p.Session] = true
		}
	}
	return running > mostThreads || len(sessions) > crowdSessions*w.all.Count()
}

func runningThreads(p proc.Info) int {
	return len(slices.DeleteFunc(threadsOf(p), func(id int) bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/status", p.PID, id)) // it may have ended
		return !strings.Contains(string(status), "\nState:\tR")
	}))
}

// place takes the first processor from a thread, or gives it back. Where a
// program has chosen processors of its own among the others, they stay.
func (w *crowdWatch) place(thread int, crowded bool) {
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
	case crowded && usesFirst:
		_ = unix.SchedSetaffinity(thread, &w.others)
	case !crowded && current == w.others:
		_ = unix.SchedSetaffinity(thread, &w.all)
	}
}
