//go:build linux && extended

package e2e

import (
	"strings"
	"testing"
	"time"
)

func TestAThousandAgentsOfAWorkflowAreShownCompactly(t *testing.T) {
	t.Parallel()
	r, s := consoleShowsAWorkflow(t, 1000)
	began := time.Now()
	equal(t, "the terminated threads", len(r.all(s.path+"/threads?statuses[]=terminated")), 1000)
	t.Log("listing them, with the check against the OpenAPI file, took", time.Since(began))
	shown := r.cli("sessions", "logs", s.id)
	t.Log(shown)
	contains(t, shown, "agents: 1,000 ended")
	if lines := strings.Count(shown, "\n"); lines > 50 {
		t.Errorf("the log has %d lines", lines)
	}
}
