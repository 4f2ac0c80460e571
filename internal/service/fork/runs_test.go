package fork

import (
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

func TestAHistorysRunsAreBounded(t *testing.T) {
	state := &projection.State{Runs: make([]projection.Run, maxOpenRuns)}
	state.Runs[0] = projection.Run{ID: "open", Phases: make([]projection.OpenPhase, maxOpenPhases)}
	ofChild := session.NewEvent(session.RunIdle, session.Run{RunID: "open"})
	ofChild.Thread = "child"
	for want, e := range map[string]session.Entry{
		"run that is not open": session.NewEvent(session.ThreadCreated, session.NewThread{WorkflowRunID: new("ended")}),
		"no child thread":      ofChild,
		"runs are open":        session.NewEvent(session.RunCreated, session.Run{RunID: "further"}),
		"phases of a":          session.NewEvent(session.PhaseStarted, session.Run{RunID: "open"}),
	} {
		if err := checkRunEntry(state, e); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", e.Type, err, want)
		}
	}
}
