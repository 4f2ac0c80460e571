// Command fair measures how long one session's turn takes beside a crowd of busy
// ones, when model requests or sandboxes are scarce. It prints a Markdown table;
// docs/internals/performance.md has the method.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/wakeful/wakeful"
)

func main() {
	crowd := flag.Int("crowd", 1000, "how many `sessions` are busy")
	turns := flag.Int("n", 5, "how many `turns` to time")
	flag.Parse()
	if *crowd < 1 || *turns < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: fair [-crowd SESSIONS] [-n TURNS], with at least one of each")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := report(ctx, os.Stdout, *crowd, *turns)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "fair:", err)
		os.Exit(1)
	}
}

const places = 8

func report(ctx context.Context, out io.Writer, crowd, turns int) error {
	fmt.Fprintf(out, "| Limit | Alone | The crowd in another workspace | The crowd in its own |\n|---|--:|--:|--:|\n")
	for _, limit := range []struct {
		name, message string
		cfg           wakeful.Config
	}{
		{"model requests", "hello", wakeful.Config{MaxRequests: map[string]int{"scripted": places}}},
		{"sandboxes", "$ true", wakeful.Config{MaxSandboxes: places}},
	} {
		fmt.Fprintf(out, "| %d %s |", places, limit.name)
		var alone time.Duration
		for _, t := range []trial{{}, {crowd: crowd, workspace: "crowd"}, {crowd: crowd, workspace: "default"}} {
			t.Config = limit.cfg
			t.message = limit.message
			t.turns = turns
			took, err := t.run(ctx)
			if err != nil {
				return err
			}
			alone = cmp.Or(alone, took)
			fmt.Fprintf(out, " %d ms (%.1f×) |", took.Milliseconds(), float64(took)/float64(alone))
		}
		fmt.Fprintln(out)
	}
	return nil
}
