//go:build linux

package e2e

import (
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

const (
	rubric  = "The report has a total."
	grading = "span.outcome_evaluation_start span.outcome_evaluation_ongoing"
	graded  = "span.outcome_evaluation_end"
	thinks  = opens + " agent.thinking agent.message " + closes
)

func outcome(description string, rounds int) obj {
	return obj{"type": "user.define_outcome", "description": description, "rubric": obj{"type": "text", "content": rubric}, "max_iterations": rounds}
}

func verdict(result, explanation string) standin.Reply {
	return calls("verdict", obj{"result": result, "explanation": explanation})
}

// grades has the rig's model give graders these replies in turn, and the last from then on.
func (r *rig) grades(replies ...standin.Reply) {
	otherwise := r.respond
	var given atomic.Int64
	r.respond = func(req *standin.Request) standin.Reply {
		if slices.Contains(req.Tools, "verdict") {
			return replies[min(int(given.Add(1)), len(replies))-1]
		}
		return otherwise(req)
	}
}

// beats leaves out all but the first sign of life of each grading, since a slow machine gets more.
func beats(events items) items {
	return slices.CompactFunc(slices.Clone(events), func(a, b gjson.Result) bool { return a.Get("type").Str == b.Get("type").Str })
}

func TestWorkIsRevisedUntilItMeetsItsRubric(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	const report = "/mnt/session/outputs/report"
	r := newRig(t, standin.Answer(standin.Think("A private thought."), standin.Bash("secret=kept; echo draft >"+report)), says("It is written."))
	read := standin.Answer(standin.Bash("echo ${secret:-unset}; cat " + report))
	r.grades(read, verdict("needs_revision", "The total is missing."), read, verdict("satisfied", "It is there."))
	agentsOwn := r.respond
	r.respond = func(req *standin.Request) standin.Reply {
		if last := req.Messages[len(req.Messages)-1].Blocks; strings.Contains(last[0].Text, "The total is missing.") {
			return standin.Answer(standin.Bash("echo total $secret >>" + report))
		}
		return agentsOwn(req)
	}
	s := r.serve().session()
	defined := s.send(outcome("Write a report.", 3))[0]
	events := s.untilIdle("end_turn")
	inOrder(t, beats(events), "user.define_outcome", wakes, opens, "agent.thinking agent.tool_use", closes, "agent.tool_result", speaks, grading, graded,
		opens, "agent.tool_use", closes, "agent.tool_result", thinks, grading, graded, rests)
	equal(t, "the history", s.history().raw(), events.raw())

	id, ends := defined.Get("outcome_id").Str, events.of(graded)
	equal(t, "the verdicts", ends.each("[iteration,result,explanation]"), []string{`[0,"needs_revision","The total is missing."]`, `[1,"satisfied","It is there."]`})
	equal(t, "their starts", ends.each("outcome_evaluation_start_id"), events.of("span.outcome_evaluation_start").ids())
	has(t, r.get(s.path).Get("outcome_evaluations"), obj{"#": 1, "0.outcome_id": id, "0.result": "satisfied", "0.iteration": 1, "0.completed_at": ends[1].Get("processed_at").Str})
	var tokens int64
	for _, event := range events {
		tokens += event.Get("model_usage.output_tokens").Int()
		if event.Get("type").Str == graded {
			tokens += event.Get("usage.output_tokens").Int()
		}
	}
	has(t, r.get(s.path), obj{"usage.output_tokens": tokens})

	// The second grader has a shell and a context of its own, and sees the files.
	grader := r.lastRequest()
	equal(t, "what it found", grader.LastResults()[0].Text, "unset\ndraft\ntotal kept\n")
	contains(t, string(grader.Body), "Write a report.", rubric)
	lacks(t, string(grader.Body), "A private thought.", "The total is missing.", `"write"`, "web_fetch")
	equal(t, "its calls", r.get("/wakeful"+s.path+"/events?thread_id=grader&types=agent.tool_use").Get("data.#.name").Raw, `["bash","verdict","bash","verdict"]`)
	contains(t, r.get("/wakeful"+s.path+"/context?thread_id=grader").Get("system").Str, "You grade")
	equal(t, "the threads", len(s.threads()), 1)

	imported := r.post(importPath+r.environment(), s.export())
	has(t, imported, obj{"outcome_evaluations.0.result": "satisfied"})
	r.attach(imported.Get("id").Str).stillWorks()
}

func TestAnOutcomeEndsAtItsLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.grades(verdict("needs_revision", "No."))
	goal := outcome("Try.", 2)
	goal["rubric"] = obj{"type": "file", "file_id": r.serve().upload("rubric.md", "\ufeff"+rubric)}
	made := r.post("/v1/sessions", obj{"agent": r.agent("tester", nil), "environment_id": r.environment(), "initial_events": list{goal}})
	has(t, made, obj{"status": "running", "outcome_evaluations.0.result": "pending"})
	s := r.attach(made.Get("id").Str)
	s.stream = s.watch("0")
	events := s.untilIdle("end_turn")
	inOrder(t, beats(events), "user.define_outcome", wakes, thinks, grading, graded, thinks, grading, graded, thinks, rests)
	has(t, events[0], obj{"rubric": obj{"type": "text", "content": rubric}})
	equal(t, "the results", events.of(graded).each("result"), []string{"needs_revision", "max_iterations_reached"})

	goal["rubric"] = obj{"type": "file", "file_id": r.upload("rubric.png", "\x89PNG\x00\xff")}
	r.refuses(400, "is not text", "POST "+s.path+"/events", batch(goal))
	r.refuses(400, "max_iterations", "POST "+s.path+"/events", batch(outcome("Try.", 21)))
}

func TestAnOutcomeSurvivesACrashInEachPhase(t *testing.T) {
	t.Parallel()
	stalls := standin.Reply{Blocks: []standin.Block{standin.Say("Let me see")}, After: 1, Fault: standin.Hang}
	r := newRig(t)
	replies := []standin.Reply{stalls, says("Done."), stalls, standin.Answer(standin.Bash(gated)), verdict("needs_revision", "No."), stalls, says("Revised."), verdict("satisfied", "Yes.")}
	r.respond = standin.Sequence(replies...)
	s := r.serve().session()
	s.send(outcome("Do it.", 2))
	for _, phase := range []struct {
		requests int
		result   string
	}{{1, "running"}, {3, "evaluating"}, {4, "evaluating"}, {6, "running"}} {
		r.awaitRequests(phase.requests)
		if phase.requests == 4 {
			s.awaitFile("runs")
		}
		has(t, r.get(s.path), obj{"outcome_evaluations.0.result": phase.result})
		r.restart(syscall.SIGKILL)
		if phase.requests == 4 {
			writeFile(t, s.file("go"), "")
		}
	}
	s.stream = s.watch("0")
	events := s.untilIdle("end_turn")
	equal(t, "the results", events.of(graded).each("result"), []string{"needs_revision", "satisfied"})
	equal(t, "the gradings", len(events.of("span.outcome_evaluation_start")), 2)
	equal(t, "the runs of the grader's command", readFile(t, s.file("runs")), "ran\n")
	equal(t, "the requests", len(r.model.Requests()), len(replies))
}

func TestGradingCountsAgainstTheBudget(t *testing.T) {
	t.Parallel()
	r := newRig(t).withSettings(dear)
	r.grades(says(strings.Repeat("word ", 2000)), verdict("satisfied", "Yes."))
	s := r.serve().sessionWith(nil, nil, obj{"budget": budget(500)})
	s.send(outcome("Do it.", 1))
	events := s.untilIdle("budget_reached")
	equal(t, "the gradings begun and ended", list{len(events.of("span.outcome_evaluation_start")), len(events.of(graded)), len(r.model.Requests())}, list{1, 0, 2})
	r.post(s.path, obj{"budget": nil})
	has(t, s.untilIdle("end_turn").of(graded).last(), obj{"result": "satisfied"})
}

func TestAnInterruptOrAForkEndsAnOutcome(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	slow, _ := held(says("Let me see"))
	r.grades(slow, verdict("satisfied", "Yes."))
	s := r.serve().session()
	s.send(outcome("Do it.", 1))
	begun := s.until("span.outcome_evaluation_start").last().Get("id").Str
	r.awaitRequests(2)
	r.refuses(400, "one at a time", "POST "+s.path+"/events", batch(outcome("Another.", 1)))

	f := s.fork(obj{})
	has(t, f.history().of(graded).last(), obj{"result": "interrupted", "outcome_evaluation_start_id": begun})
	has(t, r.get(f.path), obj{"outcome_evaluations.0.result": "interrupted"})
	f.send(outcome("Another.", 1))
	has(t, f.untilIdle("end_turn").of(graded).last(), obj{"result": "satisfied"})

	s.send(interrupt)
	has(t, s.untilIdle("end_turn").of(graded).last(), obj{"result": "interrupted", "outcome_evaluation_start_id": begun})
	equal(t, "the gradings of a later turn", len(s.turn("hello").of(graded)), 0)
}
