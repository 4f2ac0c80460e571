package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/brain/price"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

type target struct {
	window int
	cached float64
}

// A result is what one policy did in one window.
type result struct {
	target
	policy string

	steps   int    // that were done
	failure string // what ended the session early
	refused int    // requests
	usage   model.Usage
	cost    int64 // in billionths of a dollar

	masks, summaries, slides int
	compared, diverged       int // requests with no fold before them, and those that did not extend the last

	entries                 int
	fromSnapshot, fromStart time.Duration
}

func (r *result) isDefault() bool { return r.policy == string(harness.MaskFirst) }

func (r *result) input() int64 { return r.usage.Input + r.usage.CacheRead + r.usage.CacheWrite }

func (r *result) share() float64 { return float64(r.usage.CacheRead) / float64(max(r.input(), 1)) }

// count adds one request, since a price may depend on a request's size.
func (r *result) count(u model.Usage) error {
	cost, ok := price.Table{}.Cost(modelID, u)
	if !ok {
		return fmt.Errorf("%s has no list price", modelID)
	}
	r.cost += cost
	r.usage.Input += u.Input
	r.usage.Output += u.Output
	r.usage.CacheRead += u.CacheRead
	r.usage.CacheWrite += u.CacheWrite
	return nil
}

// measure runs every policy in every window, as many at once as there are CPUs.
func measure(ctx context.Context, w workload, targets []target) (results []*result, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var runs sync.WaitGroup
	cpus := make(chan struct{}, runtime.GOMAXPROCS(0))
	start := func(t target, policy string, run func(*result) error) {
		res := &result{target: t, policy: policy}
		results = append(results, res)
		cpus <- struct{}{}
		runs.Go(func() {
			defer func() { <-cpus }()
			if err := run(res); err != nil {
				cancel(fmt.Errorf("%s in %d tokens: %w", policy, t.window, err))
			}
		})
	}
	for _, t := range targets {
		for _, policy := range wire.Policies {
			start(t, policy, func(res *result) error { return runSession(ctx, w, res) })
		}
		start(t, "sliding window", func(res *result) error { return runSlider(ctx, w, res, slideAbove) })
		start(t, "sliding by halves", func(res *result) error { return runSlider(ctx, w, res, slideAbove/2) })
	}
	runs.Wait()
	return results, context.Cause(ctx)
}

func report(out io.Writer, w workload, results []*result) {
	fmt.Fprintln(out, "| Window | Policy | Steps | Input tokens | Output tokens | Cache reads | Folds | Refused | List cost |")
	fmt.Fprintln(out, "|--:|---|--:|--:|--:|--:|---|--:|--:|")
	for _, r := range results {
		steps, folds := fmt.Sprint(r.steps), fmt.Sprintf("%d masks, %d summaries", r.masks, r.summaries)
		if r.failure != "" {
			steps = "stops at " + steps
		}
		if r.slides > 0 {
			folds = fmt.Sprint(r.slides, " slides")
		}
		fmt.Fprintf(out, "| %d | %s | %s | %.1f M | %.2f M | %.1f%% | %s | %d | $%.2f |\n",
			r.window, r.policy, steps, float64(r.input())/1e6, float64(r.usage.Output)/1e6, 100*r.share(), folds, r.refused, float64(r.cost)/1e9)
	}
	fmt.Fprintf(out, "\n- Seed %d, at the prices of %s for %s.\n", w.seed, price.Date, modelID)
	compared, diverged := 0, 0
	for _, r := range results {
		compared += r.compared
		diverged += r.diverged
		if r.isDefault() {
			fmt.Fprintf(out, "- Waking the %s session of %d entries in %d tokens: %.1f ms from its snapshot and %.1f ms from the start, a ratio of %.0f.\n",
				r.policy, r.entries, r.window, r.fromSnapshot.Seconds()*1e3, r.fromStart.Seconds()*1e3, float64(r.fromStart)/float64(r.fromSnapshot))
		}
	}
	fmt.Fprintf(out, "- Of %d requests with no fold before them, %d did not extend the last byte for byte.\n", compared, diverged)
}

func check(results []*result) (err error) {
	for _, r := range results {
		miss := func(format string, args ...any) {
			err = errors.Join(err, fmt.Errorf("%s in %d tokens: %s", r.policy, r.window, fmt.Sprintf(format, args...)))
		}
		if r.diverged > 0 {
			miss("%d requests did not extend the last, though no fold came between", r.diverged)
		}
		if r.failure != "" && r.policy != string(harness.KeepAll) {
			miss("stopped at step %d: %s", r.steps, r.failure)
		}
		if r.isDefault() && r.refused > 0 {
			miss("%d requests were refused", r.refused)
		}
		if r.isDefault() && r.share() < r.cached {
			miss("%.2f%% of input tokens were cache reads, short of %.0f%%", 100*r.share(), 100*r.cached)
		}
	}
	return err
}
