package demo

import (
	"strings"
	"testing"
)

func TestEachOfTheDemosChecksCanFail(t *testing.T) {
	t.Parallel()
	const shell, count = "number 7, job 12\n", "1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 "
	for failing, checks := range map[string][]demoCheck{
		"":             demoChecks(6, "once\n", []string{shell, count, shell}),
		"one result":   demoChecks(6, "once\n", []string{shell, count}),
		"the middle":   demoChecks(20, "once\n", []string{shell, count, shell}),
		"ran once":     demoChecks(6, "once\nonce\n", []string{shell, count, shell}),
		"whole output": demoChecks(6, "once\n", []string{shell, count[12:], shell}),
		"variable":     demoChecks(6, "once\n", []string{shell, count, "number 8, job 12\n"}),
		"job":          demoChecks(6, "once\n", []string{shell, count, "number 7, job \n"}),
	} {
		var failed []string
		for _, c := range checks {
			if !c.holds {
				failed = append(failed, c.claim)
			}
		}
		if len(failed) != min(len(failing), 1) || !strings.Contains(strings.Join(failed, ""), failing) {
			t.Errorf("these failed: %q, want only one about %q", failed, failing)
		}
	}
}

func TestTheDemoRefusesContainers(t *testing.T) {
	t.Parallel()
	for _, provider := range []string{"docker", "kubernetes"} {
		cmd := Command()
		cmd.SilenceErrors = true
		cmd.SilenceUsage = true
		cmd.SetArgs([]string{"--sandbox", provider})
		if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), "only local or none") {
			t.Errorf("--sandbox %s: got %v, want a refusal", provider, err)
		}
	}
}
