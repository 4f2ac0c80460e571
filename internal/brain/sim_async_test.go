package brain

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

var asyncHazards = []string{
	"script finished", "script failed", "script interrupted", "script ended by its model", "script's note",
	"script's call judged", "script's call capped", "script's call beside a request", "message beside a script's question",
}

// simScripts each make up to three calls, and never print what those give.
var simScripts = []string{
	`await %s; await %s; console.log("done") // %s`,
	`await Promise.allSettled([%s, %s, %s]); return 1`,
	`await %s.catch(() => {}); console.log("half"); await %s.catch(() => {}); await %s.catch(() => {})`,
	`%s.catch(() => {}); await Promise.race([%s, %s]); return 2`,
	`%s; %s; throw new Error("no") // %s`,
}

func (w *world) script() string {
	var calls []any
	pick := w.call
	if w.IntN(4) == 0 {
		pick = w.mostlyReads
	}
	for range 3 {
		name, input := pick(false)
		calls = append(calls, fmt.Sprintf(`tools[%q](%s).catch(() => { throw new Error("failed") })`, name, input))
	}
	return fmt.Sprintf(w.oneOf(simScripts...), calls...)
}

// scripted turns most calls of a model with async tools into scripts, or calls that manage those.
func (w *world) scripted(request *standin.Request, name, input string) (string, string) {
	if !slices.Contains(request.Tools, "run_script") || slices.Contains(request.Tools, name) {
		return name, input
	}
	switch w.IntN(10) {
	case 0:
		return name, input
	case 1:
		return "list_scripts", "{}"
	case 2, 3:
		return "end_script", fmt.Sprintf(`{"id":"script_%d"}`, 1+w.IntN(3))
	}
	return "run_script", string(wire.JSON(map[string]string{"script": w.script()}))
}

// isScriptCall reports whether an entry is a call that a script has made.
func isScriptCall(e session.Entry) bool {
	return strings.HasSuffix(e.Type, "tool_use") && gjson.GetBytes(e.Private, "request").Exists()
}

// overlapping returns, for each script's read in a thread's log, the calls of other scripts that
// ended while it was open. The read may have run before them.
func overlapping(log []session.Entry) map[string]map[string]bool {
	ended := map[string]map[string]bool{}
	scriptOf := map[string]string{}
	for _, e := range log {
		if isScriptCall(e) {
			scriptOf[e.ID] = gjson.GetBytes(e.Private, "script").Str
			if onlyReads(e) {
				ended[e.ID] = map[string]bool{}
			}
		}
		id, _, _ := resultOf(e)
		for read := range ended {
			ended[read][id] = scriptOf[id] != scriptOf[read]
		}
	}
	return ended
}

// checkUnread requires that no result of a sandbox or an MCP server reaches a model that has scripts.
func (w *world) checkUnread(a harness.Action, request *standin.Request) {
	if !slices.Contains(request.Tools, "run_script") {
		return
	}
	result := wire.JSON(model.TextBlock(finished))
	for _, message := range a.Generate.Request.Messages {
		for _, block := range message.Content {
			if bytes.Contains(block, result) {
				w.violate("request %s holds the result of a script's call", a.ID)
			}
		}
	}
}

// checkScripts requires of one thread's log that each of a script's requests is at most one
// call, that no call follows an interrupt, and that a turn ends only once its model has been
// told of the end of every script.
func (w *world) checkScripts(log []session.Entry) {
	made := map[string]bool{}
	open := map[string]bool{}
	interrupts := 0
	generating, awaitsClient := false, false
	for _, e := range log {
		e = session.Listed(e)
		name := gjson.GetBytes(e.Private, "script").Str
		queued, _ := session.Unqueue(e)
		switch {
		case isScriptCall(e):
			request := name + " " + gjson.GetBytes(e.Private, "request").Raw
			if made[request] || interrupts > 0 {
				w.violate("%s repeats a script's request, or follows an interrupt", e.ID)
			}
			made[request] = true
			open[name] = true
			w.noteIf(generating, "script's call beside a request")
			w.noteIf(bytes.Contains(e.Private, []byte("its budget")), "script's call capped")
		case gjson.GetBytes(e.Private, "over").Bool():
			delete(open, name)
			text := string(e.Body) + string(e.Private)
			w.noteIf(strings.Contains(text, "has finished"), "script finished")
			w.noteIf(strings.Contains(text, "has failed"), "script failed")
			w.noteIf(strings.Contains(text, "because the user interrupted"), "script interrupted")
			w.noteIf(strings.Contains(text, "because the agent called"), "script ended by its model")
			w.noteIf(e.Type == session.Note, "script's note")
		case e.Type == "script.judged":
			w.seen["script's call judged"]++
		case e.Type == session.Queued && queued.Type == session.UserInterrupt:
			interrupts++
		case e.Type == session.UserInterrupt:
			interrupts = max(interrupts-1, 0)
		case e.Type == session.Queued:
			w.noteIf(awaitsClient && len(open) > 0, "message beside a script's question")
		case e.Type == session.RequestStart, e.Type == session.RequestEnd:
			generating = e.Type == session.RequestStart
		case e.Type == session.ThreadRunning:
			awaitsClient = false
		case e.Type == session.ThreadIdle:
			awaitsClient = wire.As[session.Stop](e.Body).Reason.Type == session.RequiresAction
			if !awaitsClient && len(open) > 0 {
				w.violate("%s ends a turn with the open scripts %v", e.ID, open)
			}
		}
	}
}

func (w *world) noteIf(happened bool, what string) {
	if happened {
		w.seen[what]++
	}
}
