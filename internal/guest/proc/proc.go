// Package proc owns the guest's process and everything below it. It keeps the
// guest alive whatever commands do to it, reaps their orphans, and can tell
// which call any process came from, however far it has detached itself.
package proc

import (
	"errors"
	"os"
	"sync"
	"syscall"
)

// A Tree is this process and its descendants.
type Tree struct {
	terminated chan os.Signal

	mu       sync.Mutex // held while reaping, so a pid in children is never stale
	children map[int]*Process
	closed   bool
}

// A Process is a child of the guest.
type Process struct {
	tree   *Tree
	pid    int
	done   chan struct{}
	status syscall.WaitStatus
	job    Job

	resident bool // guarded by Tree.mu
}

// A Job is all the processes that one command has started, in the foreground or not.
type Job uint64

// Job returns the job that began with p's last [Process.Mark]. Only the caller of Mark may
// call it.
func (p *Process) Job() Job { return p.job }

// MarkResident keeps p, and its descendants that stay in its process group, out of the tree's
// [Activity]. It suits a program that waits for work in several processes, and gives each
// command that it runs a group of its own.
func (p *Process) MarkResident() {
	p.tree.mu.Lock()
	defer p.tree.mu.Unlock()
	p.resident = true
}

// Terminated delivers a request from outside that the guest should end.
func (t *Tree) Terminated() <-chan os.Signal { return t.terminated }

// Start runs a program in a session of its own and at a lower priority, with only
// the given files open.
func (t *Tree) Start(path string, argv []string, dir string, env []string, files ...*os.File) (*Process, error) {
	attr := &syscall.ProcAttr{Dir: dir, Env: env, Sys: &syscall.SysProcAttr{Setsid: true}}
	for _, f := range files {
		attr.Files = append(attr.Files, f.Fd())
	}
	return t.start(path, argv, attr)
}

func (t *Tree) start(path string, argv []string, attr *syscall.ProcAttr) (*Process, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil, errors.New("the sandbox is stopping")
	}
	pid, err := syscall.ForkExec(path, argv, attr)
	if err != nil {
		return nil, err
	}
	lowerPriority(pid)
	p := &Process{tree: t, pid: pid, done: make(chan struct{})}
	t.children[pid] = p
	return p, nil
}

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Status waits for the process to end and returns its status as a shell would.
func (p *Process) Status() int {
	<-p.done
	if p.status.Signaled() {
		return 128 + int(p.status.Signal())
	}
	return p.status.ExitStatus()
}

// Signal sends sig to the process, if it still runs.
func (p *Process) Signal(sig syscall.Signal) {
	p.ifAlive(func() { _ = syscall.Kill(p.pid, sig) })
}

func (p *Process) ifAlive(f func()) {
	p.tree.mu.Lock()
	defer p.tree.mu.Unlock()
	if p.tree.children[p.pid] == p {
		f()
	}
}
