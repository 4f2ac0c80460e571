package harness

import (
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/wire/script"
)

func TestErrorsCountTowardAScriptsResults(t *testing.T) {
	var r runningScript
	output := strings.Repeat("x", script.MaxAnswerBytes/64)
	for request := 1; request <= 65; request++ {
		r.answer(script.Answer{Request: request, Error: output})
	}
	if r.Answers[63].Error != output {
		t.Error("an error that fits was replaced")
	}
	if last := r.Answers[64].Error; !strings.Contains(last, "which is the limit") {
		t.Errorf("an error of %d bytes was kept past the limit", len(last))
	}
}

func TestAListingBesideAScriptKeepsItsOwnCaller(t *testing.T) {
	ln := &lane{HadBackground: true}
	if slot := ln.slotOf(&sandboxCall{List: []MCPServer{{Name: "docs"}}}); slot != 0 {
		t.Errorf("the listing has slot %d, which hides from the guest that it is a listing", slot)
	}
}
