package store_test

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/service/triggers"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
)

// BenchmarkDelete deletes 300 MB while another session appends without a pause.
// Run it with -benchtime 1x.
func BenchmarkDelete(b *testing.B) {
	const total = 300_000_000
	logOf := func(size int) func(*testing.B, *store.Store) func() {
		return func(b *testing.B, s *store.Store) func() {
			id := storetest.Session(b, s)
			batch := max(1_000_000/size, 1)
			for range total / size / batch {
				addNotes(b, s, id, hex.EncodeToString([]byte(randomText(size/2))), batch)
			}
			return func() { deleteSession(b, s, id) }
		}
	}
	memories := func(b *testing.B, s *store.Store) func() {
		id := addMemoryStore(b, s, randomText(100_000), total/100_000)
		return func() { mustWrite(b, s, func(tx *store.Tx) error { return tx.DeleteMemoryStore(id) }) }
	}
	for _, engine := range []string{"sqlite", "postgres"} {
		b.Run(engine+"/events=1kB", func(b *testing.B) { measureDelete(b, engine, logOf(1000)) })
		b.Run(engine+"/events=100kB", func(b *testing.B) { measureDelete(b, engine, logOf(100_000)) })
		b.Run(engine+"/events=30MB", func(b *testing.B) { measureDelete(b, engine, logOf(30_000_000)) })
		b.Run(engine+"/memories=100kB", func(b *testing.B) { measureDelete(b, engine, memories) })
	}
}

func measureDelete(b *testing.B, engine string, fill func(*testing.B, *store.Store) (remove func())) {
	config := store.Config{Dir: b.TempDir(), Triggers: triggers.All}
	if engine == "postgres" {
		config.Database = storetest.Postgres(b)
	}
	s := must(config.Open(b.Context()))
	remove := fill(b, s)
	neighbour := storetest.Session(b, s)
	must(0, s.Collect(b.Context())) // empties the write-ahead log
	defer s.Close()
	sizeBefore := databaseSize(config.Dir)
	usedBefore := usedBytes(b, s)

	var done atomic.Bool
	var waits []time.Duration
	var peak int64
	var appending sync.WaitGroup
	appending.Go(func() {
		for !done.Load() {
			began := time.Now()
			addNotes(b, s, neighbour, "hello", 1)
			waits = append(waits, time.Since(began))
			peak = max(peak, databaseSize(config.Dir))
		}
	})
	b.ResetTimer()
	remove()
	answered := b.Elapsed()
	for usedBytes(b, s) > usedBefore/10 || databaseSize(config.Dir) > sizeBefore/10 {
		must(0, s.Collect(b.Context()))
	}
	b.StopTimer()
	done.Store(true)
	appending.Wait()

	slices.Sort(waits)
	b.ReportMetric(answered.Seconds()*1000, "delete-ms")
	b.ReportMetric(waits[len(waits)*99/100].Seconds()*1000, "p99-wait-ms")
	b.ReportMetric(waits[len(waits)-1].Seconds()*1000, "worst-wait-ms")
	b.ReportMetric(float64(peak-sizeBefore)/1e6, "extra-MB")
}

// databaseSize is that of SQLite's files, and 0 on PostgreSQL.
func databaseSize(dir string) (size int64) {
	for _, name := range []string{"wakeful.db", "wakeful.db-wal"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
			size += info.Size()
		}
	}
	return size
}
