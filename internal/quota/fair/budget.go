package fair

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// A client has stalled once it has kept a transfer waiting for StallLimit, without
// moving StallBytes in that time.
const (
	StallLimit = 5 * time.Second
	StallBytes = 64 << 10
)

// ErrStalled means that a stalled request was cut off, to make room for a waiting request.
var ErrStalled = errors.New("the client stood still while other requests were waiting")

// A Budget bounds what requests hold at once, in bytes or any other unit. A request waits
// while its tenant holds Share, or all tenants together hold Total. Once admitted it can
// take any amount, so that no request is too large to be served.
//
// A request that already holds something can grow up to one and a half times those limits,
// and the oldest request can grow beyond them, so requests never deadlock. Nor do they wait
// long for a client that has stalled: its request is cut off.
type Budget struct {
	Share, Total int
	Free         int // what a request may hold without being counted

	mu      sync.Mutex
	holds   []*Hold // those that are counted, the oldest first
	waiting []*waiter
	used    int
	usedBy  map[string]int // by tenant
}

type waiter struct {
	hold    *Hold
	amount  int
	granted chan struct{}
}

// A Hold is one request's part of a budget.
type Hold struct {
	budget *Budget
	tenant string

	// The budget's lock guards the rest.
	amount    int
	interrupt func()        // ends the transfer that is under way; nil if there is none
	began     time.Time     // when that transfer began
	waited    time.Duration // time in earlier transfers, since the client last moved StallBytes
	moved     int           // bytes moved in the same period
	cut       bool
}

// Hold returns an empty hold for a request. Shrink it to zero when the request ends.
func (b *Budget) Hold(tenant string) *Hold { return &Hold{budget: b, tenant: tenant} }

type holdKey struct{}

// WithHold returns a context in which what is read from the store is added to a hold.
func WithHold(ctx context.Context, h *Hold) context.Context {
	return context.WithValue(ctx, holdKey{}, h)
}

// HoldOf returns a context's hold, or nil.
func HoldOf(ctx context.Context) *Hold {
	h, _ := ctx.Value(holdKey{}).(*Hold)
	return h
}

// Amount returns what is held.
func (h *Hold) Amount() int {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	return h.amount
}

// Stalled reports whether the request has been cut off.
func (h *Hold) Stalled() bool {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	return h.cut
}

// TryGrow adds to a hold if that takes no waiting, and reports whether it did.
func (h *Hold) TryGrow(amount int) bool {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.grant(h, amount)
}

// Grow waits for room, and adds to a hold. After an error the hold may have grown too.
func (h *Hold) Grow(ctx context.Context, amount int) error {
	b := h.budget
	b.mu.Lock()
	if b.grant(h, amount) {
		b.mu.Unlock()
		return nil
	}
	w := &waiter{h, amount, make(chan struct{})}
	b.waiting = append(b.waiting, w)
	b.mu.Unlock()

	ticker := time.NewTicker(StallLimit / 10)
	defer ticker.Stop()
	for {
		b.cutStalled(h.tenant)
		select {
		case <-w.granted:
			return nil
		case <-ticker.C:
		case <-ctx.Done():
			b.mu.Lock()
			defer b.mu.Unlock()
			b.waiting = slices.DeleteFunc(b.waiting, func(other *waiter) bool { return other == w })
			return ctx.Err()
		}
	}
}

// Shrink gives back all that is held beyond an amount.
func (h *Hold) Shrink(to int) {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	wasCounted := b.counted(h) > 0
	b.set(h, min(h.amount, to))
	if !wasCounted {
		return
	}
	b.waiting = slices.DeleteFunc(b.waiting, func(w *waiter) bool {
		granted := b.grant(w.hold, w.amount)
		if granted {
			close(w.granted)
		}
		return granted
	})
}

// Transfer calls move, which reads from the client or writes at most [StallBytes] to it.
// If the request is cut off meanwhile, interrupt is called and must make move return.
// This and every later transfer then fail with [ErrStalled].
func (h *Hold) Transfer(move func() (int, error), interrupt func()) (int, error) {
	b := h.budget
	b.mu.Lock()
	if h.cut {
		b.mu.Unlock()
		return 0, ErrStalled
	}
	h.interrupt = interrupt
	h.began = time.Now()
	b.mu.Unlock()

	n, err := move()

	b.mu.Lock()
	defer b.mu.Unlock()
	h.interrupt = nil
	h.waited += time.Since(h.began)
	h.moved += n
	if h.moved >= StallBytes {
		h.waited = 0
		h.moved = 0
	}
	if h.cut {
		return n, ErrStalled
	}
	return n, err
}

// cutStalled cuts off the stalled requests that block a tenant.
func (b *Budget) cutStalled(tenant string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, h := range b.holds {
		inTheWay := h.tenant == tenant || b.used >= b.Total
		if inTheWay && h.interrupt != nil && !h.cut && h.waited+time.Since(h.began) >= StallLimit {
			h.cut = true
			h.interrupt()
		}
	}
}

// The methods below need the lock.

func (b *Budget) grant(h *Hold, amount int) bool {
	if amount > 0 && h.amount+amount > b.Free && !b.hasRoom(h) {
		return false
	}
	b.set(h, h.amount+amount)
	return true
}

func (b *Budget) hasRoom(h *Hold) bool {
	if b.counted(h) == 0 {
		return b.usedBy[h.tenant] < b.Share && b.used < b.Total
	}
	oldestOfTenant := b.holds[slices.IndexFunc(b.holds, func(other *Hold) bool { return other.tenant == h.tenant })]
	withinShare := b.usedBy[h.tenant] < b.Share*3/2 || h == oldestOfTenant
	withinTotal := b.used < b.Total*3/2 || h == b.holds[0]
	return withinShare && withinTotal
}

func (b *Budget) counted(h *Hold) int {
	if h.amount <= b.Free {
		return 0
	}
	return h.amount
}

func (b *Budget) set(h *Hold, amount int) {
	before := b.counted(h)
	h.amount = amount
	after := b.counted(h)
	switch {
	case before == after:
		return
	case before == 0:
		b.holds = append(b.holds, h)
	case after == 0:
		b.holds = slices.DeleteFunc(b.holds, func(other *Hold) bool { return other == h })
	}
	if b.usedBy == nil {
		b.usedBy = map[string]int{}
	}
	b.used += after - before
	b.usedBy[h.tenant] += after - before
	if b.usedBy[h.tenant] == 0 {
		delete(b.usedBy, h.tenant)
	}
}
