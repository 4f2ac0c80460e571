package hands

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakeful/wakeful/internal/store"
)

// SessionSandboxes gives a brain access to a session's sandboxes. A sandbox that it has used
// is not stopped before the turn ends, unless the session is waiting for capacity for
// another sandbox. Creating a SessionSandboxes starts nothing.
type SessionSandboxes struct {
	pool  *Pool
	lease store.Lease

	ctx     context.Context
	warmed  atomic.Bool
	linking sync.WaitGroup

	mu      sync.Mutex
	handles map[string]*handle // by sandbox
}

// A handle is a session's reference to one sandbox. It counts as one user of the sandbox's
// slot.
type handle struct {
	*SessionSandboxes
	lease store.Lease // for this sandbox
	slot  *slot

	onThisNode bool // the sandbox is known to be on this node; guarded by the slot's lock

	// Guarded by SessionSandboxes.mu.
	uses        int
	lastUsed    time.Time
	turnEnded   bool // the turn that used the sandbox has ended
	savePending bool // that turn's checkpoint is still to be taken
	justSaved   bool // the last use was a checkpoint, which the harness may not yet know has finished
}

// ForSession acquires a lease's main sandbox, and any sandboxes on which an earlier brain
// left calls running. Call Release once ctx has ended.
func (p *Pool) ForSession(ctx context.Context, lease store.Lease) *SessionSandboxes {
	g := &SessionSandboxes{pool: p, lease: lease, ctx: ctx, handles: map[string]*handle{}}
	p.mu.Lock()
	kept := p.kept[lease.Session]
	delete(p.kept, lease.Session)
	p.mu.Unlock()
	g.use("").done()
	for _, s := range kept {
		g.use(s.id).done()
		p.leave(s)
	}
	return g
}

// use returns the handle of a sandbox, or of the main sandbox if sandboxID is empty. The
// caller must call done.
func (g *SessionSandboxes) use(sandboxID string) *handle {
	g.mu.Lock()
	defer g.mu.Unlock()
	lease := g.lease
	lease.Sandbox = cmp.Or(sandboxID, lease.Sandbox)
	if g.handles[lease.Sandbox] == nil {
		g.handles[lease.Sandbox] = &handle{SessionSandboxes: g, lease: lease, slot: g.pool.enter(lease.Sandbox)}
	}
	h := g.handles[lease.Sandbox]
	h.uses++
	h.justSaved = false
	h.turnEnded = h.turnEnded && h.savePending // with no save pending, this use belongs to a new turn
	return h
}

func (h *handle) done() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.uses--
	h.lastUsed = time.Now()
	h.releaseIfFinished()
}

// doneSaving is like done, for a use that took a checkpoint.
func (h *handle) doneSaving() {
	h.mu.Lock()
	h.savePending = false
	h.justSaved = true
	h.mu.Unlock()
	h.done()
}

// releaseIfFinished needs SessionSandboxes.mu held.
func (h *handle) releaseIfFinished() {
	if h.turnEnded && !h.savePending && h.uses == 0 {
		h.release()
	}
}

// release needs SessionSandboxes.mu held.
func (h *handle) release() {
	delete(h.handles, h.slot.id)
	h.pool.leave(h.slot)
}

// EndTurn releases each sandbox once its checkpoint is taken and any link under way has
// ended. Without this, a session that always has its next message ready would starve the
// sessions that wait for capacity.
//
// toSave and toUse name the sandboxes on which a checkpoint or a call follows the turn, with
// an empty id for the main sandbox.
func (g *SessionSandboxes) EndTurn(toSave, toUse []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for id, h := range g.handles {
		isThis := func(sandboxID string) bool { return cmp.Or(sandboxID, g.lease.Sandbox) == id }
		h.turnEnded = !slices.ContainsFunc(toUse, isThis)
		h.savePending = !h.justSaved && slices.ContainsFunc(toSave, isThis)
		h.releaseIfFinished()
	}
}

// yield releases the sandboxes that have been unused for yieldAfter. A sandbox that has only
// just been provisioned is kept, because a call is about to be sent to it.
func (g *SessionSandboxes) yield() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, h := range g.handles {
		if h.uses == 0 && time.Since(h.lastUsed) >= yieldAfter {
			h.release()
		}
	}
}

// Release lets the sandboxes count as idle if their session has settled. If not,
// they are kept for the next brain.
func (g *SessionSandboxes) Release(settled bool) {
	g.linking.Wait()
	for _, h := range g.handles {
		if settled {
			g.pool.leave(h.slot)
			continue
		}
		g.pool.mu.Lock()
		g.pool.kept[g.lease.Session] = append(g.pool.kept[g.lease.Session], h.slot)
		g.pool.mu.Unlock()
	}
}

// Warm starts the main sandbox in the background. It ignores a failure, which the first call
// that needs the sandbox will run into again.
func (g *SessionSandboxes) Warm() {
	alreadyWarmed := g.warmed.Swap(true)
	if alreadyWarmed {
		return
	}
	h := g.use("")
	g.linking.Go(func() {
		defer h.done()
		_, _ = h.link(g.ctx)
	})
}
