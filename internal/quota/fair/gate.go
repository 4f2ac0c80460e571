package fair

import (
	"context"
	"sync"
	"time"
)

// Bounds on how long a gate stays shut after a refusal. Beyond maxPause, callers are better
// off getting the refusal themselves than waiting in silence.
const minPause, maxPause = 250 * time.Millisecond, time.Minute

// A Gate admits requests to one service. When the service rate-limits a request, the gate
// shuts for a while. It then admits half as many concurrent requests, and one more for each
// that succeeds.
type Gate struct {
	Limit int // of requests under way; zero for none

	mu      sync.Mutex
	line    Line[chan struct{}]
	running int
	window  int // a lower limit, after the service has rate-limited; zero for none
	opensAt time.Time
	round   int // counts the halvings, so that a burst of refusals halves the window only once
}

type tenantKey struct{}

// For returns a context whose requests queue under a tenant.
func For(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, tenantKey{}, tenant)
}

// A Pass is one request's admission. End it with exactly one of its methods.
type Pass struct {
	gate  *Gate
	round int
}

// Enter waits for a request's turn.
func (g *Gate) Enter(ctx context.Context) (Pass, error) {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	admitted := make(chan struct{})
	g.change(func() { g.line.Join(tenant, admitted) })
	select {
	case <-admitted:
	case <-ctx.Done():
	}
	pass, err := Pass{gate: g}, ctx.Err()
	g.change(func() {
		pass.round = g.round
		if err != nil && !g.line.Leave(tenant, admitted) {
			g.running--
		}
	})
	return pass, err
}

// Waiting returns how many requests wait their turn.
func (g *Gate) Waiting() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.line.Len()
}

// change runs fn under the lock, and admits whoever then may go.
func (g *Gate) change(fn func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	fn()
	if time.Now().Before(g.opensAt) {
		return
	}
	g.line.Serve(func(admitted chan struct{}) bool {
		if g.Limit > 0 && g.running >= g.Limit || g.window > 0 && g.running >= g.window {
			return false
		}
		g.running++
		close(admitted)
		return true
	})
}

// Done ends a request that the service did not rate-limit.
func (p Pass) Done() {
	g := p.gate
	g.change(func() {
		g.running--
		switch {
		case g.window == 0 || p.round != g.round:
		case g.line.Empty() && g.running < g.window/2:
			g.window = 0
		default:
			g.window++
		}
	})
}

// Refused ends a request that the service rate-limited, with the wait that it asked for.
func (p Pass) Refused(retryAfter time.Duration) {
	g := p.gate
	pause := min(max(retryAfter, minPause), maxPause)
	g.change(func() {
		if p.round == g.round {
			g.window = max(g.running/2, 1)
			g.round++
		}
		g.running--
		if until := time.Now().Add(pause); until.After(g.opensAt) {
			g.opensAt = until
			time.AfterFunc(pause, func() { g.change(func() {}) })
		}
	})
}
