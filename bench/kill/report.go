//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// A report is how a trial went.
type report struct {
	trial trial
	evidence
	violations []string

	repeats                 map[string][]time.Duration
	faults                  int
	took                    time.Duration
	machine, loggedProblems string
}

// target is how soon after a fault a request that it has cut should be made again.
func (r *report) target(kind string) time.Duration {
	switch {
	case r.trial.nodes <= 1:
		return 2 * time.Second
	case kind == rolled:
		return time.Second
	}
	return 10 * time.Second
}

func count[T any](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}

// events counts the events that match, over all histories.
func (e *evidence) events(matches func(gjson.Result) bool) (n int) {
	for _, r := range e.records {
		n += count(r.history, matches)
	}
	return n
}

func ofType(name string) func(gjson.Result) bool {
	return func(event gjson.Result) bool { return typeOf(event) == name }
}

func endsTurn(event gjson.Result) bool {
	return typeOf(event) == "session.status_idle" && event.Get("stop_reason.type").Str == "end_turn"
}

// killsInCommands counts the kills that a command began before and ended after.
func (e *evidence) killsInCommands() int {
	happened := map[string]bool{}
	for _, r := range e.records {
		for _, line := range r.effects {
			happened[line] = true
		}
	}
	return count(e.kills, func(k kill) bool {
		return slices.ContainsFunc(k.commands, func(mark string) bool { return happened[mark+ended] })
	})
}

func (e *evidence) restores() int { return count(e.records, func(r *record) bool { return r.lost }) }

// print writes the report as Markdown.
func (r *report) print(w io.Writer) {
	sandboxKills, acknowledged := 0, 0
	for _, record := range r.records {
		sandboxKills += len(record.sandboxKills)
		acknowledged += len(record.acknowledged)
	}
	row := func(what string, value any) { fmt.Fprintf(w, "| %-52s | %22v |\n", what, value) }
	row("Measure", "Result")
	row(strings.Repeat("-", 52), strings.Repeat("-", 21)+":")
	if r.trial.nodes > 1 {
		for _, kind := range faultKinds {
			row(kind, count(r.kills, func(k kill) bool { return k.kind == kind }))
			samples := r.repeats[kind]
			if kind != restarted {
				row(fmt.Sprintf("… to the next request, of %d: p50 / p95 / max", len(samples)), percentiles(samples))
			}
		}
	} else {
		row("Kills of the server", len(r.kills))
		row("… during start-up", count(r.kills, func(k kill) bool { return k.starting }))
		row("… during a model request", count(r.kills, func(k kill) bool { return k.inRequest }))
		row("… during a command", r.killsInCommands())
		row("Restart to repeated model request: p50 / p95 / max", percentiles(r.repeats[killed]))
	}
	row("Sessions", len(r.records))
	row("… on an agent program", count(r.records, func(r *record) bool { return r.program }))
	row("Turns", r.events(endsTurn))
	row("Tool calls", r.events(isCall))
	row("Acknowledged events", acknowledged)
	row("… confirmations", r.events(ofType("user.tool_confirmation")))
	row("… custom tool results", r.events(ofType("user.custom_tool_result")))
	row("… interrupts", r.events(ofType("user.interrupt")))
	row("Model faults", r.faults)
	row("Kills of a sandbox", sandboxKills)
	row("Commands stopped at the limit of memory", r.stopped(memoryHog))
	row("Commands stopped short of filling the disk", r.stopped(diskHog))
	row("Unknown outcomes", r.events(isUnknown))
	row("Workspaces restored and compared", r.restores())
	row("Violations", len(r.violations))

	database := "SQLite"
	if r.trial.database != "" {
		database = "PostgreSQL"
	}
	fmt.Fprintf(w, "\n- Seed %d, %d sessions at once, %s, %s. %s.\n", r.trial.seed, r.trial.clients, database, r.took.Round(time.Second), r.machine)
	if r.trial.maxSandboxes > 0 {
		fmt.Fprintf(w, "- At most %d sandboxes ran at once.\n", r.trial.maxSandboxes)
	}
	for _, kind := range faultKinds {
		if samples, target := r.repeats[kind], r.target(kind); len(samples) > 0 {
			late := count(samples, func(d time.Duration) bool { return d > target })
			fmt.Fprintf(w, "- %s: %d of %d repeated requests missed the target of %s.\n", kind, late, len(samples), target)
		}
	}
	for _, violation := range r.violations[:min(len(r.violations), 30)] {
		fmt.Fprintf(w, "- VIOLATION %.1000s\n", violation)
	}
	if r.loggedProblems != "" {
		fmt.Fprintf(w, "\nThe servers' last warnings:\n\n%s", r.loggedProblems)
	}
}

func percentiles(samples []time.Duration) string {
	if len(samples) == 0 {
		return "no samples"
	}
	sorted := slices.Sorted(slices.Values(samples))
	at := func(p int) int64 { return sorted[(len(sorted)*p+99)/100-1].Milliseconds() }
	return fmt.Sprintf("%d / %d / %d ms", at(50), at(95), at(100))
}

func describeMachine() string {
	load, _ := os.ReadFile("/proc/loadavg") // it only adds to the description
	lastMinute, _, _ := strings.Cut(string(load), " ")
	return fmt.Sprintf("%d CPUs, %s/%s, %s, load average %s at the start", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), lastMinute)
}
