package harness

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/internal/async"
	"github.com/wakeful/wakeful/harness/internal/permission"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/internal/wire/script"
	"github.com/wakeful/wakeful/session"
)

// With async tools, a model writes scripts, and those make the calls. This file folds a
// thread's scripts. async_calls.go moves them on, beside the thread's phases, and
// async_turn.go is what they mean for the thread's turn.
//
// A script never outlives its turn. So a thread that has one is running, or else awaits the
// client because nothing else can move.

// The private entries of async tools. Each names its script, as "script".
const (
	scriptHeld    = "script.held"    // like [session.ReplyHeld], for one call
	scriptJudged  = "script.judged"  // like [session.CallJudged]
	scriptStopped = "script.stopped" // ends a script before its time: {"why": …}
)

// Bounds on the notes that wait for a script's next report.
const (
	maxScriptNotes    = 8
	maxScriptNoteSize = 4000 // bytes
)

// asyncScripts holds a thread's scripts.
type asyncScripts struct {
	Open    []*asyncScript // until the model has been told of their ends
	Started int            // so far, which they are numbered by

	// Reported says that a result holds news of a script, and that the model has yet to be asked.
	Reported bool
}

// An asyncScript is one script, and its calls. Each script has a list of its own, so that a
// call which awaits confirmation holds back only that script's later calls.
type asyncScript struct {
	Name string        // as the model knows it
	Run  runningScript // its id is that of the run_script call

	Pending  []script.Request   // not yet logged as calls
	Review   *permission.Review // of the first of them
	ReviewID string
	Calls    tools.Calls

	Refused int // calls that were refused as they were made
	Risky   int // those of them that a judge refused

	Output  string // that the model has yet to read
	Notes   []string
	Stopped string // why it is being ended, if it is
}

// isOver reports whether all that remains is to tell the model.
func (sc *asyncScript) isOver() bool {
	codeIsDone := sc.Run.End != nil || sc.Stopped != ""
	return codeIsDone && len(sc.Pending) == 0 && len(sc.Calls) == 0 && sc.Review == nil
}

func (sc *asyncScript) hasNews() bool { return sc.Output != "" || sc.isOver() }

func (sc *asyncScript) isDue() bool { return sc.Stopped == "" && sc.Run.isDue() }

func (sc *asyncScript) mayCall() bool {
	return len(sc.Pending) > 0 && len(sc.Calls) < async.MaxOpenCalls
}

// canMove reports whether the script gets on without the client.
func (sc *asyncScript) canMove() bool {
	isClosing := sc.Stopped != "" && len(sc.Calls) > 0
	return isClosing || sc.isDue() || sc.mayCall() || sc.Review != nil || len(sc.Calls.Runnable()) > 0
}

func (as *asyncScripts) canMove() bool { return slices.ContainsFunc(as.Open, (*asyncScript).canMove) }

func (as *asyncScripts) hasNews() bool { return slices.ContainsFunc(as.Open, (*asyncScript).hasNews) }

func (as *asyncScripts) find(match func(*asyncScript) bool) *asyncScript {
	if i := slices.IndexFunc(as.Open, match); i >= 0 {
		return as.Open[i]
	}
	return nil
}

func (as *asyncScripts) named(name string) *asyncScript {
	return as.find(func(sc *asyncScript) bool { return sc.Name == name })
}

// startedBy returns the script of a run_script call, or nil.
func (as *asyncScripts) startedBy(callID string) *asyncScript {
	return as.find(func(sc *asyncScript) bool { return sc.Run.ID == callID })
}

// caller returns the script that has an open call, or nil.
func (as *asyncScripts) caller(callID string) *asyncScript {
	return as.find(func(sc *asyncScript) bool { return sc.Calls.Get(callID) != nil })
}

// applyScripts folds in one of the thread's entries. It reports whether that is a script's
// call or the result of one, which the thread's conversation must not see.
func (t *thread) applyScripts(e session.Entry) (isScriptCall bool) {
	as := &t.Scripts
	if e.Type == session.RequestStart {
		as.Reported = false
	}
	if len(as.Open) == 0 {
		return false
	}
	if tools.IsResult(e.Type) || e.Type == session.UserToolConfirmation {
		if sc := as.caller(projection.AnsweredCall(e)); sc != nil {
			t.applyScriptAnswer(sc, e)
			return true
		}
	}
	if e.Type == session.ScriptAdvanced {
		for _, sc := range as.Open {
			sc.applyProgress(sc.Run.apply(e))
		}
		return false
	}
	sc := as.named(gjson.GetBytes(e.Private, "script").Str)
	switch {
	case sc == nil:
	case tools.IsUse(e.Type):
		call := sc.Calls.Apply(e)
		sc.Pending = slices.DeleteFunc(sc.Pending, func(r script.Request) bool { return r.Number == call.Request })
		sc.Review = nil
		t.s.Evidence.AddCall(call.ToolUse)
		t.countRefusal(sc, call)
		return true
	case e.Type == scriptHeld:
		sc.Review = permission.NewReview(e, t.s.Log.Capped())
		sc.ReviewID = e.ID
	case e.Type == scriptJudged && sc.Review != nil:
		sc.Review.ApplyJudgement(e)
		sc.dropUnwantedCall()
	case e.Type == scriptStopped:
		t.stopScript(sc, gjson.GetBytes(e.Private, "why").Str)
	case e.Type == session.AgentToolResult, e.Type == session.Note:
		as.applyReport(sc, wire.As[scriptReport](e.Private))
	}
	return false
}

// countRefusal ends a script that keeps making calls which are refused. A loop could
// otherwise ask a judge about one call until the judge errs, or flood the log without a wait.
func (t *thread) countRefusal(sc *asyncScript, call *tools.Call) {
	if call.Refusal == "" {
		return
	}
	sc.Refused++
	if wasDenied(call) {
		sc.Risky++
	}
	switch {
	case sc.Risky >= async.MaxRiskyCalls:
		t.stopScript(sc, fmt.Sprintf("%d of its calls were judged too risky", sc.Risky))
	case sc.Refused >= async.MaxRefusedCalls:
		t.stopScript(sc, fmt.Sprintf("%d of its calls were refused", sc.Refused))
		sc.addNote(refusalNote(call))
	}
}

// wasDenied reports whether the user or a judge has refused a call. Other refused calls never reach a policy.
func wasDenied(c *tools.Call) bool { return c.Refusal != "" && c.Evaluation != nil }

func refusalNote(c *tools.Call) string {
	return modeltext.Aside(fmt.Sprintf("the script's call of %s did not run: %s", wire.Quote(cmp.Or(c.Alias, c.Name)), c.Refusal)).Text
}

func (sc *asyncScript) applyProgress(progress *script.Progress) {
	if progress == nil {
		return
	}
	sc.Output += progress.Output
	sc.Pending = append(sc.Pending, progress.Requests...)
	if progress.End != nil && progress.End.Error != "" {
		sc.Pending = nil // a script that has failed begins nothing more
		sc.dropUnwantedCall()
	}
}

// dropUnwantedCall forgets a held call that the script will no longer make, once its judge's
// tokens have been counted.
func (sc *asyncScript) dropUnwantedCall() {
	if sc.Review != nil && len(sc.Review.Unjudged) == 0 && len(sc.Pending) == 0 {
		sc.Review = nil
	}
}

// applyScriptAnswer folds in the result or the confirmation of a script's call.
func (t *thread) applyScriptAnswer(sc *asyncScript, e session.Entry) {
	t.Turn.ClientAnswered = true
	call := sc.Calls.Apply(e)
	if call == nil {
		return
	}
	t.s.URLs.Apply(e, call)
	c := &t.Conversation
	c.Guides.Apply(e, call, c.foundGuides(), c.Prompt)
	c.MCPServers.Apply(e, call)

	fromSandbox := gjson.GetBytes(e.Private, "instance").Exists()
	answer, notes := async.Answer(call.Request, wire.As[session.ToolResult](e.Body), fromSandbox)
	if sc.Stopped == "" {
		sc.Run.answer(answer)
	}
	if wasDenied(call) { // the reason is meant for the model, and a script may catch the error
		sc.addNote(refusalNote(call))
	}
	for _, note := range notes {
		sc.addNote(note)
	}
}

// addNote keeps a note for the script's next report.
func (sc *asyncScript) addNote(note string) {
	note = modeltext.Shorten(note, maxScriptNoteSize)
	if len(sc.Notes) < maxScriptNotes && !slices.Contains(sc.Notes, note) {
		sc.Notes = append(sc.Notes, note)
	}
}

// scriptReport is the private data of a result or a note that tells the model of a script.
type scriptReport struct {
	Script string `json:"script"`
	Over   bool   `json:"over,omitempty"`
}

func (as *asyncScripts) applyReport(sc *asyncScript, report scriptReport) {
	as.Reported = as.Reported || sc.hasNews()
	sc.Output = ""
	sc.Notes = nil
	if report.Over {
		as.Open = slices.DeleteFunc(as.Open, func(other *asyncScript) bool { return other == sc })
	}
}

// startScripts starts those of the run_script calls that are next, all at once. Like any
// change of state, it belongs in a fold.
func (t *thread) startScripts() {
	if t.Phase != calling || t.Inbox.interrupted() {
		return
	}
	as := &t.Scripts
	for _, c := range t.Calls {
		if !isRunScript(c) || len(as.Open) >= async.MaxScripts {
			return
		}
		if c.Refusal != "" || as.startedBy(c.ID) != nil {
			continue
		}
		if source, err := async.Source(c.Input); err == nil {
			as.Started++
			as.Open = append(as.Open, &asyncScript{Name: fmt.Sprint("script_", as.Started), Run: newScript(c.ID, script.Tools, source)})
		}
	}
}

func isRunScript(c *tools.Call) bool { return c.Builtin && c.Name == async.RunTool }

// stopScript ends a script's code, and stops its calls. It belongs in a fold.
func (t *thread) stopScript(sc *asyncScript, why string) {
	if sc.Stopped != "" || sc.isOver() {
		return
	}
	for _, c := range t.dueCallsOf(sc) {
		c.MaybeSent = c.Route != nil
	}
	for _, c := range sc.Calls {
		t.s.Sandboxes.stopCall(t.ID, c.ID)
	}
	sc.Stopped = why
	sc.Pending = nil
	sc.Run.Answers = nil
	sc.dropUnwantedCall()
}

func (t *thread) stopScripts(why string) {
	for _, sc := range t.Scripts.Open {
		t.stopScript(sc, why)
	}
}

// forked returns what a fork keeps of the scripts: enough to tell the model of their ends.
func (as *asyncScripts) forked() asyncScripts {
	kept := asyncScripts{Started: as.Started}
	for _, sc := range as.Open {
		if sc.Stopped != "" || !sc.isOver() {
			sc = &asyncScript{Name: sc.Name, Output: sc.Output, Notes: sc.Notes, Stopped: "the session was forked"}
		}
		kept.Open = append(kept.Open, sc)
	}
	return kept
}
