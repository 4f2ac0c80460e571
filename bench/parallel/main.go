// Command parallel measures a turn with five slow fetches in one reply, beside a turn with one
// fetch and a turn with five in a row. It prints a Markdown table; docs/internals/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

const (
	fetches = 5
	target  = 1.25 // five fetches in one reply, over one fetch
)

// A shape is how a turn's fetches are spread over the model's replies.
type shape struct {
	name              string
	replies, perReply int
}

var shapes = []shape{
	{"One fetch", 1, 1},
	{"Five fetches in one reply", 1, fetches},
	{"Five fetches, one in each reply", fetches, 1},
}

func main() {
	samples := flag.Int("n", 10, "how many `turns` to time for each figure")
	delay := flag.Duration("delay", 300*time.Millisecond, "how long a page takes")
	flag.Parse()
	if *samples < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: parallel [-n TURNS] [-delay DURATION], with at least one turn")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ratio, err := report(ctx, os.Stdout, *samples, *delay)
	stop()
	if err == nil && ratio > target {
		err = fmt.Errorf("five fetches took %.2f times as long as one, and the target is %.2f", ratio, target)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "parallel:", err)
		os.Exit(1)
	}
}

// report prints the table, and returns the ratio that has a target.
func report(ctx context.Context, out io.Writer, samples int, delay time.Duration) (ratio float64, err error) {
	r := &rig{delay: delay}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.open(ctx); err != nil {
		return 0, err
	}
	// The shapes take turns, so that all meet the same noise.
	times := make([][]time.Duration, len(shapes))
	for range samples {
		for i, s := range shapes {
			took, err := r.timeTurn(ctx, s)
			if err != nil {
				return 0, err
			}
			times[i] = append(times[i], took)
		}
	}
	fmt.Fprintln(out, "| Turn | Time | Ratio to one fetch |\n|---|--:|--:|")
	for i, s := range shapes {
		fmt.Fprintf(out, "| %s | %.0f ms | %.2f× |\n", s.name, median(times[i])*1000, median(times[i])/median(times[0]))
	}
	return median(times[1]) / median(times[0]), nil
}

// median is in seconds.
func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds()
}
