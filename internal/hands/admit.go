package hands

import (
	"context"
	"time"

	"github.com/wakeful/wakeful/internal/quota/fair"
)

// yieldAfter is how long a session that waits for capacity keeps the sandboxes that it holds
// but is not using. If it never gave them up, two sessions could deadlock.
const yieldAfter = time.Second

// capacity counts the live sandboxes, which are those allowed to have processes, and queues
// the slots that wait to become live. Pool.mu guards it.
type capacity struct {
	live   map[*slot]bool
	counts map[string]int // by tenant
	queue  fair.Line[*slot]
}

// An admission is one slot's wait for capacity. All calls that need the slot share it.
type admission struct {
	waiters int
	done    chan struct{}
}

// admit returns once the slot counts as live. At a limit, it evicts the sandbox that has
// been idle the longest, or else waits in the queue and calls idle every yieldAfter.
func (p *Pool) admit(ctx context.Context, s *slot, idle func()) error {
	tenant := s.record.Load().Tenant
	p.mu.Lock()
	if s.admission == nil && !p.live[s] {
		s.admission = &admission{done: make(chan struct{})}
		p.queue.Join(tenant, s)
		p.admitWaiting()
	}
	pending := s.admission
	if pending != nil {
		pending.waiters++
	}
	p.mu.Unlock()

	for pending != nil {
		select {
		case <-pending.done:
			return nil
		case <-time.After(yieldAfter):
			idle()
		case <-ctx.Done():
			p.mu.Lock()
			pending.waiters--
			if pending.waiters == 0 && s.admission == pending && p.queue.Leave(tenant, s) {
				s.admission = nil
			}
			p.mu.Unlock()
			return ctx.Err()
		}
	}
	return nil
}

// admitWaiting admits queued slots while there is free capacity, or an idle sandbox to
// evict. It needs p.mu held.
func (p *Pool) admitWaiting() {
	p.queue.Serve(func(s *slot) bool {
		var evicted *slot
		tenant := s.record.Load().Tenant
		admitted := s.admission.done
		tenantFull := p.MaxPerTenant > 0 && p.counts[tenant] >= p.MaxPerTenant
		switch {
		case tenantFull:
			evicted = p.evict(tenant)
		case len(p.live) >= p.MaxLive:
			evicted = p.evict("")
		default:
			p.setLive(s, true)
			s.admission = nil
			close(admitted)
			return true
		}
		if evicted == nil {
			return false
		}
		p.setLive(s, true)
		p.backgroundJobs.Go(func() {
			// If the stop fails, the sandbox still exits by itself, because its link is down.
			_ = p.stopEvicted(evicted)
			p.mu.Lock()
			defer p.mu.Unlock()
			s.admission = nil
			close(admitted)
			p.admitWaiting() // the slot's callers may all have left, which makes it idle
		})
		return true
	})
}

// evict picks the sandbox that has been idle the longest, frees its capacity, and returns
// its slot locked. Sandboxes with busy jobs are picked only if all are busy, and those whose
// files would be lost are picked last of all. If tenant is set, only that tenant's sandboxes
// are considered. It needs p.mu held.
func (p *Pool) evict(tenant string) (chosen *slot) {
	for s := range p.live {
		if s.users > 0 || s.admission != nil || tenant != "" && s.record.Load().Tenant != tenant {
			continue
		}
		if chosen == nil || s.evictsBefore(chosen) {
			chosen = s
		}
	}
	if chosen != nil {
		chosen.users++
		p.beginStop(chosen)
	}
	return chosen
}

func (s *slot) evictsBefore(other *slot) bool {
	if s.watch.atRisk != other.watch.atRisk {
		return other.watch.atRisk
	}
	if s.watch.working != other.watch.working {
		return other.watch.working
	}
	return s.idleSince.Before(other.idleSince)
}

func (p *Pool) stopEvicted(s *slot) error {
	defer p.leave(s)
	defer func() { <-s.locked }()
	return p.saveAndStop(p.ctx, s, "the server was at its limit of sandboxes and another session needed one")
}

// setLive records whether a slot counts as live. It needs p.mu held.
func (p *Pool) setLive(s *slot, live bool) {
	switch tenant := s.record.Load().Tenant; {
	case live && !p.live[s]:
		p.live[s] = true
		p.counts[tenant]++
	case !live && p.live[s]:
		delete(p.live, s)
		p.counts[tenant]--
	}
}

// Live returns how many sandboxes count as live.
func (p *Pool) Live() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.live)
}

// Waiting returns how many sandboxes are waiting for capacity.
func (p *Pool) Waiting() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queue.Len()
}
