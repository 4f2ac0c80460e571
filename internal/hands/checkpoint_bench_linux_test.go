package hands_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/local"
)

const benchFiles = 50_000

// BenchmarkOneFileAmong50000 goes through a real link, guest and SQLite store.
// The ratios are of the first, full save to a save of one changed file.
func BenchmarkOneFileAmong50000(b *testing.B) {
	for _, folders := range []int{500, 1} {
		b.Run(fmt.Sprint("folders=", folders), func(b *testing.B) {
			w, rng := newBench(b), rand.NewChaCha8([32]byte{})
			write := func(i int) {
				path := filepath.Join(w.dir, w.lease.Sandbox, "workspace", fmt.Sprintf("package%d/file%d.go", i%folders, i))
				data := make([]byte, 1<<10)
				_, _ = rng.Read(data)
				w.must(os.MkdirAll(filepath.Dir(path), 0o755))
				w.must(os.WriteFile(path, data, 0o644))
			}
			for i := range benchFiles {
				write(i)
			}
			full := w.save()

			var one cost
			for i := 0; b.Loop(); i++ {
				write(i * 7919 % benchFiles)
				c := w.save()
				one = cost{one.ms + c.ms, one.bytes + c.bytes, one.blobs + c.blobs}
			}
			n := float64(b.N)
			one = cost{one.ms / n, one.bytes / n, one.blobs / n}

			var none cost
			for range 10 {
				none.ms += w.save().ms / 10
			}

			w.must(w.provider.Stop(b.Context(), w.lease.Sandbox))
			w.provision()
			write(0)
			restarted := w.save()

			w.must(w.provider.Destroy(b.Context(), w.lease.Sandbox))
			restore := w.measure(w.provision)
			write(0)
			restored := w.save()

			for unit, value := range map[string]float64{
				"full-ms": full.ms, "full-bytes": full.bytes, "full-blobs": full.blobs,
				"one-ms": one.ms, "one-bytes": one.bytes, "one-blobs": one.blobs,
				"x-time": full.ms / one.ms, "x-bytes": full.bytes / one.bytes, "x-blobs": full.blobs / one.blobs,
				"none-ms": none.ms, "restarted-ms": restarted.ms, "restore-ms": restore.ms, "restored-ms": restored.ms, "restored-bytes": restored.bytes,
			} {
				b.ReportMetric(value, unit)
			}
		})
	}
}

type cost struct{ ms, bytes, blobs float64 }

// A bench is a sandbox, and a store that counts what it is sent.
type bench struct {
	testing.TB
	blob.Store
	sent cost

	dir      string
	provider *local.Provider
	db       *store.Store
	lease    store.Lease
	link     *guest.Link
	root     blob.Hash
	turn     int
}

func newBench(b testing.TB) *bench {
	w := &bench{TB: b, dir: b.TempDir(), db: storetest.Open(b)}
	var err error
	if w.provider, err = local.New(b.Context(), local.Config{Dir: w.dir}); err != nil {
		b.Skip(err)
	}
	id := storetest.Session(b, w.db)
	_, err = w.db.Log(store.DefaultTenant).Emit(b.Context(), id, storetest.Message("hi"))
	w.must(err)
	w.lease, err = w.db.Claim(b.Context(), id)
	w.must(err)
	w.Store = w.db.Blobs(w.lease)
	b.Cleanup(func() { w.must(w.provider.Destroy(context.Background(), w.lease.Sandbox)) })
	w.provision()
	return w
}

func (w *bench) must(err error) {
	if err != nil {
		w.Helper()
		w.Fatal(err)
	}
}

func (w *bench) Put(ctx context.Context, blobs []blob.Blob) error {
	for _, b := range blobs {
		w.sent.blobs++
		w.sent.bytes += float64(len(b.Data) + len(b.Links)*len(blob.Hash{}))
	}
	return w.Store.Put(ctx, blobs)
}

func (w *bench) provision() {
	h, err := w.provider.Provision(w.Context(), sandbox.Spec{ID: w.lease.Sandbox})
	w.must(err)
	w.Cleanup(func() { h.Close() })
	w.link = h.(*guest.Link)
	if w.link.Origin() == "" {
		w.must(w.link.Restore(w.Context(), w.root, w))
	}
}

func (w *bench) measure(work func()) cost {
	began := time.Now()
	w.sent = cost{}
	work()
	w.sent.ms = time.Since(began).Seconds() * 1000
	return w.sent
}

func (w *bench) save() cost {
	return w.measure(func() {
		saved, err := w.link.Save(w.Context(), w.root, w, 10<<30)
		w.must(err)
		w.root = saved.Root
		w.turn++
		w.must(w.db.Checkpoint(w.Context(), w.lease, w.turn, w.root))
	})
}

// BenchmarkALargeFile times the first save of a file of random bytes, one after an append, and a restore.
func BenchmarkALargeFile(b *testing.B) {
	for _, size := range []int64{20 << 20, 200 << 20} {
		b.Run(fmt.Sprint("MiB=", size>>20), func(b *testing.B) {
			w, rng := newBench(b), rand.NewChaCha8([32]byte{})
			file, err := os.Create(filepath.Join(w.dir, w.lease.Sandbox, "workspace", "large"))
			w.must(err)
			defer file.Close()
			grow := func(by int64) {
				_, err := io.CopyN(file, rng, by)
				w.must(err)
			}
			grow(size)
			full := w.save()
			for b.Loop() {
				grow(4000)
				w.save()
			}
			w.must(w.provider.Destroy(b.Context(), w.lease.Sandbox))
			b.ReportMetric(w.measure(w.provision).ms, "restore-ms")
			b.ReportMetric(full.ms, "full-ms")
			b.ReportMetric(full.blobs, "full-blobs")
		})
	}
}
