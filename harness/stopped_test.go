package harness_test

import (
	"testing"

	"github.com/wakeful/wakeful/harness"
)

func TestASaveThatIsLoggedAfterAStopSendsNoCallToTheStoppedInstance(t *testing.T) {
	p := newPlay(t, "agent {toolset}", "message go", "reply tool_use bash {}", "instance A", "wrote it", "reply tool_use bash {}", "rested")
	saved := harness.Outcome{ID: p.save.ID, Instance: harness.Instance{ID: "A", Files: "disk"}, Checkpoint: harness.Checkpoint{Turn: 1}}
	p.append(p.state.Record(saved)...)
	p.run("crash")
	if action := p.actions[""]; action.Provision == nil {
		t.Errorf("the call counts as sent: %+v\n%s", action.Execute, &p.out)
	}
}
