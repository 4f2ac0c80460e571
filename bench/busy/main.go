//go:build linux

// Command busy measures the API's latency beside a sandbox that wants every
// processor. It prints a Markdown table; docs/internals/sandbox.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"slices"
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

// The loops wait for one another, spin for a while, and end by themselves.
const (
	startUp  = 2 * time.Second
	spinning = 4 * time.Second
)

func main() {
	loops := flag.Int("loops", 100, "how `many` processes spin")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *loops)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "busy:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, loops int) error {
	dir, err := os.MkdirTemp("", "wakeful-busy-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server, err := open(ctx, dir)
	if err != nil {
		return err
	}
	defer server.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var serving errgroup.Group
	serving.Go(func() error { return server.Serve(ctx, listener) })
	err = report(ctx, turns.Dial(listener.Addr(), server.APIKey()), loops)
	stop()
	return errors.Join(err, serving.Wait())
}

func open(ctx context.Context, dir string) (*wakeful.Server, error) {
	standIn, err := scripted.New(scripted.Config{})
	if err != nil {
		return nil, err
	}
	return wakeful.Open(ctx, wakeful.Config{
		DataDir: dir,
		Logger:  slog.New(slog.DiscardHandler),
		Models:  map[string]model.Provider{"scripted": standIn},
		Sandbox: func(ctx context.Context, dir string) (sandbox.Provider, error) {
			return local.New(ctx, local.Config{Dir: dir, Grace: time.Second}) // so that they end with the run
		},
	})
}

func report(ctx context.Context, client turns.Client, loops int) error {
	fmt.Println("| The sandbox runs | Requests | p50 | p99 |\n|---|--:|--:|--:|")
	spin := fmt.Sprintf("bash -c 'sleep %.0f; while ((SECONDS <= %.0f)); do :; done'", startUp.Seconds(), (startUp + spinning).Seconds())
	for _, load := range []struct{ name, command string }{
		{"Nothing", "true"},
		{"Loops", fmt.Sprintf("for i in {1..%d}; do %s & done; wait", loops, spin)},
		{"Loops, each under setsid", fmt.Sprintf("for i in {1..%d}; do setsid %s & done; wait", loops, spin)},
	} {
		turn, err := client.Session(ctx, "$ "+load.command)
		if err != nil {
			return err
		}
		var work errgroup.Group
		work.Go(turn)
		time.Sleep(startUp + time.Second)
		times, err := sample(ctx, client, spinning-time.Second)
		if err := errors.Join(err, work.Wait()); err != nil {
			return err
		}
		at := func(percent int) float64 { return times[len(times)*percent/100].Seconds() * 1000 }
		fmt.Printf("| %s | %d | %.1f ms | %.1f ms |\n", load.name, len(times), at(50), at(99))
	}
	return nil
}

// sample returns the sorted times of durable writes, made one after another with a short rest.
func sample(ctx context.Context, client turns.Client, span time.Duration) ([]time.Duration, error) {
	var times []time.Duration
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		began := time.Now()
		if _, err := client.Ask(ctx, "v1/environments", map[string]any{"name": "probe"}); err != nil {
			return nil, err
		}
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	return times, nil
}
