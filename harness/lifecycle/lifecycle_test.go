package lifecycle_test

import (
	"testing"

	"github.com/wakeful/wakeful/harness/lifecycle"
	"github.com/wakeful/wakeful/session"
)

func TestATrackerComesBackFromASnapshot(t *testing.T) {
	message := session.NewEvent(session.UserMessage, session.Message{})
	message.ID = "sevt_1"
	var tracker lifecycle.Tracker
	tracker.Apply(session.NewPrivate(session.Created, map[string]any{"agent": session.Agent{Name: "coder"}, "agent_metadata": map[string]string{"a": "b"}}))
	tracker.Apply(session.Queue(message))
	data, err := tracker.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	var restored lifecycle.Tracker
	if err := restored.UnmarshalBinary(data); err != nil {
		t.Fatal(err)
	}
	if restored.Agent().Name != "coder" || restored.AgentMetadata()["a"] != "b" || len(restored.Queued()) != 1 || restored.Status() != session.Idle {
		t.Errorf("got %+v", restored)
	}
}
