//go:build linux && extended

package main

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

const unknown = "[Wakeful: the sandbox was lost. The outcome of this call is unknown: it may have run.]"

func event(id, eventType, text string, fields object) gjson.Result {
	fields["id"] = id
	fields["type"] = eventType
	fields["content"] = []object{{"text": text}}
	data, _ := json.Marshal(fields)
	return gjson.ParseBytes(data)
}

func call(id, mark string) gjson.Result {
	return event(id, "agent.tool_use", "", object{"input": object{"command": "echo " + mark}})
}

func result(callID, text string, isError bool) gjson.Result {
	return event(callID+"-result", "agent.tool_result", text, object{"tool_use_id": callID, "is_error": isError})
}

// sound returns the record of a session in which one call succeeded, one was
// lost with its sandbox, one was denied and one was interrupted.
func sound() *record {
	history := []gjson.Result{
		0:  event("message", "user.message", "go", object{}),
		1:  call("good", "mark1"),
		2:  result("good", "mark1\nmark1-ended\n", false),
		3:  call("lost", "mark2"),
		4:  result("lost", unknown, true),
		5:  call("denied", "mark3"),
		6:  event("denial", "user.tool_confirmation", "", object{"tool_use_id": "denied", "result": "deny"}),
		7:  result("denied", "this call did not run: the user denied it", true),
		8:  call("cut", "mark4"),
		9:  result("cut", "The command was interrupted and killed.", true),
		10: event("interrupt", "user.interrupt", "", object{}),
	}
	return &record{
		id: "session", deleted: true, history: history, streamed: slices.Clone(history), sandboxKills: []int{4},
		acknowledged: []gjson.Result{history[0], history[6], history[10]},
		effects:      []string{"mark1", "mark1-ended", "mark2", "mark4"},
	}
}

// replace changes what both the history and the stream have at a place.
func (r *record) replace(place int, events ...gjson.Result) {
	r.history = slices.Replace(r.history, place, place+1, events...)
	r.streamed = slices.Clone(r.history)
}

func (r *record) addHog(result gjson.Result) {
	call := event("hog", "agent.tool_use", "", object{"input": object{"command": diskHog.command}})
	r.replace(10, r.history[10], call, result)
}

func TestEachCheckCanFail(t *testing.T) {
	t.Parallel()
	if got := (&evidence{records: []*record{sound()}}).check(); got != nil {
		t.Fatal("a sound record has violations:", got)
	}
	again := event("again", "user.message", "go", object{})
	second := event("second", "agent.tool_result", "mark1\nmark1-ended\n", object{"tool_use_id": "good"})

	for _, tc := range []struct {
		want  string
		spoil func(*evidence, *record)
	}{
		{"refused a request", func(e *evidence, _ *record) { e.refusals = []*standin.Error{{Status: 400}} }},
		{"twin: is listed", func(e *evidence, _ *record) { e.listed = []string{"twin"} }},
		{"session: is listed", func(e *evidence, _ *record) { e.listed = []string{"session"} }},
		{"did not settle", func(_ *evidence, r *record) { r.failure = context.DeadlineExceeded }},
		{"folder is left", func(_ *evidence, r *record) { r.folderLeft = true }},
		{"process 0 is left", func(_ *evidence, r *record) { r.processLeft = true }},
		{"is lost", func(_ *evidence, r *record) { r.acknowledged = append(r.acknowledged, again) }},
		{"doubled in the history", func(_ *evidence, r *record) { r.replace(0, r.history[0], r.history[0]) }},
		{"never acknowledged", func(_ *evidence, r *record) { r.replace(0, r.history[0], again) }},
		{"has changed", func(_ *evidence, r *record) { r.replace(0, event("message", "user.message", "stop", object{})) }},
		{"where the history has", func(_ *evidence, r *record) { r.streamed = r.streamed[1:] }},
		{"showed 10 events", func(_ *evidence, r *record) { r.streamed = r.streamed[:10] }},
		{"has 0 results", func(_ *evidence, r *record) { r.replace(4) }},
		{"has 2 results", func(_ *evidence, r *record) { r.replace(2, r.history[2], second) }},
		{"which is no call", func(_ *evidence, r *record) { r.replace(2, r.history[2], result("none", "", false)) }},
		{"no sandbox killed", func(_ *evidence, r *record) { r.sandboxKills = nil }},
		{"no sandbox killed", func(_ *evidence, r *record) { r.sandboxKills = []int{5} }},
		{"no sandbox killed", func(_ *evidence, r *record) {
			r.sandboxKills = nil
			r.moves = 1
			r.replace(9, result("cut", unknown, true))
		}},
		{"no sandbox killed", func(_ *evidence, r *record) { r.replace(9, result("cut", unknown, true)) }},
		{"no sandbox killed", func(_ *evidence, r *record) { r.replace(10); r.acknowledged = r.acknowledged[:2] }},
		{"its checkpoint has", func(_ *evidence, r *record) {
			r.lost = true
			r.beforeLoss = []string{"mark1"}
		}},
		{"happened twice", func(_ *evidence, r *record) { r.effects = append(r.effects, "mark2") }},
		{"without its effect", func(_ *evidence, r *record) { r.effects = r.effects[1:] }},
		{"wrong output", func(_ *evidence, r *record) { r.replace(2, result("good", "mark1-ended\n", false)) }},
		{"said not to have run", func(_ *evidence, r *record) { r.effects = append(r.effects, "mark3") }},
		{"all the disk", func(_ *evidence, r *record) { r.addHog(result("hog", "", false)) }},
		{"no sandbox killed", func(_ *evidence, r *record) { r.addHog(result("hog", "No space left on device", true)) }},
		{"no logged call", func(_ *evidence, r *record) { r.effects = append(r.effects, "mark5") }},
	} {
		r := sound()
		e := &evidence{records: []*record{r}}
		tc.spoil(e, r)
		if got := e.check(); len(got) != 1 || !strings.Contains(got[0], tc.want) {
			t.Errorf("got the violations %q, want one about %q", got, tc.want)
		}
	}
}
