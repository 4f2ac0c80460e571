//go:build linux

// Command database measures what a step costs PostgreSQL, which must run on this machine
// and serve nothing else. It prints a Markdown table; docs/internals/cluster.md has the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/bench/internal/turns"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/scripted"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/local"
)

// A turn has this many steps with a call, each of which prints 2 KB that do not compress well.
const (
	stepsPerTurn = 20
	step         = "$ head -c 1500 /dev/urandom | base64\n"
)

func main() {
	database := flag.String("database", "", "the `URL` of a PostgreSQL database made for the purpose")
	sessions := flag.Int("sessions", 16, "how `many` sessions work at once")
	n := flag.Int("n", 10, "how many `turns` each takes")
	flag.Parse()
	if *database == "" || *sessions < 1 || *n < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: database -database URL [-sessions N] [-n TURNS], with at least one of each")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := report(ctx, os.Stdout, *database, *sessions, *n)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "database:", err)
		os.Exit(1)
	}
}

func report(ctx context.Context, out io.Writer, database string, sessions, n int) error {
	ctx, stop := context.WithCancel(ctx)
	var nodes errgroup.Group
	defer nodes.Wait() //nolint:errcheck // a node that fails stops the turns
	defer stop()

	// Every wake and every event has to cross from one node to the other.
	_, noBrains := serve(ctx, &nodes, database, wakeful.BrainsOnly)
	client, err := serve(ctx, &nodes, database, wakeful.APIOnly)
	all := make([]func() error, sessions)
	for i := range all {
		if err = cmp.Or(noBrains, err); err == nil {
			all[i], err = client.Session(ctx, strings.Repeat(step, stepsPerTurn))
		}
	}
	round := func(n int) error {
		var clients errgroup.Group
		for _, turn := range all {
			clients.Go(func() (err error) {
				for i := 0; i < n && err == nil; i++ {
					err = turn()
				}
				return err
			})
		}
		return clients.Wait()
	}
	if err != nil {
		return err
	}
	if err := round(1); err != nil { // sandboxes start, and queries are prepared
		return err
	}
	work, err := measure(ctx, database, func() error { return round(n) })
	if err != nil {
		return err
	}
	rest, err := measure(ctx, database, func() error { time.Sleep(time.Duration(n) * time.Second); return nil })

	steps := float64(sessions * n * stepsPerTurn)
	fmt.Fprintf(out, "| PostgreSQL's | For a step | For a second of an idle node |\n|---|--:|--:|\n")
	for i, name := range counters {
		fmt.Fprintf(out, "| %s | %.2f | %.2f |\n", name, work.counts[i]/steps, rest.counts[i]/rest.took.Seconds()/2)
	}
	fmt.Fprintf(out, "\n%.0f steps in %s: %.0f a second.\n", steps, work.took.Round(time.Millisecond), steps/work.took.Seconds())
	return err
}

// serve runs a node until ctx ends.
func serve(ctx context.Context, nodes *errgroup.Group, database string, role wakeful.Role) (client turns.Client, err error) {
	standIn, noModel := scripted.New(scripted.Config{})
	dir, err := os.MkdirTemp("", "wakeful-database-")
	if err := cmp.Or(noModel, err); err != nil {
		return client, err
	}
	server, err := wakeful.Open(ctx, wakeful.Config{
		DataDir: dir, Database: database, Role: role, Logger: slog.New(slog.DiscardHandler),
		APIKey: "the-key-of-a-benchmark", VaultKey: strings.Repeat("A", 43) + "=", Models: map[string]model.Provider{"scripted": standIn},
		Sandbox: func(ctx context.Context, dir string) (sandbox.Provider, error) {
			return local.New(ctx, local.Config{Dir: dir, Grace: time.Second}) // so that they end with the run
		},
	})
	if err != nil {
		return client, errors.Join(err, os.RemoveAll(dir))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return client, errors.Join(err, server.Close(), os.RemoveAll(dir))
	}
	nodes.Go(func() error { return errors.Join(server.Serve(ctx, listener), server.Close(), os.RemoveAll(dir)) })
	return turns.Dial(listener.Addr(), server.APIKey()), nil
}
