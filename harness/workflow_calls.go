package harness

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/harness/internal/workflows"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/script"
	"github.com/wakeful/wakeful/session"
)

// start has a plan's script take its first step. There is no run until that is done, so
// a script that cannot be parsed costs only its call.
func (ws *workflowRuns) start(c *tools.Call) Step {
	plan, err := workflows.ReadPlan(c)
	if err != nil {
		return emit(c.NotRun(err.Error() + "."))
	}
	if len(ws.Open) >= workflows.MaxOpenRuns {
		why := fmt.Sprintf("the session has %d open runs, which is the limit. Wait for one to end, or stop one.", workflows.MaxOpenRuns)
		return emit(session.NewEvent(session.RunFailed, session.RunFailure{Error: workflows.TooManyRuns}), c.NotRun(why))
	}
	first := newScript(plan.RunID, script.Workflow, plan.Script)
	return first.step()
}

// recordStart creates a run, if an outcome is the first step of its script.
func (ws *workflowRuns) recordStart(o Outcome) []session.Entry {
	primary := ws.s.Team.primary()
	if primary.Inbox.interrupted() || len(ws.Open) >= workflows.MaxOpenRuns {
		return nil // the call's next step closes it
	}
	for _, c := range primary.dueCalls() {
		if !c.Builtin || c.Name != wire.StartWorkflowTool {
			continue
		}
		first := newScript(workflows.RunID(c), script.Workflow, "")
		if advanced := first.record(o); len(advanced) > 0 {
			return ws.create(c, o, advanced[0])
		}
	}
	return nil
}

func (ws *workflowRuns) create(c *tools.Call, o Outcome, advanced session.Entry) []session.Entry {
	const maxCause = 2000
	end := wire.As[scriptProgress](advanced.Private).End
	isMalformed := end != nil && len(o.Progress.Requests) == 0 && strings.Contains(end.Error, "SyntaxError")
	if o.Err != nil || isMalformed {
		return []session.Entry{c.NotRun(modeltext.Shorten(end.Error, maxCause))}
	}
	plan, _ := workflows.ReadPlan(c) // start has checked it
	status := session.RunRunning
	answer := "The run %s has started. Its result will come as a message."
	if ws.s.Log.Capped() {
		status = session.RunIdle
		answer = "The run %s will start when the session's budget is raised. Its result will come as a message."
	}
	return []session.Entry{
		session.NewEvent(session.RunCreated, plan.NewRun).WithPrivate(plan.Program),
		session.NewEvent(status, plan.Run),
		advanced,
		c.Answer(fmt.Sprintf(answer, plan.RunID)),
	}
}

// manage answers a call that checks, stops or continues a run.
func (ws *workflowRuns) manage(c *tools.Call) ([]session.Entry, error) {
	var in struct {
		Run string `json:"run"`
	}
	if err := tools.Decode(c.Input, &in); err != nil {
		return nil, err
	}
	if c.Name == wire.CheckWorkflowTool && in.Run == "" {
		return []session.Entry{c.Answer(ws.describe(ws.Open))}, nil
	}
	named := slices.DeleteFunc(slices.Clone(ws.Open), func(r *workflowRun) bool {
		return r.Plan.RunID != in.Run && r.Plan.Name != workflows.Name(in.Run)
	})
	if len(named) != 1 {
		const advice = "run must be the id of an open run, or a name that only one has, unlike %s. %s lists them, and one that has ended reports by a message"
		return nil, fmt.Errorf(advice, wire.Quote(in.Run), wire.CheckWorkflowTool)
	}
	switch r := named[0]; {
	case c.Name == wire.CheckWorkflowTool, r.Result != nil:
		return []session.Entry{c.Answer(ws.describe(named))}, nil
	case c.Name == wire.StopWorkflowTool:
		return []session.Entry{r.closing(session.RunResult{Type: session.RunStopped}), c.Answer("The run is being stopped. A message will say when it has ended.")}, nil
	case r.Held:
		return []session.Entry{session.NewPrivate(session.RunContinued, r.Plan.Run), c.Answer("The run goes on. Its result will come as a message.")}, nil
	}
	return []session.Entry{c.Answer("No interrupt has paused it.\n" + ws.describe(named))}, nil
}

func (ws *workflowRuns) describe(runs []*workflowRun) string {
	var parts []string
	for _, r := range runs {
		status := "running"
		switch {
		case r.Result != nil:
			status = "ending"
		case r.Held:
			status = "paused by an interrupt"
		case ws.s.Log.Capped():
			status = "waiting for a higher budget"
		}
		for _, phase := range r.Plan.Phases {
			if phase.ID == r.LastPhase {
				status += fmt.Sprintf(", in the phase %q", phase.Name)
			}
		}
		parts = append(parts, fmt.Sprintf("%s %q: %s. Agents under way: %d. %s", r.Plan.RunID, r.Plan.Name, status, len(ws.threadsOf(r)), r.Tally.Describe()))
	}
	return cmp.Or(strings.Join(parts, "\n\n"), "No run is open.")
}
