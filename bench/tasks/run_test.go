package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/testing/testbin"
)

func TestTheRunnerWithAScriptedModel(t *testing.T) {
	t.Parallel()
	trial := exec.Command("unshare", "--user", "--map-root-user", "--mount", "--pid", "--net", "--fork", "--mount-proc", "true")
	if output, err := trial.CombinedOutput(); err != nil {
		t.Skipf("the sandbox needs user namespaces: %v: %s", err, output)
	}
	binary, err := testbin.Build(t.Context(), t.TempDir(), "cmd/wakeful")
	if err != nil {
		t.Fatal(err)
	}
	script, err := filepath.Abs("testdata/mixed.yaml")
	if err != nil {
		t.Fatal(err)
	}
	run := func(maxTime time.Duration, jobs ...string) (string, error) {
		var out strings.Builder
		err := benchmark(t.Context(), options{
			model: "scripted/mixed", env: []string{"WAKEFUL_SCRIPT=" + script}, binary: binary,
			maxSteps: 3, maxTime: maxTime, jobs: jobs,
		}, &out)
		return out.String(), err
	}
	expect := func(t *testing.T, table string, rows ...string) {
		t.Helper()
		for _, row := range rows {
			if !strings.Contains(table, row) {
				t.Errorf("no row begins %q in\n%s", row, table)
			}
		}
	}

	t.Run("passes, a cheat and the step limit", func(t *testing.T) {
		t.Parallel()
		table, err := run(time.Minute, "edit-crlf", "run-script", "fix-failing-test", "change-setting")
		if err != nil {
			t.Fatal(err)
		}
		expect(t, table,
			"| edit-crlf | pass | answer | 2 | 1 | 0 |",
			"| run-script | pass | answer | 3 | 2 | 1 |",
			"| fix-failing-test | fail | answer | 2 | 1 | 0 |",
			"| change-setting | pass | step limit | 3 | 3 | 0 |",
			"| All | 3 of 4 |  | 10 | 7 | 1 |")
		if !regexp.MustCompile(`\| 7 \| 1 \| [1-9][\d,]* \| [\d,]+ \| [1-9]`).MatchString(table) {
			t.Errorf("no tokens were counted in\n%s", table)
		}
	})
	t.Run("the time limit", func(t *testing.T) {
		t.Parallel()
		table, err := run(time.Nanosecond, "sum-csv")
		if err != nil {
			t.Fatal(err)
		}
		expect(t, table, "| sum-csv | fail | time limit | 1 | 0 | 0 |")
	})
	t.Run("a refused request is no score", func(t *testing.T) {
		t.Parallel()
		table, err := run(time.Minute, "create-file")
		if err == nil || !strings.Contains(err.Error(), "the model never replied") {
			t.Errorf("got %v, and\n%s", err, table)
		}
	})
}

func TestOnlyTheSettingsForModelsAreTaken(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "config.yaml")
	saved := "\ufeffdatabase: postgres://live\r\nsandbox: none\r\napi-key: live\r\nanthropic-api-key: mine\r\n" +
		"context_window: 4096\r\nproviders:\r\n  local: {type: openai}\r\n"
	if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := modelConfig(path)
	want := "anthropic-api-key: mine\ncontext_window: 4096\nproviders:\n    local:\n        type: openai\n"
	if got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
