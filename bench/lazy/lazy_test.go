//go:build extended

package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestARunFillsEveryRowAndLeavesNoFiles(t *testing.T) {
	probe := exec.Command("unshare", "--user", "--map-root-user", "--mount", "--pid", "--net", "--fork", "--mount-proc", "true")
	if output, err := probe.CombinedOutput(); err != nil {
		t.Skipf("the sandbox needs user namespaces: %v: %s", err, output)
	}
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)

	res, err := plan{warmUp: 1, rounds: 2, budget: 5 * time.Minute, slowdown: time.Millisecond}.measure(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for i, row := range []samples{res.direct, res.firstToken, res.slowed} {
		if len(row) != 2 {
			t.Errorf("row %c has %d samples, want 2", 'a'+i, len(row))
		}
	}
	var report strings.Builder
	res.print(&report)
	if want := "The 2 sessions of row c began 2 provisions"; !strings.Contains(report.String(), want) {
		t.Errorf("the report lacks %q:\n%s", want, &report)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("the run left %v behind (%v)", left, err)
	}
}

func TestCheck(t *testing.T) {
	const slowdown = 5 * time.Second
	steady := func(d time.Duration) samples { return slices.Repeat(samples{d}, 20) }
	for name, tc := range map[string]struct {
		change func(*results)
		want   string // in the error; empty for none
	}{
		"noise":             {func(r *results) { r.slowed = steady(5 * time.Millisecond) }, ""},
		"every token waits": {func(r *results) { r.slowed = steady(slowdown) }, "p50 is 5000.00 ms"},
		"some tokens wait": {func(r *results) {
			r.slowed[3] = slowdown
			r.slowed[7] = slowdown
		}, "p95 is 5000.00 ms"},
		"no provisions": {func(r *results) { r.provisions = 0 }, "only 0 provisions"},
		"no slowdown":   {func(r *results) { r.waitedOut = time.Second }, "despite a slowdown"},
	} {
		t.Run(name, func(t *testing.T) {
			r := &results{
				firstToken: steady(4 * time.Millisecond), slowed: steady(4 * time.Millisecond),
				slowdown: slowdown, provisions: 20, waitedOut: slowdown,
			}
			tc.change(r)
			if err := r.check(); (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want %q", err, tc.want)
			}
		})
	}
}
