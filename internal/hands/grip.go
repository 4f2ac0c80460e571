package hands

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/store"
)

// A Grip is a brain's hold on a session's sandboxes. One that it has used is not
// stopped before the turn ends, unless it waits for another. Having one starts nothing.
type Grip struct {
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
	*Grip
	lease store.Lease // for this sandbox
	slot  *slot

	placed bool // the sandbox has been seen to be this node's; guarded by the slot's lock

	// Guarded by Grip.mu.
	uses     int
	lastUsed time.Time
	spent    bool // its turn has ended
	unsaved  bool // and that turn's checkpoint is still to be taken
	isSaved  bool // its last use was a checkpoint, of whose end the harness may not have heard
}

// Grip takes hold of a lease's main sandbox, and of those that an earlier brain
// left calls on. Call Release once ctx has ended.
func (p *Pool) Grip(ctx context.Context, lease store.Lease) *Grip {
	g := &Grip{pool: p, lease: lease, ctx: ctx, holds: map[string]*hold{}}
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

// use returns the hold on a sandbox, named as in a [harness.Execute], until done is called.
func (g *Grip) use(sandboxID string) *hold {
	g.mu.Lock()
	defer g.mu.Unlock()
	lease := g.lease
	lease.Sandbox = cmp.Or(sandboxID, lease.Sandbox)
	if g.holds[lease.Sandbox] == nil {
		g.holds[lease.Sandbox] = &hold{Grip: g, lease: lease, slot: g.pool.enter(lease.Sandbox)}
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

// letGoIfSpent needs Grip.mu held.
func (h *hold) letGoIfSpent() {
	if h.spent && !h.unsaved && h.uses == 0 {
		h.letGo()
	}
}

// letGo needs Grip.mu held.
func (h *hold) letGo() {
	delete(h.holds, h.slot.id)
	h.pool.leave(h.slot)
}

// EndTurn lets go of each sandbox once its checkpoint is taken and any link under way
// has ended, given the actions that follow the turn. Otherwise a session that always
// has its next message ready would keep its places from those who wait.
func (g *Grip) EndTurn(next []harness.Action) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for id, h := range g.holds {
		h.spent = true
		h.unsaved = false
		for _, a := range next {
			h.unsaved = h.unsaved || a.Save != nil && !h.isSaved && cmp.Or(a.Save.Sandbox, g.lease.Sandbox) == id
			h.spent = h.spent && (a.Execute == nil || cmp.Or(a.Execute.Sandbox, g.lease.Sandbox) != id)
		}
		h.letGoIfSpent()
	}
}

// yield lets go of the sandboxes that have lain unused for a while. One that has
// only just been found is kept for the call that is about to be aimed at it.
func (g *Grip) yield() {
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
func (g *Grip) Release(settled bool) {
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
func (g *Grip) Warm() {
	if !g.warmed.Swap(true) {
		h := g.use("")
		g.linking.Go(func() {
			defer h.done()
			_, _ = h.link(g.ctx)
		})
	}
}
