// Command remote measures one model-and-bash step through a remote harness, beside the same step
// through the built-in one. It prints a Markdown table; docs/internals/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"
)

// A plan says how much to measure.
type plan struct {
	database string
	samples  int // steps of each harness in each row
	late     int // the step after which the last rows are measured
}

const (
	warmUpSteps = 10
	slowModel   = 50 * time.Millisecond

	// burst is how many steps one harness takes before the other has its turn, so that both meet the same noise.
	burst = 10
)

func main() {
	var p plan
	flag.StringVar(&p.database, "database", "", "the `URL` of an empty PostgreSQL database (default: SQLite)")
	flag.IntVar(&p.samples, "n", 50, "how many `steps` to time for each figure")
	flag.IntVar(&p.late, "late", 1000, "the `step` after which to measure again")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	flag.Parse()
	if p.samples < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: remote [-n STEPS] [-late STEP] [-database URL] [-cpuprofile FILE], with at least one step")
		os.Exit(2)
	}
	if err := run(p, *profile); err != nil {
		fmt.Fprintln(os.Stderr, "remote:", err)
		os.Exit(1)
	}
}

func run(p plan, profile string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return p.report(ctx, os.Stdout)
}

func (p plan) report(ctx context.Context, out io.Writer) (err error) {
	ctx, fail := context.WithCancelCause(ctx)
	r := &rig{fail: fail}
	defer func() { err = errors.Join(err, r.close()) }()
	defer fail(nil)
	if err := r.open(ctx, p.database); err != nil {
		return err
	}
	fmt.Fprintln(out, "| From step | Model | Built-in | Remote | Ratio |\n|--:|---|--:|--:|--:|")
	for _, from := range []int{warmUpSteps, p.late} {
		for _, t := range []*turn{r.builtIn, r.remote} {
			if _, err := t.advance(ctx, from-t.steps, 0); err != nil {
				return err
			}
		}
		for _, delay := range []time.Duration{0, slowModel} {
			if err := p.compare(ctx, out, r, delay); err != nil {
				return err
			}
		}
	}
	return r.checkResults(ctx)
}

// compare prints one row.
func (p plan) compare(ctx context.Context, out io.Writer, r *rig, delay time.Duration) error {
	from := r.builtIn.steps
	times := map[*turn][]time.Duration{}
	for left := p.samples; left > 0; left -= burst {
		for _, t := range []*turn{r.builtIn, r.remote} {
			took, err := t.advance(ctx, min(left, burst), delay)
			if err != nil {
				return err
			}
			times[t] = append(times[t], took...)
		}
	}
	builtIn := medianMilliseconds(times[r.builtIn])
	remote := medianMilliseconds(times[r.remote])
	model := "instant"
	if delay > 0 {
		model = fmt.Sprint(delay.Milliseconds(), " ms")
	}
	_, err := fmt.Fprintf(out, "| %d | %s | %.2f ms | %.2f ms | %.2f× |\n", from, model, builtIn, remote, remote/builtIn)
	return err
}

func medianMilliseconds(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}
