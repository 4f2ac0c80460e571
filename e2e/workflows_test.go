//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
)

var withWorkflows = obj{"type": "multiagent_20261001"}

// workflow spells the start of a run, for a model that obeys.
func workflow(name, script string, phases ...string) string {
	return call("start_workflow", obj{"name": name, "script": script, "phases": append([]string{}, phases...)})
}

// runEvents returns the types of the workflow_run events, without that prefix.
func runEvents(events items) (types []string) {
	for _, eventType := range events.types() {
		if short, ok := strings.CutPrefix(eventType, "workflow_run."); ok {
			types = append(types, short)
		}
	}
	return types
}

func endedAs(t *testing.T, events items, result string) {
	t.Helper()
	equal(t, "how the runs ended", events.of("workflow_run.status_ended").each("result.type"), []string{result})
	equal(t, "the phases that ended", events.of("workflow_run.phase_ended").each("phase_started_id"), events.of("workflow_run.phase_started").ids())
	equal(t, "the last event of the run", runEvents(events)[len(runEvents(events))-1], "status_ended")
}

func TestAWorkflowRunsItsAgentsInPhases(t *testing.T) {
	t.Parallel()
	r := team(t)
	h := r.hook()
	h.subscribe(r.serve(), "session.thread_created", "session.thread_terminated")
	s := r.sessionWith(obj{"multiagent": obj{
		"type": "multiagent_20261001", "workflows": obj{"type": "enabled", "predefined_agents": list{r.agent("counter", nil)}},
	}}, nil, nil)
	events := s.turn(workflow("sums", `
		phase("Find")
		const {numbers} = await agent('>submit_result {"result": {"numbers": [2, 3]}}', {
			label: "finder", system: "You find.",
			schema: {type: "object", required: ["numbers"], properties: {numbers: {type: "array", items: {type: "integer"}}}},
		})
		phase("Square")
		const squares = await parallel(numbers.map((n) => () => agent("$ echo $((" + n + " * " + n + "))", {agent: "counter"})))
		return "the squares are " + squares.join(" and ")`, "Find", "Square"))
	equal(t, "the run's events", runEvents(events), strings.Fields("created status_running phase_started phase_ended phase_started phase_ended status_ended"))
	endedAs(t, events, "completed")
	contains(t, r.told(), "the squares are 4 and 9")
	equal(t, "the calls that the session shows", len(events.of("agent.tool_use")), 0)
	equal(t, "its list, against its stream", s.history().raw(), events.raw())

	listed, err := r.sdk.Beta.Sessions.Events.List(t.Context(), s.id, anthropic.BetaSessionEventListParams{Types: []anthropic.BetaManagedAgentsSessionEventType{"workflow_run.created"}})
	must(t, err)
	run := listed.Data[0].AsWorkflowRunCreated()
	equal(t, "the run", []any{len(listed.Data), run.Name, run.Phases[1].Name}, []any{1, "sums", "Square"})
	threads := s.threads()
	equal(t, "the threads' runs", threads.each("workflow_run_id"), []string{"", run.WorkflowRunID, run.WorkflowRunID, run.WorkflowRunID})
	equal(t, "the terminated", r.all(s.path+"/threads?statuses[]=terminated").ids(), threads[1:].ids())
	has(t, r.get(s.path+"/threads/"+threads[1].Get("id").Str), obj{"workflow_run_id": run.WorkflowRunID, "agent.type": "inline", "agent.system": "You find."})
	has(t, threads[2], obj{"agent.type": "agent", "agent.name": "counter"})
	for _, eventType := range []string{"session.thread_created", "session.thread_terminated"} {
		contains(t, strings.Join(threads[1:].ids(), " "), h.await(eventType, s.id).Get("session_thread_id").Str)
	}
	recalled := s.turn(call("get_events", obj{"types": list{"workflow_run.created", "workflow_run.status_ended"}}))
	contains(t, said(recalled.of("agent.tool_result")), "sums", "completed")

	imported := r.attach(r.do("POST "+importPath+r.environment(), s.export()).Get("id").Str)
	equal(t, "the imported run", imported.history().of("workflow_run.created").raw(), events.of("workflow_run.created").raw())
	equal(t, "the imported threads' runs", imported.threads().each("workflow_run_id"), threads.each("workflow_run_id"))
	imported.stillWorks()
}

func TestAWorkflowGoesOnAfterAKill(t *testing.T) {
	t.Parallel()
	r := team(t).serve()
	s := r.sessionWith(obj{"multiagent": withWorkflows}, nil, nil)
	s.send(message(workflow("tally", `
		await agent("$ echo first >>log")
		await parallel(["a", "b"].map((name) => () => agent("$ echo second >>log; touch " + name + "; until [ -e go ]; do sleep 0.02; done")))
		return (await agent("$ cat log")).split("\n").join("+")`)))
	s.awaitFile("a")
	s.awaitFile("b")
	r.restart(os.Kill)
	writeFile(t, s.file("go"), "")
	s.stream = s.watch("0")
	events := s.untilIdle("end_turn")
	endedAs(t, events, "completed")
	contains(t, r.told(), "first+second+second")
	equal(t, "the log", readFile(t, s.file("log")), "first\nsecond\nsecond\n")
	equal(t, "the agents", len(events.of("session.thread_created")), 4)
}

func TestABudgetPausesAWorkflow(t *testing.T) {
	t.Parallel()
	r := team(t).withSettings(dear).serve()
	s := r.sessionWith(obj{"multiagent": withWorkflows}, nil, obj{"budget": budget(1)})
	s.send(message(workflow("dear", `return (await agent("paid")).toUpperCase()`)))
	s.untilIdle("budget_reached")
	equal(t, "the model's requests", len(r.model.Requests()), 1)
	r.refusesFor("workflow_run_open", s.path, obj{"agent": obj{"tools": list{}}})
	r.post(s.path, obj{"budget": budget(100_000)})
	endedAs(t, s.untilIdle("end_turn"), "completed")
	contains(t, r.told(), "PAID")
	r.post(s.path, obj{"agent": obj{"tools": list{}}})
}

func TestAnInterruptPausesAWorkflowAndAnArchiveStopsIt(t *testing.T) {
	t.Parallel()
	r := team(t).serve()
	s := r.sessionWith(obj{"multiagent": withWorkflows}, nil, nil)
	command, marker := sleeper()
	s.send(message(workflow("slow", fmt.Sprintf(`phase("Wait"); await agent(%q)`, "$ "+command), "Wait")))
	eventually(t, "the command", func() bool { return running(marker) })
	eventually(t, "the end of the agent's own turn", func() bool { return s.threads()[0].Get("status").Str == "idle" })

	id, path := s.newestThread()
	r.refuses(400, "cannot be interrupted by itself", "POST "+s.path+"/events", batch(obj{"type": "user.interrupt", "session_thread_id": id}))
	r.refusesFor("workflow_run_open", path+"/archive", obj{})
	r.refusesFor("workflow_run_open", s.path+"/archive", obj{})
	r.refusesFor("workflow_run_open", s.path, obj{"agent": obj{"tools": list{}}})
	equal(t, "the status", s.status(), "running")

	s.send(interrupt)
	equal(t, "the run's events", runEvents(s.untilIdle("end_turn")), strings.Fields("created status_running phase_started status_idle"))
	equal(t, "that the command runs", running(marker), false)
	contains(t, r.cli("sessions", "workflows", s.id), "slow", "paused", "Wait")
	r.post(s.path+"/archive", nil)
	endedAs(t, s.history(), "stopped")
	has(t, r.all(path+"/events").last(), obj{"type": "session.thread_status_terminated"})
}

func TestAWorkflowsAgentsAskTheClient(t *testing.T) {
	t.Parallel()
	r := team(t).serve()
	tools := list{toolset(obj{"name": "bash", "permission_policy": alwaysAsk}), customTool("lookup")}
	s := r.sessionWith(obj{"multiagent": withWorkflows, "tools": tools}, nil, nil)
	s.send(message(workflow("asks", `return (await agent("$ echo allowed") + " " + await agent(">lookup {}")).toUpperCase()`)))
	events := s.untilIdle("requires_action")
	id, _ := s.newestThread()
	allow := confirmation(asked(events)[0], "allow")
	has(t, events.of("agent.tool_use").last(), obj{"id": asked(events)[0], "session_thread_id": id})
	s.send(allow)
	found := result(s.untilAsked()[0], "found")
	s.send(found)
	endedAs(t, s.untilIdle("end_turn"), "completed")
	contains(t, r.told(), "ALLOWED FOUND")
	equal(t, "when repeats were processed", s.send(allow, found).each("processed_at"), []string{"", ""})

	s.send(message(workflow("cut", `await parallel([() => agent("$ true"), () => agent(">lookup {}")])`)))
	events = s.untilIdle("requires_action")
	s.send(interrupt)
	s.untilIdle("end_turn")
	endedAs(t, s.turn(call("stop_workflow", obj{"run": "cut"})), "stopped")
	has(t, s.send(confirmation(events.of("agent.tool_use").ids()[0], "allow"))[0], obj{"processed_at": nil})
	r.refuses(400, "no agent can get this result", "POST "+s.path+"/events", batch(result(events.of("agent.custom_tool_use").ids()[0], "late")))
}

func TestAForkStopsAWorkflowInTheCopyOnly(t *testing.T) {
	t.Parallel()
	r := team(t).serve()
	s := r.sessionWith(obj{"multiagent": withWorkflows, "tools": list{toolset(), customTool("lookup")}}, nil, nil)
	s.send(message(workflow("survey", `phase("Ask"); return await agent(">lookup {}")`, "Ask")))
	before := s.untilIdle("requires_action")
	imported := r.attach(r.do("POST "+importPath+r.environment(), s.export()).Get("id").Str)
	for _, c := range []*session{s.fork(obj{}), s.forkAt(before.of("session.thread_created")), imported} {
		endedAs(t, c.history(), "stopped")
		equal(t, "the copy's threads", c.threads().each("status"), []string{"idle", "terminated"})
		equal(t, "the copy's turn", runEvents(c.turn("And now?")), nil)
		contains(t, r.told(), "these workflow runs have been stopped", "survey")
		r.post(c.path, obj{"agent": obj{"tools": list{}}})
	}
	s.send(result(asked(before)[0], "found"))
	after := s.untilIdle("end_turn")
	endedAs(t, slices.Concat(before, after), "completed")
	s.forkAt(after.of("workflow_run.status_ended")).turn("And now?")
	contains(t, r.told(), "forked just after a workflow run had ended")
}

func TestRunShowsAWorkflowInAFewLines(t *testing.T) {
	t.Parallel()
	r := team(t).serve()
	_, shown := r.piped("", 0, "run", "--workflows", "--model", claude,
		workflow("wide", `phase("Greet"); await parallel(Array.from({length: 30}, (_, i) => () => agent("hello", {label: "greeter " + i})))`, "Greet"))
	contains(t, shown, "workflow wide: started; phases: Greet", "workflow wide: phase 1 of 1, Greet", "agent greeter 0", "… and more", "completed after", "agents: 30 ended")
	lacks(t, shown, "greeter 29")
	has(t, r.cliJSON("sessions", "workflows", "last"), obj{"0.status": "completed", "0.agents_started": 30, "0.phases": list{"Greet"}})
}

func TestTheReviewExampleReadsEveryFile(t *testing.T) {
	t.Parallel()
	needPrograms(t, "git", "tar")
	r, dir := newRig(t).serve("--script", "../examples/scripts/review.yaml", "--scripted-delay", "0"), t.TempDir()
	for name, text := range map[string]string{"a.go": "// TODO: close it\n", "clean.go": "package clean\n", "it's/b c.py": "pass\n# FIXME\n"} {
		writeFile(t, filepath.Join(dir, name), text)
	}
	script(t, dir, `git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm code`)
	r.piped(strings.Replace(readFile(t, "../examples/review/agents.yaml"), "claude-haiku-4-5", "scripted", 1), 0, "apply", "-f", "-")
	answer, shown := r.piped("", 0, "run", "--agent", "review-lead", "--model", "scripted/review", "--dir", dir, "Review every file")
	contains(t, answer, "2 of 3 files", "a.go:1:// TODO: close it", "it's/b c.py:2:# FIXME")
	contains(t, shown, "phase 2 of 2, Review", "agents: 4 ended")
}

func TestConsoleShowsAWorkflowOnOneCard(t *testing.T) {
	t.Parallel()
	consoleShowsAWorkflow(t, 12)
}

func consoleShowsAWorkflow(t *testing.T, agents int) (*rig, *session) {
	r := team(t).serve()
	b := r.console()
	s := r.sessionWith(obj{"multiagent": withWorkflows, "tools": list{toolset(obj{"name": "bash", "permission_policy": alwaysAsk})}}, nil, obj{"title": "Review the project"})
	b.open("sessions/" + s.id)
	s.send(message(workflow("Review <b>all</b>", fmt.Sprintf(`
		phase("Read")
		await parallel(Array.from({length: %d}, (_, i) => () => agent("fine", {label: "src/file" + i + ".go"})))
		phase("Test")
		await agent("$ true", {label: "<img src=x> tester"})
		phase("Report")`, agents-1), "Read", "Test", "Report")))
	s.untilAsked()
	b.see("Review <b>all</b>", fmt.Sprintf("%d ended", agents-1), "1 waiting", "not started", "from <img src=x> tester")
	equal(t, "the cards, agents, tabs and markup in the page",
		b.eval(`() => [".run", ".run li a", ".tabs a", ".run img, .run h2 b"].map((s) => document.querySelectorAll(s).length).join()`).Str, "1,1,0,0")
	b.look("workflow")
	b.click("Approve")
	b.see("completed")
	b.click("All agents")
	b.look("workflow-agents")
	b.fill("Filter", "file7.")
	b.await(`() => document.querySelectorAll("dialog li").length === 1`)
	b.click("src/file7.go")
	b.await(`() => document.querySelector(".tabs [aria-current]")?.textContent === "src/file7.go terminated"`)
	return r, s
}
