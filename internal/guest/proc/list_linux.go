package proc

import (
	"bytes"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// job returns the process's mark or, if it has none, its root's pid. The two cannot collide,
// since every pid is below firstMark.
func (m member) job() Job {
	if m.mark == 0 {
		return Job(m.root)
	}
	return Job(m.mark)
}

// Info describes a living descendant of the guest.
type Info struct {
	PID     int
	Parent  int
	Session int
	Name    string
	State   byte // as ps shows it
	Threads int
	Ticks   int64 // of processor time, with that of the children it has waited for

	Job   Job
	Shell bool // it is one of the guest's shells, and belongs to its last command's job

	// Stat is the kernel's whole line. While that stays the same, the process has
	// done next to nothing.
	Stat string
}

// List returns the living descendants, parents first.
func (t *Tree) List() []Info {
	members := descendants()
	t.mu.Lock()
	defer t.mu.Unlock()
	var list []Info
	for _, m := range members {
		info, ok := parseInfo(m.stat)
		// A process whose first thread has ended looks like a zombie.
		if !ok || info.State == 'Z' && info.Threads == 1 {
			continue
		}
		info.PID = m.pid
		info.Job = m.job()
		info.Shell = t.children[m.pid] != nil && info.Name == "bash" // and not what it ran with exec
		list = append(list, info)
	}
	return list
}

func parseInfo(stat []byte) (Info, bool) {
	// Fields are counted from the end of the name.
	const state, parent, session, firstTime, lastTime, threads = 0, 1, 3, 11, 14, 17
	open := bytes.IndexByte(stat, '(')
	end := bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[end+1:]))
	if open < 0 || end < open || len(fields) <= threads {
		return Info{}, false
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(fields[i]) // the kernel wrote it
		return n
	}
	info := Info{
		Parent: number(parent), Session: number(session), Name: string(stat[open+1 : end]),
		State: fields[state][0], Threads: number(threads), Stat: string(stat),
	}
	for i := firstTime; i <= lastTime; i++ {
		info.Ticks += int64(number(i))
	}
	return info, true
}

// Pause stops every process until resume is called. One that was stopped already stays so.
func (t *Tree) Pause() (resume func()) {
	const rounds = 5 // for the children of those that were forking
	paused := map[int]bool{}
	for range rounds {
		before := len(paused)
		for _, p := range t.List() {
			if !paused[p.PID] && p.State != 'T' && unix.Kill(p.PID, unix.SIGSTOP) == nil {
				paused[p.PID] = true
			}
		}
		if len(paused) == before {
			break
		}
	}
	return func() {
		for pid := range paused {
			_ = unix.Kill(pid, unix.SIGCONT) // it may have been killed meanwhile
		}
	}
}

// ResumeShell lets the shell of a job run during a pause, so that it can give its command up.
func (t *Tree) ResumeShell(job Job) {
	for _, p := range t.List() {
		if p.Shell && p.Job == job {
			_ = unix.Kill(p.PID, unix.SIGCONT) // it may have ended
		}
	}
}

// Kill ends a job's processes, though not its shell, and waits for them to die.
func (t *Tree) Kill(job Job) {
	shells := map[int]bool{}
	for _, p := range t.List() {
		shells[p.PID] = p.Shell
	}
	killAll(func(m member) bool { return m.job() == job && !shells[m.pid] })
}

// commandNiceness gives a command about a tenth of the guest's claim on a processor.
const commandNiceness = 10

// lowerPriority makes a new child, and all that it starts, give way to the guest and the
// server.
func lowerPriority(pid int) {
	const offset = 20 // the system call returns this less the niceness
	own, err := unix.Getpriority(unix.PRIO_PROCESS, 0)
	if err == nil {
		_ = unix.Setpriority(unix.PRIO_PROCESS, pid, offset-own+commandNiceness) // it may have ended already
	}
}
