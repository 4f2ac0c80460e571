// Package scripts evaluates the JavaScript of workflows and async tools. Package script defines
// the terms, and package interpreter is what runs in a script's process.
//
// Scripts are hostile, so each has a child process with limits of its own. A process is
// running while it takes steps, and idle while its script waits for answers. An idle process
// is only a cache: the pool ends it when it needs the room, and a replay brings it back.
package scripts

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/brain/scripts/interpreter"
	"github.com/wakeful/wakeful/internal/quota/fair"
)

// limits bound a node's processes. Each share is smaller than the whole above it, so that no
// session can hold up its tenant, and no tenant the node.
type limits struct {
	process interpreter.Limits

	running, runningPerTenant, runningPerSession int

	idle, idlePerTenant int
	idleMemory          uint64 // bytes that all idle processes hold together
	idleTime            time.Duration
}

var defaultLimits = limits{
	process: interpreter.Limits{StepCPU: 10 * time.Second, TotalCPU: time.Minute, Memory: 256 << 20},

	running:           8,
	runningPerTenant:  4,
	runningPerSession: 2,

	idle:          64,
	idlePerTenant: 32,
	idleMemory:    1 << 30,
	idleTime:      10 * time.Minute,
}

// A Pool holds a node's script processes. It has none once its sessions are closed.
type Pool struct {
	limits limits

	mu        sync.Mutex
	line      fair.Line[*turn]
	running   int
	runningBy map[string]int // by tenant
	idle      []*idleProcess // the longest idle first
}

// A turn is an evaluation's place in the line.
type turn struct {
	tenant   string
	admitted chan struct{}
}

type idleProcess struct {
	*process
	session *Session
	id      string // of its script
	memory  uint64
	expiry  *time.Timer
}

// NewPool returns an empty pool.
func NewPool() *Pool { return &Pool{limits: defaultLimits, runningBy: map[string]int{}} }

// Processes returns how many processes are running or idle.
func (p *Pool) Processes() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running + len(p.idle)
}

// enter waits until a tenant may run one more process. Unless it fails, leave must follow.
func (p *Pool) enter(ctx context.Context, tenant string) error {
	t := &turn{tenant: tenant, admitted: make(chan struct{})}
	p.mu.Lock()
	p.line.Join(tenant, t)
	p.line.Serve(p.admit)
	p.mu.Unlock()

	select {
	case <-t.admitted:
		return nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	wasWaiting := p.line.Leave(tenant, t)
	p.mu.Unlock()
	if !wasWaiting {
		p.leave(tenant)
	}
	return ctx.Err()
}

func (p *Pool) leave(tenant string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running--
	p.runningBy[tenant]--
	if p.runningBy[tenant] == 0 {
		delete(p.runningBy, tenant)
	}
	p.line.Serve(p.admit)
}

// admit needs the lock.
func (p *Pool) admit(t *turn) bool {
	if p.running >= p.limits.running || p.runningBy[t.tenant] >= p.limits.runningPerTenant {
		return false
	}
	p.running++
	p.runningBy[t.tenant]++
	close(t.admitted)
	return true
}

// take removes the idle processes that match, and returns them.
func (p *Pool) take(matches func(*idleProcess) bool) []*idleProcess {
	p.mu.Lock()
	defer p.mu.Unlock()
	var taken []*idleProcess
	p.idle = slices.DeleteFunc(p.idle, func(idle *idleProcess) bool {
		if !matches(idle) {
			return false
		}
		idle.expiry.Stop()
		taken = append(taken, idle)
		return true
	})
	return taken
}

// evict ends the idle processes that match.
func (p *Pool) evict(matches func(*idleProcess) bool) {
	for _, idle := range p.take(matches) {
		idle.stop()
	}
}

// keep makes a process idle, and evicts others as the limits require.
func (p *Pool) keep(session *Session, id string, process *process) {
	kept := &idleProcess{process: process, session: session, id: id, memory: min(process.reports.memory, p.limits.idleMemory+1)}
	p.mu.Lock()
	// Nothing tells the pool that a harness has dropped a script, so no process stays for good.
	kept.expiry = time.AfterFunc(p.limits.idleTime, func() {
		p.evict(func(idle *idleProcess) bool { return idle == kept })
	})
	p.idle = append(p.idle, kept)
	p.mu.Unlock()

	for victim := p.surplus(session.tenant); victim != nil; victim = p.surplus(session.tenant) {
		p.evict(func(idle *idleProcess) bool { return idle == victim })
	}
}

// surplus returns the idle process that should go next, or nil if all may stay. Memory is taken
// from the largest, so that one greedy script does not cost many others a replay.
func (p *Pool) surplus(tenant string) *idleProcess {
	p.mu.Lock()
	defer p.mu.Unlock()
	var ofTenant []*idleProcess
	var largest *idleProcess
	var memory uint64
	for _, idle := range p.idle {
		if idle.session.tenant == tenant {
			ofTenant = append(ofTenant, idle)
		}
		if largest == nil || idle.memory > largest.memory {
			largest = idle
		}
		memory += idle.memory
	}
	switch {
	case memory > p.limits.idleMemory:
		return largest
	case len(ofTenant) > p.limits.idlePerTenant:
		return ofTenant[0]
	case len(p.idle) > p.limits.idle:
		return p.idle[0]
	}
	return nil
}
