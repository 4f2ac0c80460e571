package guard

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/guest/proc"
)

const (
	tick    = 10 * time.Millisecond
	minBusy = 200 * time.Microsecond // more than being paused costs a process
)

// An overrun tracks an amount on disk that is over its limit. Being over the limit is
// allowed, or no command could clean up. Growing further is not.
type overrun struct {
	over   bool
	least  int64        // the lowest amount since it went over or was last enforced
	before map[int]work // by pid, at that time
	missed bool         // the last growth had no evident writer
}

// work is what a process has done, with the children that it has waited for.
type work struct {
	dirtied int64 // bytes of files, which a tmpfs does not count
	written int64 // bytes to anything, pipes included
	cpu     int64 // grows with its processor time
}

func workOf(list []proc.Info) map[int]work {
	done := make(map[int]work, len(list))
	for _, p := range list {
		io := readCounters(fmt.Sprintf("/proc/%d/io", p.PID))
		done[p.PID] = work{dirtied: io["write_bytes"], written: io["wchar"], cpu: p.Ticks*int64(tick) + cpuClock(p.PID)}
	}
	return done
}

// cpuClock returns a process's own processor time in nanoseconds, since a tick is long
// enough to make thousands of files.
func cpuClock(pid int) int64 {
	const scheduled = 2 // the clock's id is made as clock_getcpuclockid makes it
	var t unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|scheduled), &t) // that of a process which has gone is zero
	return t.Nano()
}

// growth takes the latest amount, which is over the limit, and returns by how
// much it has grown.
func (o *overrun) growth(g *Guard, amount int64) int64 {
	if !o.over || amount < o.least {
		*o = overrun{over: true, least: amount, before: workOf(g.tree.List())}
	}
	return amount - o.least
}

// endWriter kills the job that has written the most since the amount was at its lowest,
// provided that the job wrote at least enough bytes. Empty files and mapped files show no
// writer. So if orBusiest is set and no writer shows twice in a row, it kills the job that
// used the most processor time.
func (o *overrun) endWriter(g *Guard, amount, enough int64, orBusiest bool, reason string) {
	resume := g.pause()
	defer resume()
	list := g.tree.List()
	before := o.before
	now := workOf(list)

	culprit, most := heaviest(list, func(p proc.Info) int64 { return now[p.PID].dirtied - before[p.PID].dirtied })
	if most < enough {
		culprit, most = heaviest(list, func(p proc.Info) int64 { return now[p.PID].written - before[p.PID].written })
	}
	found := most >= enough
	if !found && o.missed && orBusiest {
		culprit, most = heaviest(list, func(p proc.Info) int64 { return now[p.PID].cpu - before[p.PID].cpu })
		found = most >= int64(minBusy)
	}
	// A waiting shell has only the counts of commands that are over.
	if found && (!culprit.Shell || g.inForeground(culprit.Job)) {
		g.end(culprit, reason)
		now = workOf(g.tree.List()) // a parent inherits the counts of its dead children
	}
	*o = overrun{over: true, least: amount, before: now, missed: !found}
}
