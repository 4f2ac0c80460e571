//go:build extended

package main

import (
	"strings"
	"testing"
)

func TestAShortSession(t *testing.T) {
	w := workload{seed: 1, steps: 40}
	results, err := measure(t.Context(), w, []target{{window: 20_000, cached: 0.6}})
	if err != nil {
		t.Fatal(err)
	}
	var table strings.Builder
	report(&table, w, results)
	mask, summarize, keep, sliding := results[0], results[1], results[2], results[3]
	for claim, holds := range map[string]bool{
		"the targets are met":     check(results) == nil,
		"mask masks":              mask.masks > 0 && mask.steps == w.steps,
		"summarize summarizes":    summarize.summaries > 0 && summarize.steps == w.steps,
		"keep stops":              keep.refused > 0 && strings.Contains(table.String(), "| keep | stops at"),
		"sliding loses the cache": sliding.steps == w.steps && sliding.share() < mask.share(),
		"requests are compared":   mask.compared > w.steps/2,
	} {
		if !holds {
			t.Errorf("it does not hold that %s (%v):\n%s", claim, check(results), &table)
		}
	}

	for want, spoil := range map[string]func(*result){
		"short of 100%":  func(r *result) { r.cached = 1 },
		"were refused":   func(r *result) { r.refused = 1 },
		"did not extend": func(r *result) { r.diverged = 1 },
		"stopped at":     func(r *result) { r.failure = "no model" },
	} {
		spoiled := *mask
		spoil(&spoiled)
		if err := check([]*result{&spoiled}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the check gave %v, want %q", err, want)
		}
	}
}
