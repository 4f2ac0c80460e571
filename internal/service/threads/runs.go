package threads

import (
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// WhileRunOpen returns the refusal of an action, such as "archive thread X", that an open
// workflow run stands in the way of.
func WhileRunOpen(action string, run *projection.Run) error {
	return refusal.WithCode("workflow_run_open", "cannot %s while the workflow run %s (%s) is open; wait for its end, or ask the agent to stop it",
		action, wire.Quote(run.Name), run.ID)
}

// StopRuns returns the events that end an idle session's workflow runs as stopped, after their threads.
func StopRuns(state *projection.State) (entries []session.Entry) {
	for i := range state.Threads {
		if t := &state.Threads[i]; t.Run != "" {
			entries = append(entries, state.Termination(t))
		}
	}
	for _, run := range state.Runs {
		entries = append(entries, run.Stopped()...)
	}
	return entries
}
