//go:build linux

package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// evidence is all that a trial saw. Judging it does no I/O.
type evidence struct {
	kills    []kill
	records  []*record
	listed   []string // the sessions that the server lists after all were deleted
	refusals []*standin.Error
}

// A record is what one session's client was told, and what its sandbox did.
type record struct {
	id      string
	program bool  // its harness is an agent program
	failure error // why the client could not see it through

	acknowledged []gjson.Result
	streamed     []gjson.Result
	history      []gjson.Result
	effects      []string // in all of its sandboxes
	sandboxKills []int    // for each, how many events had been streamed by then
	moves        int      // how often the node with its sandbox went away for long

	lost                  bool     // its sandbox was removed at the end, so workspace is from a checkpoint
	beforeLoss, workspace []string // the effects in its workspace until then, and in the end

	hand                             hand
	deleted, folderLeft, processLeft bool
}

func idOf(event gjson.Result) string   { return event.Get("id").Str }
func typeOf(event gjson.Result) string { return event.Get("type").Str }
func textOf(event gjson.Result) string { return event.Get("content.0.text").Str }

// A reportFunc notes one violation.
type reportFunc func(format string, args ...any)

// check returns the violations.
func (e *evidence) check() (violations []string) {
	for _, refusal := range e.refusals {
		violations = append(violations, "the model service refused a request: "+refusal.Error())
	}
	for _, id := range e.listed {
		if !slices.ContainsFunc(e.records, func(r *record) bool { return r.id == id && !r.deleted }) {
			violations = append(violations, id+": is listed, though it was deleted or never acknowledged")
		}
	}
	for _, r := range e.records {
		complain := func(format string, args ...any) {
			violations = append(violations, r.id+": "+fmt.Sprintf(format, args...))
		}
		r.checkEnd(complain)
		r.checkInput(complain)
		r.checkStream(complain)
		r.checkResults(complain)
		r.checkFailures(complain)
		r.checkHogs(complain)
		r.checkEffects(complain)
		r.checkRestore(complain)
		r.checkProgram(complain)
	}
	return violations
}

func (r *record) checkEnd(complain reportFunc) {
	if r.failure != nil {
		complain("did not settle: %v", r.failure)
	}
	if r.folderLeft {
		complain("its folder is left")
	}
	if r.processLeft {
		complain("its sandbox's process %d is left", r.hand.PID)
	}
}

// checkInput finds duplicated input. Clients retry each request until it is answered, so a
// user event that no client saw acknowledged is a duplicate.
func (r *record) checkInput(complain reportFunc) {
	logged := map[string]int{}
	for _, event := range r.history {
		logged[idOf(event)]++
		if logged[idOf(event)] > 1 {
			complain("%s is doubled in the history", idOf(event))
		}
		if !strings.HasPrefix(typeOf(event), "user.") {
			continue
		}
		i := slices.IndexFunc(r.acknowledged, func(ack gjson.Result) bool { return idOf(ack) == idOf(event) })
		if i < 0 {
			complain("%s was never acknowledged, so it is doubled: %s", idOf(event), event.Raw)
		} else if ack := r.acknowledged[i]; typeOf(ack) != typeOf(event) || textOf(ack) != textOf(event) {
			complain("%s has changed since it was acknowledged: %s", idOf(event), event.Raw)
		}
	}
	for _, ack := range r.acknowledged {
		if logged[idOf(ack)] == 0 {
			complain("an acknowledged event is lost: %s", ack.Raw)
		}
	}
}

func (r *record) checkStream(complain reportFunc) {
	for i := range min(len(r.streamed), len(r.history)) {
		if r.streamed[i].Raw != r.history[i].Raw {
			complain("the stream showed %s where the history has %s", r.streamed[i].Raw, r.history[i].Raw)
			return
		}
	}
	if len(r.streamed) != len(r.history) {
		complain("the stream showed %d events and the history has %d", len(r.streamed), len(r.history))
	}
}

func isCall(event gjson.Result) bool {
	return typeOf(event) == "agent.tool_use" || typeOf(event) == "agent.custom_tool_use"
}

// results returns the results by the id of their call.
func (r *record) results() map[string][]gjson.Result {
	results := map[string][]gjson.Result{}
	for _, event := range r.history {
		if t := typeOf(event); t == "agent.tool_result" || t == "user.custom_tool_result" {
			call := event.Get("tool_use_id").Str + event.Get("custom_tool_use_id").Str
			results[call] = append(results[call], event)
		}
	}
	return results
}

func (r *record) checkResults(complain reportFunc) {
	results := r.results()
	for _, event := range r.history {
		if !isCall(event) {
			continue
		}
		if n := len(results[idOf(event)]); n != 1 {
			complain("the call %s has %d results", idOf(event), n)
		}
		delete(results, idOf(event))
	}
	for id := range results {
		complain("there is a result for %s, which is no call", id)
	}
}

func isUnknown(event gjson.Result) bool {
	return typeOf(event) == "agent.tool_result" && strings.Contains(textOf(event), "The outcome of this call is unknown")
}

// byTheUser reports whether the failed call at a position in the history was denied or
// interrupted by the user.
func (r *record) byTheUser(place int) bool {
	result := r.history[place]
	if isUnknown(result) {
		return false
	}
	denied := slices.ContainsFunc(r.acknowledged, func(ack gjson.Result) bool {
		return ack.Get("result").Str == "deny" && ack.Get("tool_use_id").Str == result.Get("tool_use_id").Str
	})
	rest := r.history[place:]
	if end := slices.IndexFunc(rest, endsTurn); end >= 0 {
		rest = rest[:end]
	}
	return denied || strings.Contains(result.Get("content").Raw, "interrupted") && slices.ContainsFunc(rest, ofType("user.interrupt"))
}

// checkFailures checks that each failed call has a cause. A call may fail because the user
// stopped it, because it is a hog, or because its sandbox was killed, which costs one call at
// most. Killing the server costs no call, unless another node takes over: then one result may
// be unknown.
func (r *record) checkFailures(complain reportFunc) {
	kills, moves := r.sandboxKills, r.moves
	hogs := r.hogs()
	for i, event := range r.history {
		switch {
		case typeOf(event) != "agent.tool_result" || !event.Get("is_error").Bool() || r.byTheUser(i):
		case hogs[event.Get("tool_use_id").Str].wasStopped(event):
		case len(kills) > 0 && kills[0] <= i:
			kills = kills[1:]
		case moves > 0 && isUnknown(event):
			moves--
		default:
			complain("a call failed with no sandbox killed: %s", event.Raw)
		}
	}
}

var markPattern = regexp.MustCompile(`mark\d+`)

func (r *record) checkRestore(complain reportFunc) {
	if r.lost && !slices.Equal(r.workspace, r.beforeLoss) {
		complain("its checkpoint has the effects %v, and its sandbox had %v", r.workspace, r.beforeLoss)
	}
}

// checkProgram checks that no kill of the server has disturbed an agent program. It is started
// again only for a lost sandbox, and otherwise shows each reply of the model as one message.
func (r *record) checkProgram(complain reportFunc) {
	if !r.program {
		return
	}
	losses := len(r.sandboxKills) + r.moves
	if r.lost {
		losses++
	}
	restarts := count(r.history, func(e gjson.Result) bool { return strings.Contains(e.Get("error.message").Str, "started again") })
	if restarts > losses {
		complain("its program was started again %d times, for %d lost sandboxes", restarts, losses)
	}
	replies := count(r.history, func(e gjson.Result) bool { return typeOf(e) == "span.model_request_end" && !e.Get("is_error").Bool() })
	messages := count(r.history, ofType("agent.message"))
	mayLack := losses + count(r.history, ofType("user.interrupt"))
	if messages > replies || messages < replies-mayLack {
		complain("its program shows %d messages for %d replies", messages, replies)
	}
}

func (r *record) checkEffects(complain reportFunc) {
	times := map[string]int{}
	for _, line := range r.effects {
		times[line]++
		if times[line] == 2 {
			complain("the effect %s happened twice", line)
		}
	}
	results := r.results()
	for _, call := range r.history {
		mark := markPattern.FindString(call.Get("input.command").Str)
		if mark == "" {
			continue
		}
		for _, result := range results[idOf(call)] {
			switch succeeded := !result.Get("is_error").Bool(); {
			case succeeded && (times[mark] == 0 || times[mark+ended] == 0):
				complain("the call %s succeeded without its effect %s", idOf(call), mark)
			case succeeded && textOf(result) != mark+"\n"+mark+ended+"\n":
				complain("the call that prints %s has the wrong output: %s", mark, result.Raw)
			case times[mark] > 0 && strings.Contains(textOf(result), "did not run"):
				complain("the effect %s happened though its call is said not to have run: %s", mark, result.Raw)
			}
		}
		delete(times, mark)
		delete(times, mark+ended)
	}
	for line := range times {
		complain("the effect %s belongs to no logged call", line)
	}
}
