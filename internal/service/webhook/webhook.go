// Package webhook sends the deliveries that the store has queued. Each arrives at
// least once, in no fixed order, unless its endpoint fails for a whole day.
// Endpoints share nothing, so a slow one delays only itself.
package webhook

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/service/repeat"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

const (
	maxSlots    = 8 // concurrent attempts for one endpoint, from one node
	answerLimit = 10 * time.Second
	claimTerm   = answerLimit + 5*time.Second

	firstPause, longestPause = 5 * time.Second, time.Hour
	retryFor                 = 24 * time.Hour
	keepFor                  = 7 * 24 * time.Hour
)

// A Sender sends webhooks from one node.
type Sender struct {
	Store *store.Store
	Vault *vault.Vault
	Log   *slog.Logger

	// Transport returns the transport for a tenant's outbound requests.
	Transport func(tenant string) http.RoundTripper
}

// A dispatcher is the state of one call of [Sender.Run].
type dispatcher struct {
	Sender
	queued  chan struct{}
	workers sync.WaitGroup

	mu    sync.Mutex
	taken map[string]int // how many of each endpoint's slots for attempts are in use
}

// Run sends until ctx ends. An attempt that is cut short by that is retried later.
func (s Sender) Run(ctx context.Context) {
	r := &dispatcher{Sender: s, queued: make(chan struct{}, 1), taken: map[string]int{}}
	defer r.workers.Wait()
	s.Store.Listen(func(n store.Notice) {
		if n.Deliver {
			repeat.Signal(r.queued)
		}
	})
	r.workers.Go(func() {
		repeat.Run(ctx, s.Log, "deleting old webhooks", time.Hour, nil, func(ctx context.Context) error { return s.Store.ExpireDeliveries(ctx, keepFor) })
	})
	repeat.Run(ctx, s.Log, "looking for webhooks to send", repeat.Sweep, r.queued, func(ctx context.Context) error {
		due, err := s.Store.DueEndpoints(ctx)
		for id, tenant := range due {
			if slots := r.takeSlots(id); slots > 0 {
				r.workers.Go(func() { r.fill(ctx, tenant, id, slots) })
			}
		}
		return err
	})
}

// takeSlots takes all of an endpoint's free slots, and returns how many.
func (r *dispatcher) takeSlots(id string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	free := maxSlots - r.taken[id]
	r.taken[id] = maxSlots
	return free
}

func (r *dispatcher) freeSlots(id string, n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.taken[id] -= n
	if r.taken[id] == 0 {
		delete(r.taken, id)
	}
}

// fill begins an attempt in each slot, at the deliveries that have waited the longest.
func (r *dispatcher) fill(ctx context.Context, tenant, id string, slots int) {
	to, claimed, err := r.claim(ctx, tenant, id, slots)
	repeat.Report(ctx, r.Log, "sending webhooks", err)
	r.freeSlots(id, slots-len(claimed))
	if len(claimed) > 0 {
		repeat.Signal(r.queued) // for any that were queued while the slots were taken
	}
	for _, d := range claimed {
		r.workers.Go(func() {
			repeat.Report(ctx, r.Log, "sending a webhook", r.attempt(ctx, tenant, to, d))
			r.freeSlots(id, 1)
			repeat.Signal(r.queued)
		})
	}
}

func (s Sender) claim(ctx context.Context, tenant, id string, n int) (to target, claimed []*wire.Delivery, _ error) {
	err := s.Store.Write(ctx, tenant, func(tx *store.Tx) error {
		claimed = nil
		endpoint, err := store.Endpoints.Get(tx.View, id)
		if errors.Is(err, store.ErrNotFound) || err == nil && endpoint.State != wire.Enabled {
			return nil
		} else if err != nil {
			return err
		}
		to = target{url: endpoint.URL, transport: s.Transport(tenant)}
		to.secret, err = s.Vault.Get(tx.View, id)
		if err == nil || errors.Is(err, store.ErrNotFound) {
			claimed, err = tx.ClaimDeliveries(id, n, claimTerm)
		}
		return err
	})
	if err != nil {
		return to, nil, err
	}
	return to, claimed, nil
}

func (s Sender) attempt(ctx context.Context, tenant string, to target, d *wire.Delivery) error {
	result, ok := to.post(ctx, d)
	if ctx.Err() != nil && !ok {
		result = "the server stopped"
	}
	return s.Store.Write(context.WithoutCancel(ctx), tenant, func(tx *store.Tx) error {
		if ok {
			return tx.Delivered(d, result)
		}
		return tx.Undelivered(d, result, pauseAfter(d.Attempts), retryFor)
	})
}

func pauseAfter(attempts int) time.Duration {
	return min(firstPause<<min(attempts-1, 20), longestPause)
}
