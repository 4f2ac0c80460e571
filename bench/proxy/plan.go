package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A plan says how much to measure.
type plan struct {
	rounds, requests int
	size             int64
}

// A row is one way to the origin, and its samples.
type row struct {
	name, host string
	run        func(ctx context.Context, command string) (string, error)

	kept, fresh, download []float64 // seconds
	smallHeap, largeHeap  uint64    // at most, over a tenth of the download and the whole
}

func (p plan) measure(ctx context.Context) (rows []*row, err error) {
	r := &rig{}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	rows = []*row{
		{name: "Direct", host: "127.0.0.1", run: r.onHost},
		{name: "Tunnelled", host: plainHost, run: r.inSandbox},
		{name: "Tunnelled, ignoring the variables", host: plainHost, run: r.withoutProxy},
		{name: "Intercepted, with a secret", host: secretHost, run: r.inSandbox},
	}
	for range p.rounds {
		for _, row := range rows {
			if err := p.sample(ctx, row, "https://"+row.host+r.port); err != nil {
				return nil, fmt.Errorf("%s: %w", row.name, err)
			}
		}
	}
	if r.secretsSeen.Load() == 0 {
		return nil, errors.New("the origin never got the secret, so the last row proves nothing")
	}
	return rows, nil
}

func (p plan) sample(ctx context.Context, row *row, origin string) (err error) {
	// fetch returns how long curl took over each request, once it has all the bytes.
	fetch := func(size int64, times int, connection string) (seconds []float64) {
		out, failed := row.run(ctx, fmt.Sprintf(`curl -fsS -o /dev/null -H "Authorization: Bearer $TOKEN" -H "Connection: %s" `+
			`-w '%%{size_download} %%{time_total}\n' '%s/%d?%[1]s&n=[1-%[4]d]'`, connection, origin, size, times))
		for line := range strings.Lines(out) {
			if took, ok := strings.CutPrefix(strings.TrimSpace(line), fmt.Sprint(size, " ")); ok {
				s, _ := strconv.ParseFloat(took, 64)
				seconds = append(seconds, s)
			}
		}
		err = errors.Join(err, failed)
		if len(seconds) != times {
			err = errors.Join(err, fmt.Errorf("curl said %.300q", out))
		}
		return seconds
	}
	row.kept = append(row.kept, fetch(100, p.requests, "keep-alive")...)
	row.fresh = append(row.fresh, fetch(100, p.requests/4, "close")...)
	row.smallHeap = max(row.smallHeap, peakHeap(func() { fetch(p.size/10, 1, "keep-alive") }))
	row.largeHeap = max(row.largeHeap, peakHeap(func() { row.download = append(row.download, fetch(p.size, 1, "keep-alive")...) }))
	return err
}

// peakHeap returns the most that this process's heap holds while fn runs.
func peakHeap(fn func()) (peak uint64) {
	runtime.GC()
	done := make(chan struct{})
	go func() {
		defer close(done)
		fn()
	}()
	for sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}; ; {
		metrics.Read(sample)
		peak = max(peak, sample[0].Value.Uint64())
		select {
		case <-done:
			return peak
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

func (p plan) print(w io.Writer, rows []*row) {
	whole, tenth := humanize.Bytes(uint64(p.size)), humanize.Bytes(uint64(p.size/10))
	fmt.Fprintf(w, "| Way | Request, kept connection | Request, new connection | %s download | Peak heap at %s, %[1]s |\n|---|--:|--:|--:|--:|\n", whole, tenth)
	direct := rows[0]
	for _, r := range rows {
		latency := func(own, base []float64) string {
			return fmt.Sprintf("%.2f ms (%.2f×)", median(own)*1000, median(own)/median(base))
		}
		fmt.Fprintf(w, "| %s | %s | %s | %.0f MB/s (%.2f×) | %s, %s |\n", r.name, latency(r.kept, direct.kept), latency(r.fresh, direct.fresh),
			float64(p.size)/1e6/median(r.download), median(direct.download)/median(r.download), humanize.Bytes(r.smallHeap), humanize.Bytes(r.largeHeap))
	}
}
