// Command context runs one long session under each context policy, and compares
// them by tokens, cache reads and list cost. It fails if the default policy
// misses its targets; docs/internals/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// The share of input tokens that the default policy must read from the cache.
var targets = []target{{window: 200_000, cached: 0.95}, {window: 40_000, cached: 0.90}}

func main() {
	var w workload
	flag.IntVar(&w.steps, "steps", 1000, "the `number` of tool calls in the session")
	flag.Uint64Var(&w.seed, "seed", 1, "the workload's seed")
	flag.Parse()
	if w.steps < 2 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: context [-steps NUMBER] [-seed SEED], with at least two steps")
		os.Exit(2)
	}
	if err := run(w); err != nil {
		fmt.Fprintln(os.Stderr, "bench/context:", err)
		os.Exit(1)
	}
}

func run(w workload) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	fmt.Fprintf(os.Stderr, "Running for a few minutes, with data under %s\n\n", os.TempDir())
	results, err := measure(ctx, w, targets)
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if err != nil {
		return err
	}
	report(os.Stdout, w, results)
	return check(results)
}
