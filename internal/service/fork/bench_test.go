package fork

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// BenchmarkCopy forks a log of 50,000 entries of 2 kB, while another session commits.
func BenchmarkCopy(b *testing.B) {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	db := storetest.Open(b)
	long, other := storetest.Session(b, db), storetest.Session(b, db)
	add := func(id string, n int) error {
		return db.Write(b.Context(), store.DefaultTenant, func(tx *store.Tx) error {
			head, err := tx.Head(id)
			for i := 0; err == nil && i < n; i++ {
				_, err = tx.Append(head, session.NewPrivate("filler", strings.Repeat("x", 2000)))
			}
			return err
		})
	}
	must(add(long, 50_000))

	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	measured := make(chan []time.Duration, 1)
	go func() {
		var waits []time.Duration
		for start := time.Now(); ctx.Err() == nil && add(other, 1) == nil; start = time.Now() {
			waits = append(waits, time.Since(start))
		}
		measured <- waits
	}()
	for b.Loop() {
		source, err := Open(ctx, db, store.DefaultTenant, long, "")
		must(err)
		c, err := Begin(ctx, db, store.DefaultTenant, wire.Labels{})
		must(err)
		must(source.Replay(c.Add))
		must(c.End(source.Origin))
		c.Close()
	}
	stop()
	longest := slices.Max(<-measured)
	b.ReportMetric(longest.Seconds()*1000, "longest-commit-ms")
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(longest), "fork/longest-commit")
}
