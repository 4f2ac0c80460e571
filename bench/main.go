// Command bench measures Wakeful beside LangGraph JS and beside the floor, in one run and
// against one stand-in model, and then at scale. It prints a Markdown table and draws a
// plot; docs/internals/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

// A plan says what to measure, and how much.
type plan struct {
	parts         []string
	rounds        int
	loadFor       time.Duration
	soakFor       time.Duration
	database      string
	docker, image string
	plot          string

	longTurn, events, waiting, idle, sandboxes int
}

var parts = map[string]func(plan, context.Context, *rig) ([]row, error){
	"peers":     plan.peerRows,
	"wake":      plan.wakeRows,
	"waiting":   plan.waitingRows,
	"idle":      plan.idleRows,
	"sandboxes": plan.sandboxRows,
	"soak":      plan.soakRows,
}

const usualParts = "peers wake waiting idle sandboxes"

func main() {
	if dir := os.Getenv(floorVariable); dir != "" {
		panic(serveFloor(dir, os.Args[1], os.Args[2], os.Args[3]))
	}
	p := plan{longTurn: 1000, events: 100_000, waiting: 10_000, idle: 100_000, sandboxes: 200}
	flag.IntVar(&p.rounds, "n", 100, "how many `samples` most times get")
	flag.DurationVar(&p.loadFor, "load", 5*time.Second, "how `long` each sample of a rate lasts")
	flag.DurationVar(&p.soakFor, "soak", time.Hour, "how `long` the soak lasts")
	flag.StringVar(&p.database, "database", "", "the `URL` of an empty PostgreSQL database, for Wakeful alone, in the parts peers and soak (default: SQLite)")
	flag.StringVar(&p.docker, "docker", "", "the `socket` of a Docker engine, for the baseline that starts a container first")
	flag.StringVar(&p.image, "image", "", "an `image` of that engine, with sleep in it")
	flag.StringVar(&p.plot, "plot", "bench.svg", "the `file` in which to draw the part peers")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: bench [flags] [PART...]\n\nThe parts are soak and, by default, %s.\n\n", usualParts)
		flag.PrintDefaults()
		os.Exit(2)
	}
	flag.Parse()
	p.parts = flag.Args()
	if len(p.parts) == 0 {
		p.parts = strings.Fields(usualParts)
	}
	for _, name := range p.parts {
		if parts[name] == nil || p.rounds < 1 || p.soakFor < time.Second || (p.docker == "") != (p.image == "") {
			flag.Usage()
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := p.run(ctx, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run prints each part's rows as soon as it has them.
func (p plan) run(ctx context.Context, w io.Writer) (err error) {
	r := &rig{}
	defer func() { err = errors.Join(err, r.undo(0)) }()
	fmt.Fprintf(w, "%s\n\n%s\n", describeMachine(), tableHead)
	if err := r.open(ctx); err != nil {
		return err
	}
	for _, name := range p.parts {
		before := len(r.cleanUps)
		rows, err := parts[name](p, ctx, r)
		if err = errors.Join(err, r.undo(before)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		printRows(w, rows)
		if name == "peers" {
			if err := os.WriteFile(p.plot, plot(rows), 0o666); err != nil {
				return err
			}
		}
	}
	return nil
}
