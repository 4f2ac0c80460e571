package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// These scripts are the project's own, so they need no sandbox.
func TestEachCheckPassesOnlyTheSolution(t *testing.T) {
	t.Parallel()
	jobs, err := loadJobs(nil)
	if err != nil || len(jobs) < 10 {
		t.Fatalf("loaded %d jobs: %v", len(jobs), err)
	}
	for _, j := range jobs {
		t.Run(j.Name, func(t *testing.T) {
			t.Parallel()
			if passes(t, j, "true") {
				t.Error("the untouched project passes")
			}
			if j.Mistake == "" || passes(t, j, j.Mistake) {
				t.Errorf("the mistake %q is not caught", j.Mistake)
			}
			if !passes(t, j, j.Solution) {
				t.Error("the solution fails")
			}
		})
	}
}

// passes runs a script in a new copy of the job's project, and then the check.
func passes(t *testing.T, j job, script string) bool {
	t.Helper()
	dir := t.TempDir()
	if err := writeFiles(dir, j.Files); err != nil {
		t.Fatal(err)
	}
	bash := func(script, answer string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), "bash", "-ec", script)
		cmd.Dir = dir
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "ANSWER=" + answer}
		return cmd.CombinedOutput()
	}
	answer, err := bash(script, "")
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, answer)
	}
	_, err = bash(j.Check, string(answer))
	return err == nil
}

func TestAnUnknownJobIsRefused(t *testing.T) {
	t.Parallel()
	_, err := loadJobs([]string{"sum-csv", "sum-tsv"})
	if err == nil || !strings.Contains(err.Error(), `"sum-tsv"`) {
		t.Errorf("got %v", err)
	}
}
