package brain

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// checkMayRun holds a call that is about to begin against the log.
func (w *world) checkMayRun(id string) {
	allowed := false
	for _, e := range w.log {
		switch {
		case e.ID == id:
			allowed = wire.As[session.ToolUse](e.Body).Permission == session.Allow || e.Type == session.OperatorCall
		case e.Type == session.UserToolConfirmation && projection.AnsweredCall(e) == id:
			allowed = wire.As[session.Confirmation](e.Body).Result == session.Allow
		}
	}
	if !allowed {
		w.violate("call %s ran, though the log does not allow it", id)
	}
	w.checkMayOverlap(id)
}

// checkHand requires that a call runs where it was meant to, and that its thread may use that hand.
func (w *world) checkHand(call *simEffect, box *simSandbox) {
	if box.Name != wire.MainHand {
		w.note("call on another hand")
	}
	for _, e := range w.log {
		if e.ID != call.ID && e.Type != session.ThreadCreated {
			continue
		}
		named, passed := gjson.GetBytes(e.Body, "input.hand").Str, wire.As[wire.Spawned](e.Private).Hands
		switch {
		case e.ID == call.ID && (named != "" && named != box.Name || box.Worker || bytes.Contains(call.Execute.Input, []byte("hand"))):
			w.violate("call %s ran on %s, with %s", e.ID, box.Name, call.Execute.Input)
		case e.Type == session.ThreadCreated && wire.As[session.Thread](e.Body).ThreadID == call.Thread && passed != nil && !slices.Contains(passed, box.Sandbox):
			w.violate("call %s ran on %s, which its thread was not given", call.ID, box.Name)
		}
	}
}

// checkSavedFirst requires that a lone thread's call begins with all earlier ones saved,
// unless a save or the sandbox has failed since the last checkpoint.
func (w *world) checkSavedFirst(call *simEffect, box *simSandbox) {
	excused := w.seen["child"] > 0 || w.seen["operator's call"] > 0 || call.Execute.Slot != 0 && w.scriptsHaveOverlapped()
	failed := false
	for _, e := range w.log {
		isFailure := e.Type == session.CheckpointFailed || e.Type == session.SandboxFailed
		if (isFailure || e.Type == session.CheckpointSaved) && gjson.GetBytes(e.Private, "sandbox").Str == box.Sandbox {
			failed = isFailure
		}
	}
	if !excused && !failed && !maps.Equal(box.tenant, box.checkpoint) {
		w.violate("call %s began with %v in the workspace, and %v saved", call.ID, box.tenant, box.checkpoint)
	}
}

// checkOver requires that a call is not still running when its result is logged.
func (w *world) checkOver(e session.Entry) {
	id, data, isResult := resultOf(e)
	if isResult && bytes.Contains(data, []byte("It has changed nothing")) && w.effects[id] == 0 {
		return // a read may be left to end by itself
	}
	for _, box := range w.boxes {
		if isResult && slices.ContainsFunc(box.runs, func(r *simRun) bool { return r.result == nil && r.id == id }) {
			w.violate("%s closes a call that runs on", e.ID)
		}
	}
}

func resultOf(e session.Entry) (call string, data []byte, ok bool) {
	switch e.Type {
	case session.AgentToolResult, session.AgentMCPToolResult, session.UserToolResult, session.UserCustomToolResult:
		return projection.AnsweredCall(e), e.Body, true
	case session.OperatorResult:
		return wire.As[wire.OperatorResult](e.Private).ID, e.Private, true
	}
	return "", nil, false
}

func (w *world) checkBudget(e session.Entry) {
	if e.Type == session.RequestStart && w.head.Capped() {
		w.violate("request %s began past the budget", e.ID)
	}
}

var lostCalls = regexp.MustCompile(`lacks any changes made by the last (\d+) call`)

// checkLosses requires that a thread hears of every change of its own that has
// vanished, with the first result that could show it or, if that came from an
// instance already replaced, the next.
func (w *world) checkLosses(log []session.Entry, box *simSandbox) {
	var believed []string // the calls whose changes the model takes to be there
	var untold int
	overlaps := overlapping(log)
	for _, e := range log {
		id := projection.AnsweredCall(e)
		found, ran := box.found[id]
		if e.Type != session.AgentToolResult || e.Private == nil || !ran {
			continue
		}
		kept := slices.DeleteFunc(slices.Clone(believed), func(earlier string) bool { return !found[earlier] && !overlaps[id][earlier] })
		told := 0
		if match := lostCalls.FindSubmatch(e.Body); match != nil {
			told, _ = strconv.Atoi(string(match[1]))
			w.seen["loss told"]++
		}
		untold += len(believed) - len(kept)
		if !w.late(e, box) {
			if told < untold {
				w.violate("%s tells of %d lost calls, and there are %d", e.ID, told, untold)
			}
			untold = 0
		}
		believed = kept
		if w.effects[id] > 0 {
			believed = append(believed, id)
		}
	}
}

// late reports whether the log had given up a result's instance before it came.
func (w *world) late(result session.Entry, box *simSandbox) bool {
	instance := gjson.GetBytes(result.Private, "instance").Str
	for _, e := range slices.Backward(w.log[:result.Seq]) {
		switch data := gjson.ParseBytes(e.Private); {
		case data.Get("sandbox").Str != box.Sandbox:
		case e.Type == session.SandboxStarted:
			return data.Get("instance").Str != instance
		case e.Type == session.SandboxFailed && data.Get("lost").Str == instance, e.Type == session.HandDetached:
			return true
		}
	}
	return false
}

// checkLog holds a settled session against what the world saw happen.
func (w *world) checkLog() {
	threads := []string{""}
	for _, e := range w.log {
		if e.Type == session.ThreadCreated {
			threads = append(threads, wire.As[session.Thread](e.Body).ThreadID)
		}
	}
	for _, thread := range threads {
		log := w.threadLog(thread)
		w.checkInput(thread, log)
		w.checkCalls(log)
		w.checkOrder(log)
		w.checkResultOrder(log)
		w.checkJudgements(log)
		w.checkScriptJudgements(log)
		w.checkScripts(log)
		if !w.isRunThread(thread) {
			w.checkMail(thread, log)
		}
		for _, box := range w.boxes {
			w.checkLosses(log, box)
		}
	}
	w.checkCalls(slices.DeleteFunc(slices.Clone(w.log), func(e session.Entry) bool {
		return e.Type != session.OperatorCall && e.Thread != harness.Operator
	}))
	w.checkStatus()
	w.checkInterrupts()
	w.checkOutcomes()
	w.checkRuns()

	var said []byte
	for _, e := range w.threadLog("") {
		if e.Type == session.UserMessage || e.Type == session.AgentMessage {
			said = e.Body
		}
	}
	if w.head.Status != session.Idle || w.needsBrain || !bytes.Contains(said, []byte(lastWord)) {
		w.violate("the last message got no answer; the session is %s", w.head.Status)
	}
	for _, box := range w.boxes {
		w.checkSaved(box)
	}
}

func (w *world) checkSaved(box *simSandbox) {
	saved := true
	for _, e := range w.log {
		if (e.Type == session.CheckpointSaved || e.Type == session.CheckpointFailed) && gjson.GetBytes(e.Private, "sandbox").Str == box.Sandbox {
			saved = e.Type == session.CheckpointSaved
		}
	}
	if saved && box.instance.Files != "" && !maps.Equal(box.tenant, box.checkpoint) {
		w.violate("the last checkpoint of %s holds %v, and the workspace %v", box.Name, box.checkpoint, box.tenant)
	}
}

func archived(log []session.Entry) bool {
	return len(log) > 0 && log[len(log)-1].Type == session.ThreadTerminated
}

func (w *world) checkInput(thread string, log []session.Entry) {
	shown := map[string]int{}
	lastQueued := -1
	for _, e := range log {
		shown[e.ID]++
		sent := slices.IndexFunc(w.acked, func(a session.Entry) bool { return a.ID == e.ID })
		if sent >= 0 && (e.Type == session.UserMessage || e.Type == session.UserInterrupt) {
			if sent < lastQueued {
				w.violate("%s was taken up out of order", e.ID)
			}
			lastQueued = sent
		}
	}
	for _, e := range w.acked {
		if e.Thread == thread && shown[e.ID] != 1 && !archived(log) {
			w.violate("the acknowledged event %s is in the history %d times", e.ID, shown[e.ID])
		}
	}
}

const unknown = "outcome of this call is unknown"

// checkCalls requires one result for each call, and that it tells the truth.
func (w *world) checkCalls(log []session.Entry) {
	open := map[string]string{} // tool names
	own := map[string]bool{}    // the open calls that no script has made
	for _, e := range log {
		switch e = session.Listed(e); e.Type {
		case session.AgentToolUse, session.AgentMCPToolUse, session.AgentCustomToolUse:
			open[e.ID] = wire.As[session.ToolUse](e.Body).Name
			w.checkPublished(e)
			if !isScriptCall(e) {
				own[e.ID] = true
			}
		case session.OperatorCall:
			if log[0].Type != session.Created {
				open[e.ID] = "bash"
			}
		case session.RequestStart:
			if len(own) > 0 {
				w.violate("request %s began with open calls %v", e.ID, own)
			}
		}
		id, data, isResult := resultOf(e)
		name, ok := open[id]
		if !isResult {
			continue
		}
		delete(open, id)
		delete(own, id)
		switch ran := w.effects[id] > 0; {
		case !ok:
			w.violate("call %s has a second result", id)
		case bytes.Contains(data, []byte(unknown)):
			w.seen["outcome unknown"]++
		case !changes.MatchString(name) || e.Type == session.UserToolResult:
		case ran == bytes.Contains(data, []byte("did not run")):
			w.violate("call %s ran: %v, but its result is %s", id, ran, data)
		}
	}
	if len(open) > 0 && !archived(log) {
		w.violate("calls %v have no result", open)
	}
}

var changes = regexp.MustCompile(`^(bash|write|edit|post|no such)`)

// checkPublished requires that a worker, which runs every call whose name it
// knows, sees all of its own and no others.
func (w *world) checkPublished(e session.Entry) {
	use, workers := wire.As[session.ToolUse](e.Body), gjson.GetBytes(e.Private, "worker").Bool()
	known := slices.Contains(session.StandardTools, use.Name) && use.Permission != session.Deny && e.Thread != session.GraderThread
	known = known && use.Name != session.WebFetch // which is the server's
	if w.head.Worker() != nil && known != workers || (workers || use.Permission == session.Ask) && e.Thread != "" && !e.Surfaced {
		w.violate("call %s is published as %s", e.ID, e.Body)
	}
}
