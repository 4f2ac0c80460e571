package api

import (
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
)

func TestRetryAfterIsTruthful(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, limit := range []int{1, 7, 60, 997, 5000} {
		a, key, now := &api{Config: Config{RateLimit: limit}}, &wire.Key{ID: "k"}, time.Unix(1e9, 0)
		admitted := func(at time.Time) bool { return a.throttle(httptest.NewRecorder(), key, at) == nil }
		for i := range limit {
			if !admitted(now) {
				t.Fatalf("a limit of %d refused request %d", limit, i+1)
			}
		}
		start, count := now, 0
		for range 500 {
			w := httptest.NewRecorder()
			for a.throttle(w, key, now) == nil {
				count++
			}
			if most := now.Sub(start).Minutes() * float64(limit); float64(count) > most+0.01 {
				t.Fatalf("a limit of %d let in %d more requests in %v", limit, count, now.Sub(start))
			}
			ms, _ := strconv.Atoi(w.Header().Get("Retry-After-Ms"))
			if got, want := w.Header().Get("Retry-After"), strconv.Itoa((ms+999)/1000); got != want {
				t.Fatalf("Retry-After is %s beside %d ms", got, ms)
			}
			now = now.Add(time.Duration(ms) * time.Millisecond)
			if admitted(now.Add(-time.Millisecond)) || !admitted(now) {
				t.Fatalf("with a limit of %d, %d ms is not the wait", limit, ms)
			}
			count++
			now = now.Add(time.Duration(random.Int64N(int64(3 * time.Minute / time.Duration(limit)))))
		}
	}
}

func TestBucketsAreApartAndForgottenOnlyWhenFull(t *testing.T) {
	var b buckets
	start := time.Unix(1e9, 0)
	for i := range 1000 {
		if b.take(fmt.Sprint(i), 1, start) != 0 || b.take(fmt.Sprint(i), 1, start) != time.Minute {
			t.Fatal("a key did not get exactly its one request")
		}
	}
	b.take("late", 1, start.Add(50*time.Second))
	if wait := b.take("late", 1, start.Add(time.Minute)); wait != 50*time.Second || len(b.full) != 1 {
		t.Errorf("after a minute there are %d buckets and a wait of %v, want 1 and 50s", len(b.full), wait)
	}
}
