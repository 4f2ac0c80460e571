package threads

import (
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
)

// WhileRunOpen returns the refusal of an action, such as "archive thread X", that an open
// workflow run stands in the way of.
func WhileRunOpen(action string, run *projection.Run) error {
	return refusal.WithCode("workflow_run_open", "cannot %s while the workflow run %s (%s) is open; wait for its end, or ask the agent to stop it",
		action, wire.Quote(run.Name), run.ID)
}
