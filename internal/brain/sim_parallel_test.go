package brain

import (
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// maxTogether is the limit that the manual states.
const maxTogether = 8

// mostlyReads picks a call for a reply whose calls can mostly run together.
func (w *world) mostlyReads(coordinates bool) (name, input string) {
	switch n := w.IntN(8); {
	case n == 0:
		return w.call(coordinates)
	case n < 3:
		return session.WebFetch, "{}"
	case len(w.boxes) > 1:
		return "read", w.oneOf(`{"hand":"main"}`, `{"hand":"other"}`)
	}
	return "read", "{}"
}

// repliesIn returns the calls of each reply in one thread's log.
func repliesIn(log []session.Entry) (replies [][]session.Entry) {
	inReply := false
	for _, e := range log {
		switch e = session.Listed(e); e.Type {
		case session.RequestStart:
			replies = append(replies, nil)
			inReply = true
		case session.RequestEnd:
			inReply = false
		case session.AgentToolUse, session.AgentMCPToolUse, session.AgentCustomToolUse:
			if inReply && !isScriptCall(e) {
				replies[len(replies)-1] = append(replies[len(replies)-1], e)
			}
		}
	}
	return replies
}

func onClient(call session.Entry) bool {
	return call.Type == session.AgentCustomToolUse || gjson.GetBytes(call.Private, "worker").Bool()
}

func onlyReads(call session.Entry) bool {
	return slices.Contains([]string{"read", "read@main", "read@other", session.WebFetch}, gjson.GetBytes(call.Body, "name").Str)
}

// resultAt returns the position of a call's result in a log, or -1.
func resultAt(log []session.Entry, call string) int {
	for i, e := range slices.Backward(log) {
		if e.ID == call {
			break
		}
		if id, _, isResult := resultOf(session.Listed(e)); isResult && id == call {
			return i
		}
	}
	return -1
}

// permissionOf returns the last word on whether a call may run.
func permissionOf(log []session.Entry, call session.Entry) string {
	for _, e := range log {
		if e.Type == session.UserToolConfirmation && projection.AnsweredCall(e) == call.ID {
			return wire.As[session.Confirmation](e.Body).Result
		}
	}
	return wire.As[session.ToolUse](call.Body).Permission
}

// checkMayOverlap holds a call that is about to begin against the open calls ahead of it in its reply or its script.
func (w *world) checkMayOverlap(id string) {
	isThis := func(e session.Entry) bool { return session.Listed(e).ID == id }
	at := slices.IndexFunc(w.log, isThis)
	if at < 0 {
		return
	}
	log := w.threadLog(w.log[at].Thread)
	for _, calls := range slices.AppendSeq(repliesIn(log), maps.Values(callsOfScripts(log))) {
		for _, ahead := range calls[:max(slices.IndexFunc(calls, isThis), 0)] {
			if resultAt(log, ahead.ID) >= 0 {
				continue
			}
			switch permission := permissionOf(log, ahead); {
			case permission == session.Ask:
				w.violate("call %s began while %s awaits confirmation", id, ahead.ID)
			case permission == session.Deny, onClient(ahead):
			case !onlyReads(ahead) || !onlyReads(w.log[at]):
				w.violate("call %s began before %s had its result", id, ahead.ID)
			}
		}
	}
}

// checkResultOrder requires that the results of the calls that the server runs are in the order of the calls.
func (w *world) checkResultOrder(log []session.Entry) {
	lists := repliesIn(log)
	ofScripts := callsOfScripts(log)
	for _, script := range slices.Sorted(maps.Keys(ofScripts)) {
		if !wasEnded(log, script) {
			lists = append(lists, ofScripts[script])
		}
	}
	for _, calls := range lists {
		last := -1
		for _, call := range slices.DeleteFunc(calls, onClient) {
			at := resultAt(log, call.ID)
			if at >= 0 && at < last {
				w.violate("the result of %s is logged before that of a call ahead of it", call.ID)
			}
			last = max(last, at)
		}
	}
}

// isClosed reports whether the log has a call's result. A setup call has a slot in a thread that has had scripts.
func (w *world) isClosed(call string) bool {
	return resultAt(w.log, call) >= 0 || slices.ContainsFunc(w.log, func(e session.Entry) bool {
		return e.Type == session.SetupFinished && gjson.GetBytes(e.Private, "id").Str == call
	})
}

// checkCaller requires that a new call does not make the guest drop a result that the log
// lacks. It returns the call's slot.
func (w *world) checkCaller(call *simEffect, box *simSandbox) int {
	slot := call.Execute.Slot
	if w.flaw == sharedCaller {
		slot = min(slot, 1)
	}
	for _, r := range box.runs {
		if slot != 0 && r.slot == slot && r.thread == call.Thread && r.id != call.ID && !w.isClosed(r.id) {
			w.violate("call %s comes from the caller of %s, whose result is not logged", call.ID, r.id)
		}
	}
	return slot
}

// checkLimitOfEachScript holds one thread's reads against the limit, which each of its scripts has to itself.
func (w *world) checkLimitOfEachScript(together []harness.Action) {
	counts := map[string]int{}
	for _, e := range w.log {
		if slices.ContainsFunc(together, func(a harness.Action) bool { return a.ID == e.ID }) {
			counts[scriptOf(e)]++
			if counts[scriptOf(e)] > maxTogether {
				w.violate("one reply or script has more than %d calls under way", maxTogether)
			}
		}
	}
}

// checkTogether holds the reads that a step has for each thread against the limit.
func (w *world) checkTogether(actions []harness.Action) {
	reads := map[string][]harness.Action{}
	for _, a := range actions {
		if a.Execute != nil && a.Execute.Slot != 0 || a.Invoke != nil && a.Invoke.Name == session.WebFetch {
			reads[a.Thread] = append(reads[a.Thread], a)
		}
	}
	for _, together := range reads {
		if len(together) > maxTogether {
			w.checkLimitOfEachScript(together)
		}
		first := together[0]
		for _, a := range together[1:] {
			switch {
			case a.Execute == nil:
			case first.Execute == nil:
				w.seen["fetch beside a read"]++
			case first.Execute.Sandbox == a.Execute.Sandbox:
				w.seen["reads together"]++
			default:
				w.seen["reads on two hands"]++
			}
		}
	}
}
