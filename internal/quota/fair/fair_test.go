package fair

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestALineGoesRoundTheWorkspaces(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var line Line[int]
		waiting, owner := map[string][]int{}, map[int]string{}
		passed := map[[2]string]bool{} // the second has been served while the first waited
		for step := range 300 {
			tenant := string("aaaabcd"[rng.IntN(7)])
			switch own := waiting[tenant]; {
			case rng.IntN(5) < 3:
				line.Join(tenant, step)
				waiting[tenant] = append(own, step)
				owner[step] = tenant
			case rng.IntN(4) == 0 && len(own) > 1:
				i := rng.IntN(len(own))
				if !line.Leave(tenant, own[i]) || line.Leave(tenant, own[i]) {
					t.Fatalf("seed %d: an item did not leave exactly once", seed)
				}
				waiting[tenant] = slices.Delete(own, i, i+1)
			default:
				served := line.Empty()
				line.Serve(func(item int) bool {
					if served {
						return false
					}
					next := owner[item]
					served = true
					if waiting[next][0] != item {
						t.Fatalf("seed %d: %d went ahead of %v", seed, item, waiting[next])
					}
					waiting[next] = waiting[next][1:]
					for other, items := range waiting {
						if passed[[2]string{other, next}] {
							t.Fatalf("seed %d: %s went twice while %s waited", seed, next, other)
						}
						passed[[2]string{other, next}], passed[[2]string{next, other}] = len(items) > 0 && other != next, false
					}
					return true
				})
				if !served {
					t.Fatalf("seed %d: nothing was served of %v", seed, waiting)
				}
			}
		}
	}
}

// enter starts so many requests, and returns a function that gives those admitted since it last did.
func enter(ctx context.Context, g *Gate, n int) func() []Pass {
	passes := make(chan Pass, n)
	for range n {
		go func() {
			if pass, err := g.Enter(ctx); err == nil {
				passes <- pass
			}
		}()
	}
	synctest.Wait()
	return func() (admitted []Pass) {
		for synctest.Wait(); len(passes) > 0; {
			admitted = append(admitted, <-passes)
		}
		return admitted
	}
}

func want(t *testing.T, passes []Pass, n int) []Pass {
	t.Helper()
	if len(passes) != n {
		t.Fatalf("%d were admitted, want %d", len(passes), n)
	}
	return passes
}

func TestAGateKeepsItsLimitAndForgetsThoseWhoLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &Gate{Limit: 2}
		ctx, leave := context.WithCancel(t.Context())
		first := want(t, enter(ctx, g, 10)(), 2)
		later := enter(t.Context(), g, 3)
		leave()
		want(t, later(), 0)
		first[0].Done()
		first[1].Done()
		want(t, later(), 2)
	})
}

func TestARefusalSlowsAllCallersUntilTheServiceRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := new(Gate)
		for _, pass := range want(t, enter(t.Context(), g, 8)(), 8) {
			pass.Refused(10 * time.Second)
		}
		others := enter(For(t.Context(), "other"), g, 12)
		time.Sleep(10*time.Second - time.Millisecond)
		want(t, others(), 0)
		time.Sleep(time.Millisecond)
		for _, n := range []int{4, 8} { // one burst halves it once, and each success makes room for two
			for _, pass := range want(t, others(), n) {
				pass.Done()
			}
		}
		want(t, enter(t.Context(), g, 100)(), 100)[0].Refused(time.Hour)
		time.Sleep(maxPause)
		if time.Now().Before(g.opensAt) {
			t.Error("the gate stays shut for as long as the service says")
		}
	})
}
