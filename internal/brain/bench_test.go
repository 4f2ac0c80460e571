package brain

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/brain/observe"
	"github.com/wakeful/wakeful/internal/hands"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox/local"
)

// BenchmarkToolStep reports what a step of one reply and one command takes beyond the
// model's own time, as a median, and how many entries it logs.
func BenchmarkToolStep(b *testing.B) {
	for _, files := range []int{100, 20_000} {
		for _, c := range []struct {
			name, command string
			thinking      time.Duration
		}{
			{"unchanged", "echo %d", 0},
			{"changed", "echo %d >n", 0},
			{"changed-thinking", "echo %d >n", 250 * time.Millisecond},
		} {
			b.Run(fmt.Sprintf("%d-files/%s", files, c.name), func(b *testing.B) { benchSteps(b, files, c.command, c.thinking) })
		}
	}
}

func benchSteps(b *testing.B, files int, command string, thinking time.Duration) {
	sandboxes, err := local.New(b.Context(), local.Config{Dir: b.TempDir()})
	if err != nil {
		b.Skip(err)
	}
	db := storetest.Open(b)
	id := storetest.Session(b, db)
	defer sandboxes.Destroy(context.Background(), store.SandboxID(id)) //nolint:errcheck // its folder goes with the benchmark's
	pool, err := hands.NewPool(b.Context(), hands.Config{Provider: sandboxes, Store: db, MaxLive: 1, IdleAfter: time.Hour, WorkdirSize: 1 << 30})
	if err != nil {
		b.Fatal(err)
	}
	defer pool.Close()

	asked, commands := make(chan struct{}), make(chan string)
	reply := func(ctx context.Context, _ *model.Request) (*model.Reply, error) {
		select {
		case asked <- struct{}{}:
		case <-ctx.Done():
		}
		select {
		case command := <-commands:
			return run(command)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	brain := Start(Config{
		Store: db, Harnesses: map[string]harness.Harness{"": harness.Default}, Setup: harness.Setup{Tools: sandboxes.Tools()},
		Model: thinker{reply: reply}, Hands: pool, Observer: observe.New(nil), Log: slog.New(slog.DiscardHandler),
	})
	defer brain.Close()
	step := func(command string) time.Duration {
		time.Sleep(thinking)
		began := time.Now()
		commands <- command
		<-asked
		return time.Since(began)
	}
	logLength := func() int64 {
		head, err := db.View(b.Context(), store.DefaultTenant).Head(id)
		if err != nil {
			b.Fatal(err)
		}
		return head.Seq
	}

	if _, err := db.Log(store.DefaultTenant).Emit(b.Context(), id, storetest.Message("go")); err != nil {
		b.Fatal(err)
	}
	<-asked
	step(fmt.Sprintf("for d in $(seq %d); do mkdir $d; for f in {1..100}; do echo $d $f >$d/$f; done; done; sleep 1", files/100))
	step("sleep 1") // which waits for the first checkpoint
	step("true")
	before := logLength()
	var times []time.Duration
	for b.Loop() {
		times = append(times, step(fmt.Sprintf(command, len(times))))
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "ms/step")
	b.ReportMetric(float64(logLength()-before)/float64(len(times)), "entries/step")
}
