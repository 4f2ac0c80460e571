//go:build linux

package e2e

import (
	"os"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/mcptest"
)

var withAsyncTools = obj{"async_tools": obj{"type": "enabled"}}

// runScript spells the start of a script, for a model that obeys.
func runScript(source string) string { return call("run_script", obj{"script": source}) }

const gatedCommand = "echo once >>log; touch begun; until [ -e go ]; do sleep 0.02; done"

func TestAModelReadsOnlyWhatItsScriptPrints(t *testing.T) {
	t.Parallel()
	r := team(t)
	server := r.mcpServer(mcptest.Options{})
	r.serve()
	s := r.sessionWith(withMCP("docs", server.URL), nil, withAsyncTools)
	has(t, r.get(s.path), obj{"async_tools.type": "enabled"})
	events := s.turn(runScript(`
		const [numbers, echoed] = await Promise.all([tools.bash({command: "seq 77000 77999"}), tools.mcp__docs__echo({n: 21})])
		const failure = await tools.read({file_path: "absent"}).catch(() => "was " + "caught")
		console.log(numbers.trim().split("\n").length + " lines", JSON.parse(echoed).n * 2, failure)`))
	equal(t, "the calls that clients see", events.of("agent.tool_use").each("name"), []string{"bash", "read"})
	contains(t, events.of("agent.tool_result").texts()[0], "77500")
	contains(t, r.told(), "1000 lines 42 was caught", "script_1 has finished", "tools.mcp__docs__echo")
	lacks(t, r.told(), "77500")
	equal(t, "the model's requests", len(r.model.Requests()), 2)
	equal(t, "the tools", r.lastRequest().Tools, []string{"run_script", "list_scripts", "end_script", "get_events"})

	equal(t, "the events of a direct call", len(s.turn(call("bash", obj{"command": "touch direct"})).of("agent.tool_use")), 0)
	contains(t, r.told(), "only a script can call this tool")
	s.turn(runScript(`await tools.bash(`))
	contains(t, r.told(), "SyntaxError", "script_2 has failed")

	has(t, r.do("POST "+importPath+r.environment(), s.export()), obj{"async_tools.type": "enabled"})
}

func TestAMessageIsAnsweredWhileAScriptsCallRuns(t *testing.T) {
	t.Parallel()
	r := team(t).serve()
	s := r.sessionWith(nil, nil, withAsyncTools)
	s.send(message(runScript(`await tools.bash({command: "` + gatedCommand + `"}); return 6 * 7 + " it is"`)))
	s.awaitFile("begun")
	r.restart(os.Kill)
	s.stream = s.watch("0")
	s.send(message("How is it going?"))
	equal(t, "the results before the answer", len(s.until("agent.message").of("agent.tool_result")), 0)
	contains(t, r.told(), "script_1 is still running", "How is it going?")
	equal(t, "the status", s.status(), "running")

	writeFile(t, s.file("go"), "")
	s.untilIdle("end_turn")
	contains(t, r.told(), "42 it is", "script_1 has finished")
	equal(t, "the log", readFile(t, s.file("log")), "once\n")
}

func TestAScriptThatAwaitsTheClientHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := team(t).serve()
	asks := obj{"name": "write", "permission_policy": obj{"type": "always_ask"}}
	s := r.sessionWith(obj{"tools": list{toolset(asks), customTool("lookup")}}, nil, withAsyncTools)
	s.send(message(runScript(`await tools.write({file_path: "f", content: "x"}); return (await tools.lookup({})).toUpperCase()`)))
	waiting := s.untilAsked()

	s.send(message(runScript(`return await tools.bash({command: "echo $((6 * 7))th"})`)))
	equal(t, "the calls that still wait", s.untilAsked(), waiting)
	contains(t, r.told(), "42th", "script_2 has finished")
	s.send(message(call("list_scripts", obj{})))
	s.untilAsked()
	contains(t, r.told(), "script_1: waiting for write (which the user has yet to confirm)")

	forked := r.post("/wakeful"+s.path+"/fork", obj{})
	has(t, forked, obj{"async_tools.type": "enabled"})
	r.attach(forked.Get("id").Str).turn("And now?")
	contains(t, r.told(), "script_1 was ended, because the session was forked")

	s.send(confirmation(waiting[0], "allow"))
	s.send(result(s.untilAsked()[0], "found it"))
	s.untilIdle("end_turn")
	contains(t, r.told(), "FOUND IT")
	equal(t, "the file", readFile(t, s.file("f")), "x")
}

func TestEndingAScriptStopsItsCommand(t *testing.T) {
	t.Parallel()
	for why, ending := range map[string]obj{
		"the user interrupted":        {"type": "user.interrupt"},
		"the agent called end_script": message(call("end_script", obj{"id": "script_1"})),
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			r := team(t).serve()
			s := r.sessionWith(nil, nil, withAsyncTools)
			command, marker := sleeper()
			s.send(message(runScript(`await tools.bash({command: ` + encode(command) + `}).catch(() => {}); await tools.bash({command: "touch later"})`)))
			eventually(t, "the command runs", func() bool { return running(marker) })
			s.send(ending)
			equal(t, "which results are errors", s.untilIdle("end_turn").of("agent.tool_result").each("is_error"), []string{"true"})
			eventually(t, "the command ends", func() bool { return !running(marker) })
			s.turn("And now?")
			contains(t, r.told(), "script_1 was ended, because "+why)
			equal(t, "whether the script went on", exists(s.file("later")), false)
		})
	}
}

func TestAScriptsNextCallFailsAtTheBudget(t *testing.T) {
	t.Parallel()
	r := team(t).withSettings(dear).serve()
	s := r.sessionWith(nil, nil, obj{"async_tools": obj{"type": "enabled"}, "budget": budget(1)})
	s.send(message(runScript(`await tools.bash({command: "true"})`)))
	contains(t, said(s.untilIdle("budget_reached").of("agent.tool_result")), "did not run: the session has reached its budget")
	r.post(s.path, obj{"budget": nil})
	s.untilIdle("end_turn")
	contains(t, r.told(), "script_1 has failed")
}

func TestWhereAsyncToolsCanBeEnabled(t *testing.T) {
	t.Parallel()
	r := team(t).serve()
	environment := r.environment()
	plain := r.agent("plain", nil)
	remote := r.agent("remote", obj{"metadata": obj{"wakeful.harness": "remote/mine"}})
	enabled := obj{"type": "enabled"}
	r.refuses(400, "only the default harness", "POST /v1/sessions", obj{"agent": remote, "environment_id": environment, "async_tools": enabled})
	r.refuses(400, "async_tools", "POST /v1/sessions", obj{"agent": plain, "environment_id": environment, "async_tools": nil})

	deployment := "/v1/deployments/" + r.create("/v1/deployments", obj{
		"name": "d", "agent": plain, "environment_id": environment, "initial_events": list{message("Hello.")}, "async_tools": enabled,
	})
	run := func() string {
		return r.get("/v1/sessions/" + r.post(deployment+"/run", nil).Get("session_id").Str).Get("async_tools.type").Str
	}
	r.refuses(400, "only the default harness", "POST "+deployment, obj{"agent": remote})
	has(t, r.post(deployment, obj{"name": "renamed"}), obj{"async_tools.type": "enabled"})
	equal(t, "a run's setting", run(), "enabled")
	r.post(deployment, obj{"async_tools": obj{"type": "disabled"}})
	equal(t, "the next run's", run(), "disabled")

	cli := r.wakeful("run", "--async-tools", "--model", claude, runScript(`return (await tools.bash({command: "echo quiet"})).toUpperCase()`))
	equal(t, "the exit status", cli.wait(), 0)
	contains(t, cli.stdout.String(), "QUIET")
}

func TestTheScriptedModelRunsCommandsThroughAsyncTools(t *testing.T) {
	t.Parallel()
	s := newRig(t).serve().sessionWith(obj{"model": "scripted"}, nil, obj{"async_tools": obj{"type": "enabled"}})
	contains(t, s.turn(`$ echo "$((6 * 7))"`).answer(), "42")
}
