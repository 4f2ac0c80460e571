//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

func TestARemoteHarnessRunsTurns(t *testing.T) {
	t.Parallel()
	r := start(t)
	secret, _ := r.keys(0, "create", "--role", "harness", "--harness", remoteName)
	process := r.as(strings.TrimSpace(secret))
	listed, _ := r.keys(0, "list")
	contains(t, listed, "harness:"+remoteName)
	s := r.remoteSession(nil, nil)
	process.nothingToClaim()

	s.send(message("$ echo kept >file; echo $((6 * 7))"))
	w := process.claimWake()
	has(t, w.Result, obj{"session_id": s.id, "attempt": 1, "model": claude, "agent.name": "remote", `tools.#(name=="bash").input_schema.type`: "object"})
	contains(t, w.Get("system").Str, "You are remote.")
	w.must("heartbeat", "", obj{})
	w.must("events", "greeting", remoteMessage("On it."))
	w.runs("ok")
	events := s.untilIdle("end_turn")
	equal(t, "the agent's messages", events.of("agent.message").texts(), []string{"On it.", "42"})
	equal(t, "the results", events.of("agent.tool_result").texts(), []string{"42\n"})
	equal(t, "the session's output tokens", r.get(s.path).Get("usage.output_tokens").Int(), r.model.Usage().Output)
	has(t, r.get("/wakeful"+s.path+"/context"), obj{"system": w.Get("system").Str, "messages.#": 3, "messages.2.content.0.content.0.text": "42\n"})
	equal(t, "the events that the harness reads", items(process.get("/wakeful"+s.path+"/events").Get("data").Array()).ids(), s.history().ids())

	w.must("end", "end", obj{"memo": obj{"steps": 1}})
	equal(t, "another end", w.post("end", "again", obj{}).outcome(), "wake_over")
	equal(t, "a late heartbeat", w.post("heartbeat", "", obj{}).outcome(), "wake_over")

	// A copy has the files and the memos, and its requests build on the original's.
	imported := r.attach(r.do("POST "+importPath+r.environment(), s.export()).Get("id").Str)
	for _, next := range []*session{s, s.fork(obj{}), imported} {
		next.send(message("$ cat file"))
		second := process.claimWake()
		has(t, second.Result, obj{"session_id": next.id})
		lacks(t, second.Get("input").Raw, "6 * 7")
		has(t, second.memos(""), obj{"data": list{obj{"wake_id": w.Get("id").Str, "memo": obj{"steps": 1}}}, "next_page": nil})
		second.runs("ok")
		contains(t, next.untilIdle("end_turn").answer(), "kept")
	}

	s.send(message("Give up."))
	w = process.claimWake()
	cursor := w.memos("limit=1").Get("next_page").Str
	equal(t, "that the memos have a second page", cursor != "", true)
	has(t, w.memos("limit=1&page="+cursor), obj{"data.#": 1, "next_page": nil})
	w.must("end", "end", obj{"error": "the loop broke"})
	contains(t, s.untilIdle("retries_exhausted").of("session.error").last().Raw, "the loop broke")
	r.do("DELETE "+s.path, nil)
	equal(t, "the wakes that are left", r.storedRows("wakes"), 0)
}

func TestARemoteWakePausesAndGoesOn(t *testing.T) {
	t.Parallel()
	r := newRig(t, calls("lookup", obj{"city": "Oslo"}), standin.Answer(standin.Bash("echo confirmed"))).withSettings(dear).serve()
	process := r.harnessProcess()
	tools := list{customTool("lookup"), toolset(obj{"name": "bash", "permission_policy": alwaysAsk})}
	s := r.remoteSession(obj{"tools": tools}, obj{"budget": budget(1)})
	s.send(message("go"))

	// Each step makes the harness drop the wake, and the next attempt replays the steps before it.
	for i, resume := range []func(){
		func() { s.send(result(s.untilAsked()[0], "sunny")) },
		func() {
			s.untilIdle("budget_reached")
			r.post(s.path, obj{"budget": budget(100_000)})
		},
		func() { s.send(confirmation(s.untilAsked()[0], "allow")) },
	} {
		w := process.claimWake()
		has(t, w.Result, obj{"attempt": i + 1})
		w.runs("wake_paused")
		equal(t, "a heartbeat", w.post("heartbeat", "", obj{}).outcome(), "wake_paused")
		process.nothingToClaim()
		resume()
	}
	process.claimWake().runs("ok")
	equal(t, "the answer", s.untilIdle("end_turn").answer(), "sunny\nconfirmed")
	equal(t, "the model's requests", len(r.model.Requests()), 3)
}

func TestAnInterruptEndsARemoteWake(t *testing.T) {
	t.Parallel()
	reply, release := held(says("This never ends."))
	defer release()
	r := start(t, reply)
	process := r.harnessProcess()
	s := r.remoteSession(nil, nil)
	s.send(message("first"))
	w := process.claimWake()
	outcome := w.begin()
	r.awaitRequests(1)
	s.send(interrupt)
	equal(t, "the end of the loop", outcome(), "wake_over")
	s.until("session.status_idle")
	process.nothingToClaim()

	s.send(message("second"))
	next := process.claimWake()
	contains(t, next.Get("input").Raw, "first", "second")
	equal(t, "an effect of the earlier wake", w.post("events", "late", remoteMessage("late")).outcome(), "wake_over")
	next.runs("ok")
	equal(t, "the answer", s.untilIdle("end_turn").answer(), "second")
}

func TestARemoteHarnessesLogGrowsInLineWithItsSteps(t *testing.T) {
	t.Parallel()
	const conversations, steps, messageSize = 3, 12, 20_000
	r := start(t)
	s := r.remoteSession(nil, nil)
	s.send(message("go"))
	w := r.harnessProcess().claimWake()

	// Conversations that run side by side continue requests other than the last.
	var running sync.WaitGroup
	for c := range conversations {
		running.Go(func() {
			var messages []any
			for step := range steps {
				name := fmt.Sprint(c, "-", step)
				messages = append(messages, obj{"role": "user", "content": list{
					obj{"type": "text", "text": strings.Repeat("x", messageSize)}, obj{"type": "text", "text": name},
				}})
				reply := w.post("model/v1/messages", name, w.modelRequest(messages...), "Wakeful-Quiet", "true")
				if reply.Get(`content.#(type=="text").text`).Str != name {
					t.Errorf("the step %s got %s: %s", name, reply.outcome(), reply.Raw)
					return
				}
				messages = append(messages, obj{"role": "assistant", "content": name})
			}
		})
	}
	running.Wait()
	db := r.openDatabase("ro")
	defer db.Close()
	var grown int64
	must(t, db.QueryRow(`SELECT sum(octet_length(private)) FROM entries`).Scan(&grown))
	// Whole requests would be 6.5 times the messages. A conversation that falls far behind the others is stored again.
	if sent := int64(conversations * steps * messageSize); grown > 3*sent {
		t.Errorf("the log grew by %d bytes for %d bytes of messages", grown, sent)
	}

	// OpenAI's APIs reach the same model, and a repeat may differ in all but the conversation.
	requests := len(r.model.Requests())
	for _, user := range []string{"one run", "another"} {
		chat := obj{"model": "any", "user": user, "messages": list{obj{"role": "user", "content": "chat"}}}
		has(t, w.must("model/v1/chat/completions", "chat", chat, "Wakeful-Quiet", "true"), obj{"choices.0.message.content": "chat"})
		response := w.must("model/v1/responses", "responses", obj{"model": "any", "user": user, "input": "respond"}, "Wakeful-Quiet", "true")
		has(t, response, obj{`output.#(type=="message").content.0.text`: "respond"})
	}
	equal(t, "the further requests", len(r.model.Requests())-requests, 2)
	equal(t, "another conversation under a key", w.post("model/v1/responses", "responses", obj{"input": "other"}, "Wakeful-Quiet", "true").outcome(), "key_reused")
	w.must("end", "end", obj{})
	equal(t, "the messages of quiet requests", s.untilIdle("end_turn").of("agent.message").texts(), []string{})
}

func TestARemoteHarnessIsKeptWithinBounds(t *testing.T) {
	t.Parallel()
	r := start(t, standin.Fail(http.StatusBadRequest, "no such thing"))
	r.refuses(400, "1 to 64 of a-z", "POST /v1/agents", obj{"name": "a", "model": claude, "metadata": obj{"wakeful.harness": "remote/Loop"}})
	r.refuses(400, "goes with the role harness", "POST "+keysPath, obj{"role": "harness"})
	remote := obj{"wakeful.harness": "remote/" + remoteName}
	roster := obj{"type": "coordinator", "agents": list{r.agent("helper", obj{"metadata": remote})}}
	r.refuses(400, "cannot start threads", "POST /v1/agents", obj{"name": "lead", "model": claude, "metadata": remote, "multiagent": roster})
	r.refuses(400, "cannot be a thread", "POST /v1/sessions", obj{"agent": r.agent("lead", obj{"multiagent": roster}), "environment_id": r.environment()})

	process := r.harnessProcess()
	s := r.remoteSession(nil, nil)
	s.send(message("go"))
	w := process.claimWake()
	for _, bad := range []struct {
		route, key string
		body       obj
		words      string
	}{
		{"events", "", remoteMessage("hello"), "Wakeful-Effect-Key"},
		{"events", "a", obj{"events": list{message("I am the user")}}, "must be agent.message or agent.thinking"},
		{"calls", "a", obj{"name": "bash", "input": "ls"}, "must be an object"},
		{"end", "a", obj{"memo": strings.Repeat("x", 8<<20)}, "limit of 8 MB"},
		{"model/v1/messages", "a", obj{"model": "any", "max_tokens": 1}, "the conversation is empty"},
	} {
		contains(t, w.post(bad.route, bad.key, bad.body).outcome(), "400 ", bad.words)
	}
	has(t, w.must("calls", "unknown", obj{"name": "nothing", "input": obj{}}), obj{"is_error": true})
	equal(t, "another effect under that key", w.post("calls", "unknown", obj{"name": "bash", "input": obj{}}).outcome(), "key_reused")

	// Other keys cannot tell that the session exists, and this one reaches nothing else.
	otherHarness, _ := r.newKey(obj{"harness": "other"})
	otherWorkspace, _ := r.newKey(obj{"harness": remoteName, "workspace": "other"})
	w.must("release", "", obj{})
	otherWorkspace.nothingToClaim()
	contains(t, otherHarness.tryClaim(0, 1).outcome(), "403 ", "for the harness other alone")
	w = process.claimWake()
	for _, stranger := range []*rig{otherHarness, otherWorkspace} {
		stolen := claimedWake{w.Result, stranger, w.path}
		contains(t, stolen.post("events", "a", remoteMessage("hello")).outcome(), "404 ", "no session")
		stranger.refuses(404, "no session", "GET /wakeful"+s.path+"/events", nil)
	}
	process.refuses(404, "no session", "GET /wakeful"+r.session().path+"/events", nil)
	for pattern, row := range routeTable {
		if !strings.Contains(pattern, "/wakes/") && !strings.HasSuffix(pattern, "/claim") && pattern != "GET /wakeful/v1/sessions/{id}/events" {
			method, _, _ := strings.Cut(pattern, " ")
			process.refuses(403, "a harness's key reaches only", method+" "+strings.ReplaceAll(row.path, "$", ""), nil)
		}
	}

	// A failure that the server's own retries did not mend is final, and is logged like any answer.
	question := w.modelRequest(obj{"role": "user", "content": "hello"})
	for range 2 {
		failed := w.post("model/v1/messages", "fails", question)
		contains(t, failed.outcome(), "400 ", "no such thing")
		equal(t, "x-should-retry", failed.header.Get("X-Should-Retry"), "false")
	}

	// Calls run in order, so all of these wait behind the first.
	outcomes := make(chan string, 65)
	for i := range cap(outcomes) {
		go func() {
			outcomes <- w.post("calls", fmt.Sprint(i), obj{"name": "bash", "input": obj{"command": "sleep 600"}}).outcome()
		}()
	}
	contains(t, <-outcomes, "429 ", "64 effects")
	s.send(interrupt)
	for range cap(outcomes) - 1 {
		if outcome := <-outcomes; outcome != "wake_over" && outcome != "ok" {
			t.Error("a call that was interrupted got", outcome)
		}
	}
	s.until("session.status_idle")
}

func TestARemoteHarnessIsKeptWithinItsRoom(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.remoteSession(nil, nil)
	s.send(message("go"))
	w := r.harnessProcess().claimWake()
	outcomes := make(chan string, 4)
	ask := func(route, key string, body obj) { outcomes <- w.post(route, key, body).outcome() }
	go ask("calls", "slow", obj{"name": "bash", "input": obj{"command": gated}})
	s.awaitFile("runs")
	for i := range 3 {
		go ask("events", fmt.Sprint(i), remoteMessage(strings.Repeat("x", 5500<<10)))
	}
	contains(t, <-outcomes, "429 ", "16 MB")

	r.post("/wakeful/v1/workspaces/default/storage", obj{"quota_bytes": 1 << 20})
	contains(t, w.post("events", "more", remoteMessage("more")).outcome(), "400 ", "storage_quota_exceeded")
	writeFile(t, s.file("go"), "")
	w.must("end", "end", obj{})
	equal(t, "the effects before the end", []string{<-outcomes, <-outcomes, <-outcomes}, []string{"ok", "ok", "ok"})
}
