// Command proxy measures what the egress proxy adds to a request and takes from
// a download. It runs the same curl on the host and in a real sandbox, and
// prints a Markdown table; docs/internals/performance.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/dustin/go-humanize"
)

func main() {
	p := plan{requests: 200}
	flag.IntVar(&p.rounds, "n", 5, "how many `rounds` to run")
	flag.Int64Var(&p.size, "size", humanize.GByte, "the download's `bytes`")
	flag.Parse()
	if p.rounds < 1 || p.size < 10 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: proxy [-n ROUNDS] [-size BYTES], with at least one round and ten bytes")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	rows, err := p.measure(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "proxy:", err)
		os.Exit(1)
	}
	p.print(os.Stdout, rows)
}
