package brain

import (
	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// The simulated MCP server remembers nothing, and knows no epochs.

func (w *world) discover(e *simEffect) {
	e.outcome = &harness.Outcome{Tools: []model.Tool{{Name: "post", InputSchema: []byte(`{"type":"object"}`)}}}
	if w.fails(8) {
		e.outcome = &harness.Outcome{Err: &harness.Fault{Message: "no server"}}
	}
}

func (w *world) invoke(e *simEffect) {
	switch {
	case e.sent != nil && w.fails(8):
		e.outcome = &harness.Outcome{Err: &harness.Fault{Message: "no answer", Sent: true}}
	case e.sent != nil:
		e.outcome = &harness.Outcome{Result: &sandbox.Result{Content: []model.Block{model.TextBlock(finished)}}}
	case w.fails(8):
		e.outcome = &harness.Outcome{Err: &harness.Fault{Message: "no server"}}
	case e.Invoke.Name == session.WebFetch:
		e.sent = &simRun{id: e.ID}
		w.checkMayRun(e.ID)
	default:
		w.note("MCP call")
		e.sent = &simRun{id: e.ID}
		w.checkMayRun(e.ID)
		w.begin(e.ID)
	}
}
