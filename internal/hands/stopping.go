package hands

import "context"

// If a call were logged for an instance that is then stopped, after a crash it would look as
// if the call might have run there. So stopping a sandbox and committing a call exclude each
// other: either the call keeps the sandbox running, or the stop is logged first and the call
// goes to the next instance.

// beginStop locks a slot whose only user is the caller, and frees its capacity. It needs
// p.mu held, and [Pool.saveAndStop] must follow.
func (p *Pool) beginStop(s *slot) {
	s.locked <- struct{}{}
	s.stopLogged = make(chan struct{})
	p.setLive(s, false)
}

// logStop tells the sandbox's sessions of its stop, and lets [SessionSandboxes.Reserve] return.
func (p *Pool) logStop(ctx context.Context, s *slot) error {
	err := p.Store.Resting(ctx, *s.record.Load())
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.stopLogged != nil {
		close(s.stopLogged)
		s.stopLogged = nil
	}
	return err
}

// Reserve keeps a sandbox from being stopped while a call on it is committed. If a stop has
// begun, Reserve waits until the stop is logged, so that the commit fails and the harness
// decides again.
func (g *SessionSandboxes) Reserve(ctx context.Context, sandboxID string) (release func()) {
	h := g.use(sandboxID)
	g.pool.mu.Lock()
	stopLogged := h.slot.stopLogged
	g.pool.mu.Unlock()
	if stopLogged != nil {
		select {
		case <-stopLogged:
		case <-ctx.Done():
		}
	}
	return h.done
}
