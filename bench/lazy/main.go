// Command lazy checks that inference never waits for a sandbox. It drives a real server
// with the official SDK and prints a Markdown table; docs/internals/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	p := plan{warmUp: 5, budget: 35 * time.Second, slowdown: 5 * time.Second}
	flag.IntVar(&p.rounds, "n", 200, "the most `samples` to take for each row")
	flag.Parse()
	if p.rounds < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: lazy [-n SAMPLES], with at least one sample")
		os.Exit(2)
	}
	if err := run(p); err != nil {
		fmt.Fprintln(os.Stderr, "lazy:", err)
		os.Exit(1)
	}
}

func run(p plan) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	fmt.Fprintf(os.Stderr, "Measuring for up to %s, with data under %s\n\n", p.budget+p.slowdown, os.TempDir())
	res, err := p.measure(ctx)
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if err != nil {
		return err
	}
	res.print(os.Stdout)
	return res.check()
}
