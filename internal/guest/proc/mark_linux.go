package proc

import (
	"bytes"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A mark is a number kept in a process's soft RLIMIT_LOCKS, a limit that Linux
// does not enforce. It costs one system call to set, needs no privilege or
// cgroup, and survives fork, exec, setsid, a cleared environment and the death
// of a parent. Marks lie far above any value that a person would set.
const firstMark = 1 << 30

var marksUsed atomic.Uint64

// killTimeout bounds the wait for a process that is stuck in the kernel.
const killTimeout = 5 * time.Second

// Mark begins a new generation of p's descendants: those that p starts from
// now on, and theirs. The function returned kills that generation, sparing p
// and earlier ones. It waits for them to die, and reports whether they did.
func (p *Process) Mark() (kill func() bool) {
	mark := firstMark + marksUsed.Add(1)
	p.job = Job(mark)
	p.ifAlive(func() {
		// This fails if p has lowered the hard limit; its children then
		// count as unmarked.
		_ = unix.Prlimit(p.pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark, Max: unix.RLIM_INFINITY}, nil)
	})
	return func() bool {
		return killAll(func(m member) bool {
			return m.pid != p.pid && (m.mark == mark || m.mark == 0 && m.root == p.pid)
		})
	}
}

// A member is a descendant of this process.
type member struct {
	pid   int
	root  int    // the child of ours that it descends from, or is
	mark  uint64 // its own, else its nearest marked ancestor's, else 0
	state byte
	stat  []byte
}

// killAll kills the descendants that match, until none is left. All are
// stopped before any dies, or one could act on another's death.
func killAll(match func(member) bool) bool {
	stopped := map[int]bool{}
	for began := time.Now(); time.Since(began) < killTimeout; time.Sleep(time.Millisecond) {
		var doomed []int
		alive, growing := false, false
		for _, m := range descendants() {
			if match(m) && unix.Kill(m.pid, unix.SIGSTOP) == nil {
				doomed = append(doomed, m.pid)
				alive = alive || m.state != 'Z' && m.state != 'X'
				growing = growing || !stopped[m.pid]
				stopped[m.pid] = true
			}
		}
		if growing && time.Since(began) < killTimeout/10 {
			continue
		}
		for _, pid := range doomed {
			_ = unix.Kill(pid, unix.SIGKILL) // it may have gone by itself
		}
		if !alive {
			return true
		}
	}
	return false
}

// Running reports whether p is at work, as opposed to waiting or gone.
func (p *Process) Running() bool {
	_, state, _ := parseStat(readStat(p.pid))
	return state == 'R' || state == 'D'
}

// FileLimit returns how many descriptors p may have, or most if that is less.
func (p *Process) FileLimit(most uint64) uint64 {
	var limit unix.Rlimit
	if unix.Prlimit(p.pid, unix.RLIMIT_NOFILE, nil, &limit) != nil {
		return most
	}
	return min(limit.Cur, most)
}

// descendants lists parents before their children.
func descendants() []member {
	entries, _ := os.ReadDir("/proc") // Own has seen that it is there
	self := os.Getpid()
	children := map[int][]member{}
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil || pid == self {
			continue
		}
		stat := readStat(pid)
		if parent, state, ok := parseStat(stat); ok {
			children[parent] = append(children[parent], member{pid: pid, root: pid, state: state, stat: stat})
		}
	}
	all := children[self]
	for i := 0; i < len(all); i++ {
		var limit unix.Rlimit
		err := unix.Prlimit(all[i].pid, unix.RLIMIT_LOCKS, nil, &limit)
		if err == nil && limit.Cur > firstMark && limit.Cur <= firstMark+marksUsed.Load() {
			all[i].mark = limit.Cur
		}
		for _, child := range children[all[i].pid] {
			child.root = all[i].root
			child.mark = all[i].mark
			all = append(all, child)
		}
	}
	return all
}

func readStat(pid int) []byte {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat") // a process that has gone has none
	return stat
}

// parseStat reads "pid (name) state parent ...", where name may hold anything.
func parseStat(stat []byte) (parent int, state byte, ok bool) {
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < 2 {
		return 0, 0, false
	}
	parent, err := strconv.Atoi(string(fields[1]))
	return parent, fields[0][0], err == nil
}
