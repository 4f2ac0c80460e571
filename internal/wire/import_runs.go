package wire

import (
	"cmp"
	"fmt"

	"github.com/wakeful/wakeful/session"
)

// maxImportedRunName bounds what the projection stores of an open run, and a fork tells its model.
const maxImportedRunName = 256

func checkRun(r *session.Run) error { return checkID("workflow_run_id", r.RunID) }

func checkOptionalRun(id *string) error {
	if id == nil {
		return nil
	}
	return checkID("workflow_run_id", *id)
}

func checkNewRun(r *session.NewRun) error {
	r.Phases = append([]session.Phase{}, r.Phases...)
	for i, phase := range r.Phases {
		if err := checkID(fmt.Sprintf("phases[%d].id", i), phase.ID); err != nil {
			return err
		}
	}
	return cmp.Or(checkRun(&r.Run), Within("name", rule{max: maxImportedRunName}.checkText(r.Name)))
}

func phaseChange(eventType string) importCheck {
	return decodeAs(func(c *session.PhaseChange) error {
		if (eventType == session.PhaseEnded) != (c.StartID != "") {
			return Invalid("phase_started_id", "belongs to the end of every phase, and to no start")
		}
		return cmp.Or(checkRun(&c.Run), checkID("workflow_run_phase_id", c.PhaseID))
	})
}
