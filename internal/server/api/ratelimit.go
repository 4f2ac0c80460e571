package api

import (
	"maps"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/wire"
)

// limitOf returns how many requests a minute a key may make, or 0 for no limit.
func (a *api) limitOf(key *wire.Key) int {
	if key.RateLimit != nil {
		return *key.RateLimit
	}
	return a.RateLimit
}

// throttle counts a request against its key's limit, or refuses it.
func (a *api) throttle(w http.ResponseWriter, key *wire.Key, now time.Time) error {
	limit := a.limitOf(key)
	if limit <= 0 {
		return nil
	}
	wait := a.buckets.take(key.ID, limit, now)
	if wait == 0 {
		return nil
	}
	// Round up, so that a client that waits this long is admitted. SDKs prefer the header in
	// milliseconds.
	in := func(unit time.Duration) string { return strconv.FormatInt(int64((wait+unit-1)/unit), 10) }
	w.Header().Set("Retry-After", in(time.Second))
	w.Header().Set("Retry-After-Ms", in(time.Millisecond))
	return refusal.TooMany("this key has reached its limit of %d requests a minute; try again in %s s", limit, in(time.Second))
}

// buckets holds a token bucket for each key, with room for a minute's requests.
// A bucket is just the time when it will be full again, so waits are exact, and
// a key that has been quiet for a minute needs none.
type buckets struct {
	mu    sync.Mutex
	full  map[string]time.Time
	swept time.Time
}

// take takes a token and returns 0, or else returns how long until there is one.
func (b *buckets) take(keyID string, perMinute int, now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.full == nil {
		b.full = map[string]time.Time{}
	}
	if now.Sub(b.swept) >= time.Minute {
		maps.DeleteFunc(b.full, func(_ string, full time.Time) bool { return !full.After(now) })
		b.swept = now
	}
	owed := max(b.full[keyID].Sub(now), 0) + time.Minute/time.Duration(perMinute)
	if owed > time.Minute {
		return owed - time.Minute
	}
	b.full[keyID] = now.Add(owed)
	return 0
}
