package brain

import (
	"bytes"
	"fmt"
	"regexp"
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

// wideScript makes more reads at once than may run together, or be open.
const wideScript = `await Promise.allSettled(Array.from({length: 18}, (_, i) => i % 3 ? tools.read() : tools.web_fetch()))`

func (w *world) script() string {
	if w.IntN(30) == 0 {
		return wideScript
	}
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

var stillRunning = regexp.MustCompile(`(script_\d+) is still running`)

// scripted turns most calls of a model with async tools into scripts, or calls that manage those.
func (w *world) scripted(request *standin.Request, name, input string) (string, string) {
	if !slices.Contains(request.Tools, "run_script") || slices.Contains(request.Tools, name) {
		return name, input
	}
	if running := stillRunning.FindSubmatch(wire.JSON(request.Messages[len(request.Messages)-1])); running != nil && w.IntN(3) == 0 {
		return "end_script", fmt.Sprintf(`{"id":%q}`, running[1])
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

// The private entries that hold a script's call for a judge, and its judgement.
const (
	scriptHeld   = "script.held"
	scriptJudged = "script.judged"
)

func scriptOf(e session.Entry) string { return gjson.GetBytes(e.Private, "script").Str }

// isScriptCall reports whether an entry is a call that a script has made.
func isScriptCall(e session.Entry) bool {
	return strings.HasSuffix(e.Type, "tool_use") && gjson.GetBytes(e.Private, "request").Exists()
}

// overlapping returns, for each script's read in a thread's log, the calls of other scripts that
// ended while it was open. The read may have run before them.
func overlapping(log []session.Entry) map[string]map[string]bool {
	ended := map[string]map[string]bool{}
	madeBy := map[string]string{}
	for _, e := range log {
		if isScriptCall(e) {
			madeBy[e.ID] = scriptOf(e)
			if onlyReads(e) {
				ended[e.ID] = map[string]bool{}
			}
		}
		id, _, _ := resultOf(e)
		for read := range ended {
			ended[read][id] = madeBy[id] != madeBy[read]
		}
	}
	return ended
}

// callsOfScripts returns the calls of each script in one thread's log, by the script's name.
func callsOfScripts(log []session.Entry) map[string][]session.Entry {
	calls := map[string][]session.Entry{}
	for _, e := range log {
		if isScriptCall(e) {
			calls[scriptOf(e)] = append(calls[scriptOf(e)], e)
		}
	}
	return calls
}

// wasEnded reports whether a script was ended before its time. Its calls then close in any order.
func wasEnded(log []session.Entry, script string) bool {
	words := []byte(script + " was ended")
	return archived(log) || slices.ContainsFunc(log, func(e session.Entry) bool {
		return bytes.Contains(e.Body, words) || bytes.Contains(e.Private, words)
	})
}

// scriptsHaveOverlapped reports whether two scripts of the primary thread have had calls open at once.
// Only then can a checkpoint fall due beside a call, as it does between two threads.
func (w *world) scriptsHaveOverlapped() bool {
	if !w.head.AsyncTools {
		return false
	}
	open := map[string]string{} // for each call, its script
	for _, e := range w.threadLog("") {
		if id, _, isResult := resultOf(e); isResult {
			delete(open, id)
		}
		if !isScriptCall(e) {
			continue
		}
		for _, script := range open {
			if script != scriptOf(e) {
				return true
			}
		}
		open[e.ID] = scriptOf(e)
	}
	return false
}

// checkScriptBudget requires that a script's call at the budget is refused. One that a judge has held was made earlier.
func (w *world) checkScriptBudget(e session.Entry) {
	if !w.head.Capped() {
		return
	}
	isRefused := gjson.GetBytes(e.Body, "evaluated_permission").Str == session.Deny
	wasHeld := gjson.GetBytes(e.Body, "evaluation.type").Str == session.Auto
	if e.Type == scriptHeld || isScriptCall(e) && !isRefused && !wasHeld {
		w.violate("%s is a script's call past the budget", e.ID)
	}
}

// checkScriptJudgements requires at most one for each call that a script has had held.
func (w *world) checkScriptJudgements(log []session.Entry) {
	unjudged := map[string]bool{} // by script
	for _, e := range log {
		switch {
		case e.Type == scriptHeld:
			unjudged[scriptOf(e)] = true
		case e.Type == scriptJudged && !unjudged[scriptOf(e)]:
			w.violate("the judgement %s is out of place", e.ID)
		case e.Type == scriptJudged, isScriptCall(e):
			delete(unjudged, scriptOf(e))
		}
	}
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
		name := scriptOf(e)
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
		case e.Type == scriptJudged:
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
