package main

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
)

// A tally is what a turn took.
type tally struct {
	steps        int64 // model requests, those for summaries too
	calls        int64
	failedCalls  int64
	inputTokens  int64 // with the cached ones
	cachedTokens int64
	outputTokens int64
	elapsed      time.Duration
}

func (t *tally) add(other tally) {
	t.steps += other.steps
	t.calls += other.calls
	t.failedCalls += other.failedCalls
	t.inputTokens += other.inputTokens
	t.cachedTokens += other.cachedTokens
	t.outputTokens += other.outputTokens
	t.elapsed += other.elapsed
}

// A result is how one job went.
type result struct {
	tally
	passed bool
	ending string
}

// A table prints results in Markdown, each as soon as it is known.
type table struct {
	out    io.Writer
	total  tally
	jobs   int
	passes int
}

func (t *table) printHeader() {
	fmt.Fprintln(t.out, "| Job | Check | Ended by | Steps | Calls | Failed calls | Input tokens | Of them cached | Output tokens | Time |")
	fmt.Fprintln(t.out, "|---|---|---|--:|--:|--:|--:|--:|--:|--:|")
}

func (t *table) add(name string, r result) {
	t.jobs++
	t.total.add(r.tally)
	verdict := "fail"
	if r.passed {
		t.passes++
		verdict = "pass"
	}
	t.printRow(name, verdict, r.ending, r.tally)
}

func (t *table) printTotal() {
	t.printRow("All", fmt.Sprintf("%d of %d", t.passes, t.jobs), "", t.total)
}

func (t *table) printRow(name, verdict, ending string, n tally) {
	fmt.Fprintf(t.out, "| %s | %s | %s |", name, verdict, ending)
	for _, count := range []int64{n.steps, n.calls, n.failedCalls, n.inputTokens, n.cachedTokens, n.outputTokens} {
		fmt.Fprintf(t.out, " %s |", humanize.Comma(count))
	}
	fmt.Fprintf(t.out, " %.0f s |\n", n.elapsed.Seconds())
}
