package brain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/brain/scripts"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

var workflowHazards = []string{
	"run completed", "run stopped", "run program_error", "run timeout_error", "run continued", "run capped",
	"run's agent answered", "run's agent failed", "run's agent retried", "run's value", "run's agent asks",
}

// planners are the coordinators, with workflows that may use the same agents.
var planners = func() (agents []wire.SessionAgent) {
	for _, agent := range coordinators {
		agent.Multiagent = new(*agent.Multiagent)
		agent.Multiagent.Workflows = agent.Multiagent.Subagents
		agents = append(agents, agent)
	}
	return agents
}()

var simPlans = []string{
	`phase("one"); const a = await agent("a"); phase("two"); return [a, await agent("b", {agent: "helper"})]`,
	`phase("one"); return await parallel([() => agent("a"), () => agent("b", {schema: {type: "integer"}}), () => agent("c", {agent: "none"})])`,
	`return await pipeline([1, 2], () => agent("a", {schema: {type: "integer"}}), (n) => { phase("two"); return agent("b" + n) })`,
	`return await Promise.race([agent("a"), agent("b")])`,
	`phase("one"); agent("a"); await agent("b"); throw new Error("no")`,
	`await agent(`,
}

func calling(id, name string, input any) *model.Reply {
	return &model.Reply{Stop: model.CallTools, Content: []model.Block{{Type: model.ToolUse, ID: id, Name: name, Input: wire.JSON(input)}}}
}

// workflowReply returns a reply that manages a run or hands in a value, or nil for any other.
func (w *world) workflowReply(request *standin.Request) *model.Reply {
	type object = map[string]any
	owesValue := slices.Contains(request.Tools, wire.SubmitResultTool) && !slices.Contains(request.Tools, wire.SendToParentTool)
	if owesValue && w.IntN(3) > 0 {
		return calling(w.newID("toolu_"), wire.SubmitResultTool, object{"result": []any{1, 2, "three"}[w.IntN(3)]})
	}
	if !slices.Contains(request.Tools, wire.StartWorkflowTool) {
		return nil
	}
	runs := w.head.Runs
	paused := slices.IndexFunc(runs, func(r projection.Run) bool { return !r.Running })
	switch {
	case paused >= 0 && (w.calm || w.IntN(2) == 0):
		return calling(w.newID("toolu_"), wire.ContinueWorkflowTool, object{"run": runs[paused].ID})
	case w.calm:
	case len(runs) > 0 && w.IntN(5) == 0:
		return calling(w.newID("toolu_"), w.oneOf(wire.StopWorkflowTool, wire.CheckWorkflowTool), object{"run": runs[0].ID})
	case w.IntN(2+4*len(runs)) == 0, len(runs) == 0 && w.favours(onRuns):
		plan := object{"name": "run", "script": w.oneOf(simPlans...), "phases": []string{"one", "two"}, "lifetime_seconds": []int{60, 86400, 86400}[w.IntN(3)]}
		return calling(w.newID("toolu_"), wire.StartWorkflowTool, plan)
	}
	return nil
}

// isForRun reports whether an action evaluates a script, or waits for the end of a run's lifetime.
func isForRun(a harness.Action) bool {
	return a.Evaluate != nil || strings.HasPrefix(a.ID, "lifetime ")
}

// runSteps carries out such an action. A script is replayed from its start each time, as after a crash.
func (e *simEffect) runSteps(w *world) []func() {
	switch {
	case e.Evaluate != nil:
		return []func(){func() { e.outcome = &harness.Outcome{Progress: scripts.Replay(*e.Evaluate)} }}
	case w.now.Before(e.Wait.Until):
		return nil
	}
	return []func(){func() { e.outcome = &harness.Outcome{} }}
}

// A simRunRecord is what the log has said of one workflow run.
type simRunRecord struct {
	status      string // the type of its last status event
	interrupted bool
	failed      bool
	asked       map[int64]int // for each request, how often it has been answered
	threads     int
	reports     int
}

// checkRuns requires the order of runs' events that clients rely on, their effects on the
// session, and that each agent() is answered at most once.
func (w *world) checkRuns() {
	var state projection.State
	records := map[string]*simRunRecord{}
	for _, e := range w.log {
		if e.Type == session.RunCreated {
			records[wire.As[session.Run](e.Body).RunID] = &simRunRecord{asked: map[int64]int{}}
		}
		if !w.fitsRuns(e, &state, records) {
			w.violate("%s %s is out of place among the runs", e.ID, e.Type)
		}
		state.Apply(e)
	}
	for _, e := range w.log {
		if id := wire.As[session.Run](e.Body).RunID; e.Type == session.RunCreated && records[id].reports != 1 {
			w.violate("the run %s was reported %d times, and its last status is %s", id, records[id].reports, records[id].status)
		}
	}
}

func (w *world) fitsRuns(e session.Entry, state *projection.State, records map[string]*simRunRecord) bool {
	switch event, _ := session.Unqueue(e); {
	case e.Type == session.Queued && event.Type == session.UserInterrupt && wire.As[session.Interrupt](event.Body).ThreadID == "":
		for _, r := range records {
			r.interrupted = true
		}
	case e.Type == session.EvaluationStart:
		return len(state.Runs) == 0
	case e.Type == session.StatusIdle && wire.As[session.Stop](e.Body).Reason.Type != session.RequiresAction:
		return !slices.ContainsFunc(state.Runs, func(r projection.Run) bool { return r.Running })
	case e.Type == session.Note && gjson.GetBytes(e.Private, "ended_run").Exists():
		r := records[gjson.GetBytes(e.Private, "ended_run").Str]
		r.reports++
		return r.status == session.RunEnded
	case e.Type == session.AgentToolUse && strings.HasSuffix(gjson.GetBytes(e.Body, "name").Str, "_workflow"):
		return false
	}
	if t := state.Thread(e.Thread); t != nil && t.Run != "" {
		if e.Type == session.ThreadIdle && wire.As[session.Stop](e.Body).Reason.Type == session.RequiresAction {
			w.seen["run's agent asks"]++
		}
		return e.Type != session.RequestStart || !records[t.Run].interrupted
	}
	for _, id := range []string{wire.As[session.Run](e.Body).RunID, wire.As[session.Run](e.Private).RunID, gjson.GetBytes(e.Private, "script").Str} {
		if r := records[id]; r != nil && e.Type != session.RunCreated {
			return state.Run(id) != nil && w.fitsRun(e, state, state.Run(id), r)
		}
	}
	return true
}

// fitsRun follows an entry that is about one open run.
func (w *world) fitsRun(e session.Entry, state *projection.State, run *projection.Run, r *simRunRecord) bool {
	switch e.Type {
	case session.RunRunning, session.RunIdle:
		before := r.status
		r.status = e.Type
		if e.Type == session.RunIdle && !r.interrupted {
			w.seen["run capped"]++
			return before != e.Type && state.Capped()
		}
		return before != e.Type && (e.Type == session.RunIdle || state.Status == session.Running)
	case session.RunContinued:
		w.seen["run continued"]++
		r.interrupted = false
	case session.ScriptAdvanced:
		for _, request := range gjson.GetBytes(e.Private, `requests.#(name=="agent")#.number`).Array() {
			if _, again := r.asked[request.Int()]; again {
				return false
			}
			r.asked[request.Int()] = 0
		}
	case session.ThreadCreated:
		r.threads++
		if r.threads > len(r.asked) {
			w.seen["run's agent retried"]++
		}
		return run.Running && !r.interrupted && r.threads <= 2*len(r.asked)
	case session.RunAnswered:
		answer := gjson.ParseBytes(e.Private)
		answers, asked := r.asked[answer.Get("request").Int()]
		r.asked[answer.Get("request").Int()]++
		w.seen[map[gjson.Type]string{gjson.Null: "run's agent failed", gjson.String: "run's agent answered", gjson.Number: "run's value"}[answer.Get("value").Type]]++
		return asked && answers == 0 && answer.Get("value").Str != "three"
	case session.PhaseStarted:
		return len(run.Phases) == 0
	case session.PhaseEnded:
		return len(run.Phases) == 1 && run.Phases[0].StartID == wire.As[session.PhaseChange](e.Body).StartID
	case session.RunFailed:
		r.failed = true
	case session.RunEnded:
		r.status = e.Type
		result := wire.As[session.RunEnd](e.Body).Result
		how := result.Type
		if result.Error != nil {
			how = result.Error.Type
		}
		w.seen[fmt.Sprint("run ", how)]++
		hasThreads := slices.ContainsFunc(state.Threads, func(t projection.Thread) bool { return t.Run == run.ID })
		return len(run.Phases) == 0 && !hasThreads && r.failed == (result.Error != nil)
	}
	return true
}

// isRunThread reports whether a workflow run has created a thread.
func (w *world) isRunThread(id string) bool {
	return slices.ContainsFunc(w.log, func(e session.Entry) bool {
		if e.Type != session.ThreadCreated {
			return false
		}
		created := wire.As[session.NewThread](e.Body)
		return created.ThreadID == id && created.WorkflowRunID != nil
	})
}
