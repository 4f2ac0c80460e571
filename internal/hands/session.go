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

// SessionSandboxes is a brain's hold on a session's sandboxes. One that it has used is not
// stopped before the turn ends, unless it waits for another. Having one starts nothing.
type SessionSandboxes struct {
	pool  *Pool
	lease store.Lease

	ctx     context.Context
	warmed  atomic.Bool
	linking sync.WaitGroup

	mu    sync.Mutex
	holds map[string]*hold // by sandbox
}

// A hold is a grip on one sandbox, and one user of its slot.
type hold struct {
	*SessionSandboxes
	lease store.Lease // for this sandbox
	slot  *slot

	placed bool // the sandbox has been seen to be this node's; guarded by the slot's lock

	// Guarded by SessionSandboxes.mu.
	uses     int
	lastUsed time.Time
	spent    bool // its turn has ended
	unsaved  bool // and that turn's checkpoint is still to be taken
	isSaved  bool // its last use was a checkpoint, of whose end the harness may not have heard
}

// ForSession takes hold of a lease's main sandbox, and of those that an earlier brain
// left calls on. Call Release once ctx has ended.
func (p *Pool) ForSession(ctx context.Context, lease store.Lease) *SessionSandboxes {
	g := &SessionSandboxes{pool: p, lease: lease, ctx: ctx, holds: map[string]*hold{}}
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

// use returns the hold on a sandbox, or on the main one if sandboxID is empty, until done is called.
func (g *SessionSandboxes) use(sandboxID string) *hold {
	g.mu.Lock()
	defer g.mu.Unlock()
	lease := g.lease
	lease.Sandbox = cmp.Or(sandboxID, lease.Sandbox)
	if g.holds[lease.Sandbox] == nil {
		g.holds[lease.Sandbox] = &hold{SessionSandboxes: g, lease: lease, slot: g.pool.enter(lease.Sandbox)}
	}
	h := g.holds[lease.Sandbox]
	h.uses++
	h.isSaved = false
	h.spent = h.spent && h.unsaved // or else a new turn has a use for it
	return h
}

func (h *hold) done() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.uses--
	h.lastUsed = time.Now()
	h.letGoIfSpent()
}

// saved is done, for a checkpoint.
func (h *hold) saved() {
	h.mu.Lock()
	h.unsaved = false
	h.isSaved = true
	h.mu.Unlock()
	h.done()
}

// letGoIfSpent needs SessionSandboxes.mu held.
func (h *hold) letGoIfSpent() {
	if h.spent && !h.unsaved && h.uses == 0 {
		h.letGo()
	}
}

// letGo needs SessionSandboxes.mu held.
func (h *hold) letGo() {
	delete(h.holds, h.slot.id)
	h.pool.leave(h.slot)
}

// EndTurn lets go of each sandbox once its checkpoint is taken and any link under way
// has ended. toSave and toUse name the sandboxes on which a checkpoint or a call follows
// the turn, with an empty id for the main one. Otherwise a session that always
// has its next message ready would keep its places from those who wait.
func (g *SessionSandboxes) EndTurn(toSave, toUse []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for id, h := range g.holds {
		isThis := func(sandboxID string) bool { return cmp.Or(sandboxID, g.lease.Sandbox) == id }
		h.spent = !slices.ContainsFunc(toUse, isThis)
		h.unsaved = !h.isSaved && slices.ContainsFunc(toSave, isThis)
		h.letGoIfSpent()
	}
}

// yield lets go of the sandboxes that have lain unused for a while. One that has
// only just been found is kept for the call that is about to be aimed at it.
func (g *SessionSandboxes) yield() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, h := range g.holds {
		if h.uses == 0 && time.Since(h.lastUsed) >= yieldAfter {
			h.letGo()
		}
	}
}

// Release lets the sandboxes count as idle if their session has settled. If not,
// they are kept for the next brain.
func (g *SessionSandboxes) Release(settled bool) {
	g.linking.Wait()
	for _, h := range g.holds {
		if settled {
			g.pool.leave(h.slot)
			continue
		}
		g.pool.mu.Lock()
		g.pool.kept[g.lease.Session] = append(g.pool.kept[g.lease.Session], h.slot)
		g.pool.mu.Unlock()
	}
}

// Warm starts the main sandbox in the background. A failure is left for the call
// that needs it to find.
func (g *SessionSandboxes) Warm() {
	if !g.warmed.Swap(true) {
		h := g.use("")
		g.linking.Go(func() {
			defer h.done()
			_, _ = h.link(g.ctx)
		})
	}
}
