//go:build extended

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/sandbox/local"
)

func TestARunFillsEveryRowAndLeavesNoFiles(t *testing.T) {
	if _, err := exec.LookPath("/usr/bin/curl"); err != nil {
		t.Skip("the benchmark needs curl:", err)
	}
	if _, err := local.New(t.Context(), local.Config{Dir: t.TempDir()}); err != nil {
		t.Skip("this machine cannot isolate a sandbox:", err)
	}
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)

	p := plan{rounds: 1, requests: 4, size: 1_000_000}
	rows, err := p.measure(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var report strings.Builder
	p.print(&report, rows)
	if strings.Count(report.String(), "MB/s") != 4 || strings.Contains(report.String(), "Inf") {
		t.Errorf("the report lacks figures:\n%s", &report)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("the run left %v behind (%v)", left, err)
	}
}
