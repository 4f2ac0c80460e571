//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

func TestAChildWorksInTheSameFilesAndReports(t *testing.T) {
	t.Parallel()
	r := team(t).serve()
	s := r.coordinating(r.agent("helper", nil))
	s.turn("$ MINE=yes; echo shared >file")
	events := s.turn(delegate("helper", "$ cat file; echo shell:${MINE-own}"))
	id, path := s.newestThread()
	has(t, events.of("session.thread_created").last(), obj{"session_thread_id": id, "agent_name": "helper"})
	has(t, events.of("agent.thread_message_received").last(), obj{"from_session_thread_id": id, "content.0.text": "shared\nshell:own"})
	equal(t, "the calls that the session shows", events.of("agent.tool_use").each("name"), []string{"create_agent"})
	equal(t, "its list, against its stream", s.history()[len(s.history())-len(events):].raw(), events.raw())

	own := r.all(path + "/events?limit=3")
	inOrder(t, own, "session.thread_status_running agent.thread_message_received", opens, "agent.thinking agent.tool_use", closes,
		"agent.tool_result", opens, "agent.thinking agent.message", closes, "agent.thread_message_sent session.thread_status_idle")
	threads := s.threads()
	has(t, threads[1], obj{"status": "idle", "agent.name": "helper", "parent_thread_id": threads[0].Get("id").Str, "archived_at": nil})
	has(t, r.get(s.path), obj{"usage.output_tokens": threads[0].Get("usage.output_tokens").Int() + threads[1].Get("usage.output_tokens").Int()})
	equal(t, "the primary's events", r.all(s.path+"/threads/"+threads[0].Get("id").Str+"/events").ids(), s.history().ids())
	system := r.get("/wakeful" + s.path + "/context?thread_id=" + id).Get("system").Str
	equal(t, "the child's own prompt", ownPrompt(system), "You are helper.")
	has(t, r.get("/wakeful"+s.path+"/context?event_id="+own[2].Get("id").Str), obj{"system": system, "messages.#": 1})
	has(t, r.get("/wakeful"+s.path+"/events?last=1&thread_id="+id), obj{"data.0.id": own.last().Get("id").Str})

	// It keeps its history, and reads only that.
	stream := r.sdk.Beta.Sessions.Threads.Events.StreamEvents(t.Context(), id, anthropic.BetaSessionThreadEventStreamParams{
		SessionID: s.id, EventDeltas: []anthropic.BetaManagedAgentsDeltaType{"agent.message"},
	})
	defer stream.Close()
	again := s.turn(call("send_to_agent", obj{"agent": "helper", "message": call("get_events", obj{})}))
	recalled := said(again.of("agent.thread_message_received"))
	contains(t, recalled, "shell:own")
	lacks(t, recalled, "MINE=yes")

	r.refuses(400, "archive session", "POST "+s.path+"/threads/"+threads[0].Get("id").Str+"/archive", nil)
	has(t, r.post(path+"/archive", nil), obj{"status": "terminated", "agent.name": "helper"})
	var streamed items
	for stream.Next() {
		streamed = append(streamed, gjson.Parse(stream.Current().RawJSON()))
	}
	must(t, stream.Err())
	equal(t, "the thread's previews", streamed.of("event_start").each("event.id"), streamed.of("agent.message").ids())
	has(t, streamed.last(), obj{"type": "session.thread_status_terminated"})
	equal(t, "the terminated", r.all(s.path+"/threads?statuses[]=terminated").ids(), []string{id})
	r.refuses(400, "is terminated", "POST "+s.path+"/events", batch(obj{"type": "user.interrupt", "session_thread_id": id}))
	r.refuses(404, "no thread", "GET "+s.path+"/threads/operator/events", nil)
	s.stillWorks()
}

func TestThreadsRunSideBySideThroughAKill(t *testing.T) {
	t.Parallel()
	// Each waits for the other, so one after the other would never end.
	meet := func(mine, other string) standin.Block {
		task := fmt.Sprintf("$ echo ran >>%s; until [ -e %s -a -e go ]; do sleep 0.02; done; cat %[1]s", mine, other)
		return standin.Call("create_agent", encode(obj{"agent_name": "tester", "message": task}))
	}
	r := start(t, standin.Answer(meet("a", "b"), meet("b", "a")))
	s := r.coordinating(obj{"type": "self"})
	s.send(message("split it"))
	s.awaitFile("a")
	s.awaitFile("b")
	_, path := s.newestThread()
	r.refuses(400, "while it is running", "POST "+path+"/archive", nil)
	r.restart(os.Kill)
	writeFile(t, s.file("go"), "")
	s.stream = s.watch("0")
	equal(t, "the reports", s.untilIdle("end_turn").of("agent.thread_message_received").texts(), []string{"ran", "ran"})
}

func TestAChildsQuestionsReachTheClient(t *testing.T) {
	t.Parallel()
	r := team(t).serve()
	s := r.coordinating(r.agent("helper", obj{"tools": list{toolset(obj{"name": "bash", "permission_policy": alwaysAsk}), customTool("lookup")}}))
	s.send(message(delegate("helper", "$ echo allowed")))
	events := s.untilIdle("requires_action")
	id, path := s.newestThread()
	has(t, events.of("agent.tool_use").last(), obj{"id": asked(events)[0], "session_thread_id": id})
	has(t, s.send(confirmation(asked(events)[0], "allow"))[0], obj{"session_thread_id": id})
	contains(t, s.untilIdle("end_turn").answer(), "allowed")

	ask := message(call("send_to_agent", obj{"agent": id, "message": call("lookup", obj{})}))
	s.send(ask)
	has(t, s.send(result(s.untilAsked()[0], "found"))[0], obj{"session_thread_id": id})
	contains(t, s.untilIdle("end_turn").answer(), "found")
	equal(t, "the thread's answers", len(r.all(path+"/events?types=user.tool_confirmation&types=user.custom_tool_result")), 2)

	// Archiving the one that asks lets the session go on.
	s.send(ask)
	s.untilAsked()
	r.post(path+"/archive", nil)
	s.untilIdle("end_turn")
	s.stillWorks()
}

func TestAnInterruptStopsOneThreadOrAll(t *testing.T) {
	t.Parallel()
	first, firstMarker := sleeper()
	second, secondMarker := sleeper()
	create := func(command string) standin.Block {
		return standin.Call("create_agent", encode(obj{"agent_name": "tester", "message": "$ " + command}))
	}
	r := start(t, standin.Answer(create(first), create(second)))
	s := r.coordinating(obj{"type": "self"})
	s.send(message("go"))
	eventually(t, "both commands", func() bool { return running(firstMarker) && running(secondMarker) })
	id, path := s.newestThread()
	s.send(obj{"type": "user.interrupt", "session_thread_id": id})
	eventually(t, "that thread to stop", func() bool { return r.get(path).Get("status").Str == "idle" })
	equal(t, "what runs", []any{running(firstMarker), running(secondMarker), s.status()}, []any{true, false, "running"})
	s.send(interrupt)
	equal(t, "the reports", len(s.untilIdle("end_turn").of("agent.thread_message_received")), 0)
	equal(t, "that the other runs", running(firstMarker), false)
	r.post(s.path+"/archive", nil)
	equal(t, "the threads of an archived session", s.threads().each("status"), []string{"terminated", "terminated", "terminated"})
}

func TestOneBudgetCoversAllThreads(t *testing.T) {
	t.Parallel()
	r := team(t).withSettings(dear).serve()
	s := r.sessionWith(obj{"multiagent": obj{"type": "multiagent_20261001"}}, nil, obj{"budget": budget(1)})
	s.send(message(delegate("scout", "$ echo paid")))
	s.untilIdle("budget_reached")
	equal(t, "the model's requests", len(r.model.Requests()), 1)
	r.post(s.path, obj{"budget": budget(100_000)})
	contains(t, said(s.untilIdle("end_turn").of("agent.thread_message_received")), "paid")
}

func TestInlineAgentsAndTheAdvisorSurviveForksAndExports(t *testing.T) {
	t.Parallel()
	r := team(t)
	obeys := r.respond
	r.respond = func(req *standin.Request) standin.Reply {
		if strings.HasPrefix(req.System, "You advise") {
			return says("Take the left road.")
		}
		return obeys(req)
	}
	sources := obj{"name": "web_fetch", "url_sources": obj{"client_tool_results": obj{"type": "only", "tools": list{obj{"type": "tool_reference", "name": "lookup"}}}}}
	s := r.serve().sessionWith(obj{"tools": list{toolset(sources), customTool("lookup")}, "multiagent": obj{
		"type": "multiagent_20261001", "advisor": obj{"type": "enabled", "model": claude},
		"subagents": obj{"type": "enabled", "predefined_agents": list{r.agent("helper", nil), obj{"type": "self"}}},
	}}, nil, nil)
	advice := s.turn(call("advisor", obj{}))
	has(t, advice.of("agent.thread_message_received").last(), obj{"from_agent_name": "anthropic.advisor", "content.0.text": "Take the left road."})
	equal(t, "the calls shown", len(advice.of("agent.tool_use")), 0)
	work := s.turn(call("create_agent", obj{"agent_name": "scout", "system": "You scout.", "tools": list{"bash"}, "message": "$ echo seen"}))
	threads := s.threads()
	has(t, threads[1], obj{"agent": obj{"type": "advisor", "model": claude}, "status": "terminated"})
	has(t, threads[2], obj{"agent.type": "inline", "agent.system": "You scout."})

	imported := r.do("POST "+importPath+r.environment(), s.export())
	equal(t, "the imported agent", imported.Get("agent").Raw, r.get(s.path).Get("agent").Raw)
	inFlight := r.all(s.path + "/threads/" + threads[2].Get("id").Str + "/events?types=agent.tool_use")
	for _, c := range []*session{s.fork(obj{}), r.attach(imported.Get("id").Str), s.forkAt(inFlight), s.forkAt(work.of("agent.thread_message_sent"))} {
		equal(t, "the copy's threads", c.threads().each("status"), []string{"idle", "terminated", "idle"})
		lacks(t, strings.Join(c.history().raw(), ""), threads[0].Get("id").Str)
		contains(t, said(c.turn(call("send_to_agent", obj{"agent": "scout", "message": "$ echo again"})).of("agent.thread_message_received")), "again")
	}
	cut := s.forkAt(advice.of("session.thread_created"))
	equal(t, "the threads of a fork in mid-consultation", cut.threads().each("status"), []string{"idle", "terminated"})
	cut.stillWorks()
}
