//go:build extended

package main

import (
	"encoding/xml"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if os.Getenv(floorVariable) != "" {
		main()
	}
	os.Exit(m.Run())
}

// LangGraph takes minutes to install, so this leaves out the contestants in Node.
func TestASmallRunDoesTheWorkAndLeavesNoFiles(t *testing.T) {
	trial := exec.Command("unshare", "--user", "--map-root-user", "--mount", "--pid", "--net", "--fork", "--mount-proc", "true")
	if output, err := trial.CombinedOutput(); err != nil {
		t.Skipf("the sandbox needs user namespaces: %v: %s", err, output)
	}
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	ctx, r := t.Context(), &rig{}
	defer func() {
		err := r.undo(0)
		if left, _ := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("the run left %v behind (%v)", left, err)
		}
	}()
	if err := r.open(ctx); err != nil {
		t.Fatal(err)
	}

	p := plan{rounds: 1, soakFor: time.Millisecond, events: 100, waiting: 20, idle: 10, sandboxes: 2}
	for name, want := range map[string]int{"wake": 2, "waiting": 2, "idle": 4, "sandboxes": 1, "soak": 4} {
		rows, err := parts[name](p, ctx, r)
		if err != nil || len(rows) != want {
			t.Fatalf("%s gave %v and %v, want %d rows", name, rows, err, want)
		}
	}

	server, err := r.newServer(ctx)
	if err != nil {
		t.Fatal(err)
	}
	floor, err := r.startFloor("", "")
	if err != nil {
		t.Fatal(err)
	}
	f := field{server: server, contestants: map[string]contestant{ours: server.contest, bare: api{url: floor}.contest}}
	s, err := f.sample(ctx, []probe{{ours, fiveSteps}, {bare, fiveSteps}}, 1, 2)
	if err != nil || len(s) != 2 {
		t.Fatalf("got %v and %v", s, err)
	}
	for who, seen := range s {
		if len(seen) != 2 || len(seen[0].Results) != 5 {
			t.Errorf("%v: want two turns of five steps, got %v", who, seen)
		}
	}
	p.longTurn = 20
	if rows, err := p.lateStepRows(ctx, f); err != nil || len(rows) != 1 || len(rows[0].figures) != 2 {
		t.Errorf("the late step gave %v and %v", rows, err)
	}
}

func TestATurnThatSkipsWorkIsNoSample(t *testing.T) {
	for _, seen := range []timeline{{FirstToken: 1}, {Outputs: []string{word + "\n"}}, {FirstToken: 1, Outputs: []string{"no such file"}}} {
		if seen.check(oneStep) == nil {
			t.Errorf("%+v passed for a step", seen)
		}
	}
}

func TestTheReportJudgesEachTarget(t *testing.T) {
	rows := []row{
		{"<Time>", "ms", []figure{{ours, 3}, {peer, 6}, {bare, 1}}, []target{{peer, 0.5}, {bare, 2}}},
		{"Rate", perSecond, []figure{{ours, 200}, {peer, 100}}, []target{{peer, 3}, {peer, 2}}},
		{"Size", "MB", []figure{{ours, 10}}, []target{{bound: 10}, {bound: 11}}},
	}
	var table strings.Builder
	printRows(&table, rows)
	want := `| <Time> | 3.00 ms | LangGraph: 6.00 ms; floor: 1.00 ms | 0.50 × LangGraph (at most 0.5: met); 3.00 × floor (at most 2: **missed**) |
| Rate | 200 a second | LangGraph: 100 a second | 2.00 × LangGraph (at least 3: **missed**); 2.00 × LangGraph (at least 2: met) |
| Size | 10.00 MB |  | under 10 MB: **missed**; under 11 MB: met |
`
	if table.String() != want {
		t.Errorf("got\n%swant\n%s", &table, want)
	}
	var picture struct {
		Bars []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal(plot(rows), &picture); err != nil || len(picture.Bars) != 6 || picture.Bars[1].Width != "210.0" || picture.Bars[2].Width != "420.0" {
		t.Errorf("the plot has the bars %v (%v)", picture.Bars, err)
	}
}
