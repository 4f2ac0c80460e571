package hands

import (
	"context"
	"time"

	"github.com/wakeful/wakeful/internal/quota/fair"
)

// yieldAfter is how long a session that waits for a place keeps those that it has
// and is not using. If it kept them for good, two could wait for each other.
const yieldAfter = time.Second

// places hands out the right to have processes. Pool.mu guards it.
type places struct {
	live   map[*slot]bool
	counts map[string]int // by tenant
	line   fair.Line[*slot]
}

// A seating is one slot's wait for a place, however many calls share it.
type seating struct {
	waiters int
	done    chan struct{}
}

// admit returns once the slot counts as live. At a limit, it stops the sandbox
// that has been idle the longest, or else waits its turn, calling idle meanwhile.
func (p *Pool) admit(ctx context.Context, s *slot, idle func()) error {
	tenant := s.box.Load().Tenant
	p.mu.Lock()
	if s.seating == nil && !p.live[s] {
		s.seating = &seating{done: make(chan struct{})}
		p.line.Join(tenant, s)
		p.seatWaiting()
	}
	mine := s.seating
	if mine != nil {
		mine.waiters++
	}
	p.mu.Unlock()

	for mine != nil {
		select {
		case <-mine.done:
			return nil
		case <-time.After(yieldAfter):
			idle()
		case <-ctx.Done():
			p.mu.Lock()
			mine.waiters--
			if mine.waiters == 0 && s.seating == mine && p.line.Leave(tenant, s) {
				s.seating = nil
			}
			p.mu.Unlock()
			return ctx.Err()
		}
	}
	return nil
}

// seatWaiting gives out the places that are free or idle. It needs p.mu held.
func (p *Pool) seatWaiting() {
	p.line.Serve(func(s *slot) bool {
		var evicted *slot
		tenant, seated := s.box.Load().Tenant, s.seating.done
		switch full := p.MaxPerTenant > 0 && p.counts[tenant] >= p.MaxPerTenant; {
		case full:
			evicted = p.evict(tenant)
		case len(p.live) >= p.MaxLive:
			evicted = p.evict("")
		default:
			p.count(s, true)
			s.seating = nil
			close(seated)
			return true
		}
		if evicted == nil {
			return false
		}
		p.count(s, true)
		p.tending.Go(func() {
			// With its link down, one that would not stop ends by itself.
			_ = p.stopEvicted(evicted)
			p.mu.Lock()
			defer p.mu.Unlock()
			s.seating = nil
			close(seated)
			p.seatWaiting() // its callers may all have left
		})
		return true
	})
}

// evict takes the place of the sandbox that has been idle the longest, and returns its
// slot locked. One whose jobs are at work goes only if all are, and one whose files would be
// lost with it goes last of all. With a tenant, only its sandboxes are considered. It needs p.mu held.
func (p *Pool) evict(tenant string) (chosen *slot) {
	for s := range p.live {
		if s.users > 0 || s.seating != nil || tenant != "" && s.box.Load().Tenant != tenant {
			continue
		}
		if chosen == nil || s.goesBefore(chosen) {
			chosen = s
		}
	}
	if chosen != nil {
		chosen.users++
		p.beginStop(chosen)
	}
	return chosen
}

func (s *slot) goesBefore(other *slot) bool {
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
	return p.rest(p.ctx, s, "the server was at its limit of sandboxes and another session needed one")
}

// count needs p.mu held.
func (p *Pool) count(s *slot, live bool) {
	switch tenant := s.box.Load().Tenant; {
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

// Waiting returns how many wait for a place.
func (p *Pool) Waiting() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.line.Len()
}
