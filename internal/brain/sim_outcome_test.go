package brain

import (
	"fmt"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

func (w *world) verdict() *model.Reply {
	result := w.oneOf(session.NeedsRevision, session.NeedsRevision, session.NeedsRevision, session.Satisfied, session.OutcomeFailed, "no such")
	input := fmt.Appendf(nil, `{"result":%q,"explanation":"Because."}`, result)
	return &model.Reply{Stop: model.CallTools, Content: []model.Block{{Type: model.ToolUse, ID: w.newID("toolu_"), Name: "verdict", Input: input}}}
}

// checkOutcomes requires that outcomes are pursued one at a time and in order, that each
// ends once and within its limit, and that the agent and its grader take turns.
func (w *world) checkOutcomes() {
	var open []session.OutcomeDefinition
	var round int
	var start string
	var grading []session.Entry // the grader's own entries
	for _, e := range w.log {
		ok := true
		switch v := wire.As[session.Verdict](e.Body); {
		case e.Thread == session.GraderThread:
			ok = start != "" && !e.Surfaced
			grading = append(grading, e)
			if e.Type == session.AgentToolResult && e.Private != nil {
				w.seen["grader's call"]++
			}
		case e.Type == session.RequestStart && e.Thread == "":
			ok = start == ""
		case e.Type == session.StatusIdle && start != "":
			ok = wire.As[session.Stop](e.Body).Reason.Type != session.EndTurn
			w.seen["grading capped"]++
		case e.Type == session.UserDefineOutcome:
			open = append(open, wire.As[session.OutcomeDefinition](e.Body))
		case e.Type != session.EvaluationStart && e.Type != session.EvaluationOngoing && e.Type != session.EvaluationEnd:
		case len(open) == 0 || v.OutcomeID != open[0].OutcomeID || v.Iteration != round || round >= open[0].MaxIterations:
			ok = false
		case e.Type == session.EvaluationStart:
			ok = start == ""
			start = e.ID
		case e.Type == session.EvaluationOngoing:
			ok = start != ""
		default:
			ok = v.StartID == start && (start != "" || v.Result == session.OutcomeInterrupted)
			w.seen[v.Result]++
			if v.Result == session.OutcomeInterrupted && start != "" {
				w.seen["grading interrupted"]++
			}
			w.checkCalls(append(grading, session.Entry{Type: session.ThreadTerminated})) // the verdict gets no result
			round++
			start = ""
			grading = nil
			if v.Result != session.NeedsRevision {
				round = 0
				open = open[1:]
			}
		}
		if !ok {
			w.violate("%s %s is out of place in its outcome", e.ID, e.Type)
		}
	}
	if len(open) > 0 || len(w.head.Outcomes) > 0 {
		w.violate("the outcomes %v have not ended", w.head.Outcomes)
	}
}
