package fair_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeful/wakeful/internal/quota/fair"
)

func holding(t *testing.T, b *fair.Budget, tenant string, amount int) *fair.Hold {
	t.Helper()
	h := b.Hold(tenant)
	if !h.TryGrow(amount) {
		t.Fatalf("%s has no room for %d", tenant, amount)
	}
	return h
}

func TestABudgetLimitsEachWorkspaceAndAll(t *testing.T) {
	b := &fair.Budget{Share: 10, Total: 30, Free: 1}
	first := holding(t, b, "a", 15)
	if b.Hold("a").TryGrow(2) {
		t.Error("a workspace went past its share")
	}
	holding(t, b, "b", 15)
	if b.Hold("c").TryGrow(2) {
		t.Error("the workspaces went past the total")
	}
	holding(t, b, "a", 1)
	first.Shrink(0)
	holding(t, b, "a", 2)
}

// send has a hold's client take StallBytes at each interval, until it is cut off or ctx ends.
func send(ctx context.Context, h *fair.Hold, every time.Duration) error {
	defer h.Shrink(0)
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	for {
		_, err := h.Transfer(func() (int, error) {
			select {
			case <-time.After(every):
				return fair.StallBytes, nil
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}, interrupt)
		if err != nil {
			return err
		}
	}
}

func TestOnlyAStalledRequestInTheWayIsCutOff(t *testing.T) {
	for _, c := range []struct {
		name, waiter string
		total        int
		every        time.Duration
		cut, served  bool
	}{
		{"stalled, and its workspace waits", "a", 20, time.Hour, true, true},
		{"stalled, and another waits for the total", "b", 10, time.Hour, true, true},
		{"stalled, and nobody waits", "b", 20, time.Hour, false, true},
		{"slow", "a", 20, fair.StallLimit / 2, false, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := &fair.Budget{Share: 10, Total: c.total}
				h := holding(t, b, "a", 10)
				ended := make(chan error)
				sending, stop := context.WithTimeout(t.Context(), time.Minute)
				defer stop()
				go func() { ended <- send(sending, h, c.every) }()

				waiting, giveUp := context.WithTimeout(t.Context(), 2*fair.StallLimit)
				defer giveUp()
				served := b.Hold(c.waiter).Grow(waiting, 1) == nil
				cut := errors.Is(<-ended, fair.ErrStalled)
				if cut != c.cut || served != c.served {
					t.Errorf("cut off: %v, the other served: %v", cut, served)
				}
			})
		})
	}
}

// A deadlock would end the bubble with a panic, or run into the time limit.
func TestRequestsThatGrowAllFinishWithinTheBound(t *testing.T) {
	const share, total, steps, largestStep = 100, 200, 4, 20
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			b := &fair.Budget{Share: share, Total: total}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var used atomic.Int64
			var requests sync.WaitGroup
			for i := range uint64(100) {
				requests.Go(func() {
					random := rand.New(rand.NewPCG(seed, i))
					h := b.Hold(fmt.Sprint(random.IntN(4)))
					for range steps {
						amount := 1 + random.IntN(largestStep)
						if err := h.Grow(ctx, amount); err != nil {
							t.Errorf("seed %d: %v", seed, err)
							return
						}
						if now := used.Add(int64(amount)); now > total*3/2+(steps+1)*largestStep {
							t.Errorf("seed %d: %d are held", seed, now)
						}
						time.Sleep(time.Duration(random.IntN(10)) * time.Millisecond)
					}
					used.Add(-int64(h.Amount()))
					h.Shrink(0)
				})
			}
			requests.Wait()
		})
	}
}
