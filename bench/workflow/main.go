//go:build linux

// Command workflow builds the real server and has it do a small workflow run, a large one, and a large
// one during which it is killed. It checks that no agent is lost or run twice, and prints a
// Markdown table. docs/internals/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/internal/testing/testbin"
)

// The targets.
const (
	maxRatio     = 1.5 // of the time per agent, in the large run against the small one
	maxMegabytes = 500
)

// A plan says how much to measure.
type plan struct {
	small, large int // agents
	kills        int
}

func main() {
	var p plan
	flag.IntVar(&p.small, "small", 100, "how many `agents` the small run has")
	flag.IntVar(&p.large, "large", 1000, "how many `agents` the large runs have")
	flag.IntVar(&p.kills, "kills", 5, "how many `times` to kill the server in the last run")
	flag.Parse()
	if p.small < 1 || p.kills < 0 || p.large <= p.kills || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: workflow [-small AGENTS] [-large AGENTS] [-kills TIMES], with at least one agent, and fewer kills than agents")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := p.report(ctx, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "workflow:", err)
		os.Exit(1)
	}
}

func (p plan) report(ctx context.Context, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "wakeful-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	program, err := testbin.Build(ctx, dir, "cmd/wakeful")
	if err != nil {
		return err
	}

	fmt.Fprintln(out, "| Agents | Kills | Lost | Run twice | Time | Per agent | Ratio | Peak memory |\n|--:|--:|--:|--:|--:|--:|--:|--:|")
	var base time.Duration
	for i, t := range []trial{{agents: p.small}, {agents: p.large}, {agents: p.large, kills: p.kills}} {
		r, err := t.run(ctx, program, fmt.Sprint(dir, "/", i))
		if err != nil {
			return err
		}
		perAgent := r.took / time.Duration(t.agents)
		if i == 0 {
			base = perAgent
		}
		ratio := float64(perAgent) / float64(base)
		fmt.Fprintf(out, "| %d | %d | %d | %d | %.1f s | %.1f ms | %.2f×%s | %.0f MB%s |\n", t.agents, r.kills, r.lost, r.repeated,
			r.took.Seconds(), perAgent.Seconds()*1000, ratio, missed(t.kills == 0 && ratio > maxRatio), r.megabytes, missed(r.megabytes >= maxMegabytes))
		if r.lost+r.repeated > 0 {
			return errors.New("an agent was lost, or run twice")
		}
	}
	return nil
}

func missed(is bool) string {
	if is {
		return " (**missed**)"
	}
	return ""
}
