//go:build linux

// Command kill builds the real server and kills it with SIGKILL again and
// again, under load from clients of the official SDK. It then checks that
// nothing was lost and nothing ran twice, and prints a Markdown table. With several
// nodes it also freezes them, cuts them off, and restarts them and the database.
//
// The seed fixes the waits before the kills and what the clients ask for. How
// those interleave is up to the machine, so a run cannot be replayed exactly.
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

func main() {
	t := trial{progress: os.Stderr}
	flag.IntVar(&t.kills, "n", 1000, "how many `times` to kill the server or, with several nodes, to cause a fault")
	flag.Uint64Var(&t.seed, "seed", 1, "the `number` that decides the moments and the load")
	flag.IntVar(&t.clients, "sessions", 8, "how `many` sessions work at once")
	flag.IntVar(&t.maxSandboxes, "max-sandboxes", 0, "a `cap` on running sandboxes (default: the server's)")
	flag.StringVar(&t.database, "database", "", "the `URL` of a PostgreSQL database made for the purpose (default: SQLite)")
	flag.IntVar(&t.nodes, "nodes", 1, "how `many` servers share that database")
	flag.StringVar(&t.restartCommand, "restart-database", "", "a shell `command` that does so (default: all links to it are cut for a second)")
	flag.BoolVar(&t.smallDisk, "small-disk", os.Geteuid() == 0, "keep the data on a tmpfs of 400 MiB, which some commands try to fill; it takes root")
	flag.Parse()
	if t.kills < 1 || t.clients < 1 || t.nodes > 1 && t.database == "" || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "kill: give at least one kill and one session, and for several nodes a database")
		flag.Usage()
		os.Exit(2)
	}
	if err := run(t); err != nil {
		fmt.Fprintln(os.Stderr, "kill:", err)
		os.Exit(1)
	}
}

func run(t trial) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed output must not skip the cleaning up

	r, err := t.run(ctx)
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if r != nil {
		r.print(os.Stdout)
		if n := len(r.violations); n > 0 {
			err = errors.Join(err, fmt.Errorf("%d violations", n))
		}
	}
	return err
}
