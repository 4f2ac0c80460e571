package fork

import (
	"fmt"
	"strings"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// A copy cannot go on with a workflow run: its agents were cut off in the middle of their work,
// and the original may still be running them.
const (
	runsStoppedNote = "this session is a fork, in which these workflow runs have been stopped and give no result: %.2000s. " +
		"The workspace may hold part of their agents' work. Start a new run for what is left."
	runUnheardNote = "this session was forked just after a workflow run had ended. If you have not been given the run's result, that is lost."
)

// The most runs, and phases of one run, that a history may have open. A server's own logs stay far below both.
const maxOpenRuns, maxOpenPhases = 64, 64

// checkRunEntry refuses an entry that does not fit the workflow runs that are open before it.
func checkRunEntry(state *projection.State, e session.Entry) error {
	switch {
	case e.Type == session.ThreadCreated:
		if id := wire.As[session.NewThread](e.Body).WorkflowRunID; id != nil && state.Run(*id) == nil {
			return fmt.Errorf("%w: %s creates a thread of a workflow run that is not open", store.ErrBadEntry, e.ID)
		}
	case !e.Public() || !strings.HasPrefix(e.Type, "workflow_run."):
	case e.Thread != "":
		return fmt.Errorf("%w: %s is an event of a workflow run, and belongs to no child thread", store.ErrBadEntry, e.ID)
	case e.Type == session.RunCreated && len(state.Runs) >= maxOpenRuns:
		return fmt.Errorf("%w: more than %d workflow runs are open at once", store.ErrBadEntry, maxOpenRuns)
	case e.Type == session.PhaseStarted:
		if run := state.Run(wire.As[session.Run](e.Body).RunID); run != nil && len(run.Phases) >= maxOpenPhases {
			return fmt.Errorf("%w: more than %d phases of a workflow run are open at once", store.ErrBadEntry, maxOpenPhases)
		}
	}
	return nil
}

// closeRuns returns the entries that end the open runs, and tell the primary thread's model.
func (u *unfinished) closeRuns(state *projection.State) (entries []session.Entry) {
	var names []string
	for _, run := range state.Runs {
		entries = append(entries, run.End(session.RunResult{Type: session.RunStopped})...)
		names = append(names, fmt.Sprintf("%q (%s)", run.Name, run.ID))
	}
	if names != nil {
		entries = append(entries, prompt.Note(fmt.Sprintf(runsStoppedNote, strings.Join(names, ", "))))
	}
	if u.runUnheard {
		entries = append(entries, prompt.Note(runUnheardNote))
	}
	return entries
}
