package wire

import (
	"strings"
	"testing"
)

func TestASessionOverridesOnlyTheContextOptions(t *testing.T) {
	agent := Metadata{"wakeful.context": "keep", "wakeful.context_window": "9000"}
	merged, err := agent.WithSessionOptions(Metadata{"wakeful.context_window": "4000", "wakeful.harness": "other", "wakeful.note": "free"})
	if err != nil {
		t.Fatal(err)
	}
	options, err := merged.Options()
	if err != nil || options != (Options{Policy: "keep", Window: 4000}) || agent["wakeful.context_window"] != "9000" {
		t.Errorf("got %+v and %v, and the agent has %v", options, err, agent)
	}
	_, err = agent.WithSessionOptions(Metadata{"wakeful.context": "forget"})
	if err == nil || !strings.Contains(err.Error(), "wakeful.context") {
		t.Errorf("a bad policy gives %v", err)
	}
}
