//go:build linux

package e2e

import (
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/tidwall/gjson"
)

func TestInitialEventsStartATurn(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	created := r.post("/v1/sessions", obj{
		"agent": r.create("/v1/agents", obj{"name": "a", "model": claude}), "environment_id": r.environment(),
		"title": "Greetings", "metadata": obj{"k": "v"}, "initial_events": list{message("one"), message("two")},
	})
	has(t, created, obj{"title": "Greetings", "metadata": obj{"k": "v"}, "agent.version": 1})
	events := r.attach(created.Get("id").Str).watch("0").untilIdle("end_turn")
	inOrder(t, events, wakes, "user.message user.message", opens, "agent.thinking agent.message", closes, rests)
	equal(t, "the messages", events.of("user.message").texts(), []string{"one", "two"})
}

func TestUpdateASession(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	updates := func(body, want obj, absent string) {
		t.Helper()
		has(t, r.post(s.path, body), want)
		events := s.until("session.updated")
		inOrder(t, events, "session.updated")
		has(t, events[0], want)
		equal(t, "the event has "+absent, events[0].Get(absent).Exists(), false)
	}
	updates(obj{"title": "One", "metadata": obj{"a": "1", "b": "2"}}, obj{"title": "One", "metadata.a": "1"}, "agent")
	r.post(s.path, obj{"title": "One"}) // changes nothing, so it sends no event
	updates(obj{"metadata": obj{"a": nil}}, obj{"metadata": obj{"b": "2"}}, "title")

	// The stand-in refuses thinking that was signed over the earlier tools.
	s.stillWorks()
	updates(obj{"agent": obj{"tools": list{toolset(obj{"name": "grep", "enabled": false}), customTool("lookup")}}},
		obj{"agent.tools.1.name": "lookup"}, "metadata")
	s.stillWorks()
	s.stillWorks()
	contains(t, encode(r.lastRequest().Tools), "lookup")
	lacks(t, encode(r.lastRequest().Tools), "grep")
	has(t, r.get("/v1/agents/"+r.get(s.path).Get("agent.id").Str), obj{"version": 1, "tools.#": 1})
}

func TestArchiveASession(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	sleep, marker := sleeper()
	s.turn("$ " + sleep + " &")
	eventually(t, "the job to start", func() bool { return running(marker) })

	archived, err := r.sdk.Beta.Sessions.Archive(t.Context(), s.id, anthropic.BetaSessionArchiveParams{})
	must(t, err)
	equal(t, "the status", archived.Status, "terminated")
	s.until("session.status_terminated")
	s.ends()
	eventually(t, "the sandbox to stop", func() bool { return !running(marker) })
	r.refuses(400, "Cannot send events to archived session", "POST "+s.path+"/events", batch(message("hello")))
	r.refuses(400, "archived", "POST "+s.path, obj{"title": "late"})
	equal(t, "the messages kept", len(s.history().of("user.message")), 1)
}

func TestDeleteASession(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	s.stillWorks()
	deleted, err := r.sdk.Beta.Sessions.Delete(t.Context(), s.id, anthropic.BetaSessionDeleteParams{})
	must(t, err)
	equal(t, "the id deleted", deleted.ID, s.id)
	inOrder(t, s.until("session.deleted"), "session.deleted")
	s.ends()
	for _, route := range []string{"GET " + s.path, "GET " + s.path + "/events", "GET " + s.path + "/events/stream", "DELETE " + s.path} {
		r.refuses(404, s.id, route, nil)
	}
	eventually(t, "the sandbox's files to go", func() bool { return !exists(s.folder()) })
}

func TestRefusalsWhileRunning(t *testing.T) {
	t.Parallel()
	reply, release := held(says("Here it is."))
	r := start(t, reply)
	s := r.session()
	s.send(message("hello"))
	r.refuses(400, "running", "DELETE "+s.path, nil) // even if no brain has the message yet
	s.until(opens)
	equal(t, "the status", s.status(), "running")
	r.refuses(400, "running", "POST "+s.path+"/archive", nil)
	r.refuses(400, "running", "POST "+s.path, obj{"agent": obj{"tools": list{}}})
	has(t, r.post(s.path, obj{"title": "Allowed"}), obj{"title": "Allowed", "status": "running"})
	release()
	equal(t, "the answer", s.untilIdle("end_turn").answer(), "Here it is.")
	r.do("DELETE "+s.path, nil)
}

func TestListSessions(t *testing.T) {
	t.Parallel()
	reply, _ := held(says("Never finished."))
	r := start(t, reply)
	environment := r.environment()
	a, b := r.create("/v1/agents", obj{"name": "a", "model": claude}), r.create("/v1/agents", obj{"name": "b", "model": claude})
	r.post("/v1/agents/"+a, obj{"name": "a2"})
	var sessions items
	for _, agent := range (list{obj{"type": "agent", "id": a, "version": 1}, a, b, b, b, b}) {
		sessions = append(sessions, r.post("/v1/sessions", obj{"agent": agent, "environment_id": environment}))
	}
	ids, at := sessions.ids(), sessions.each("created_at")
	r.post("/v1/sessions/"+ids[5]+"/archive", nil)
	busy := r.attach(ids[4])
	busy.send(message("hello"))
	busy.until(opens)

	for query, want := range map[string][]string{
		"limit=2":                               ids[:5],
		"include_archived=true":                 ids,
		"agent_id=" + a:                         ids[:2],
		"agent_version=2&agent_id=" + a:         ids[1:2],
		"statuses[]=running":                    ids[4:5],
		"statuses[]=idle&limit=1&agent_id=" + b: ids[2:4],
		"statuses[]=running&statuses[]=terminated&include_archived=true": ids[4:],
		"created_at[gt]=" + at[1] + "&created_at[lt]=" + at[3]:           ids[2:3],
		"created_at[gte]=" + at[1] + "&created_at[lte]=" + at[3]:         ids[1:4],
	} {
		equal(t, query, r.all("/v1/sessions?"+query).ids(), reversed(want))
		equal(t, query+", ascending", r.all("/v1/sessions?order=asc&"+query).ids(), want)
	}

	const pages = "/v1/sessions?order=asc&limit=2"
	flip := func(from gjson.Result, cursor string) gjson.Result {
		return r.get(pages + "&page=" + from.Get(cursor).Str)
	}
	first := r.get(pages)
	has(t, first, obj{"data.#.id": ids[:2], "prev_page": nil})
	last := flip(flip(first, "next_page"), "next_page")
	has(t, last, obj{"data.#.id": ids[4:5], "next_page": nil})
	middle := flip(last, "prev_page")
	has(t, middle, obj{"data.#.id": ids[2:4]})
	has(t, flip(middle, "prev_page"), obj{"data.#.id": ids[:2], "prev_page": nil})
	has(t, flip(middle, "next_page"), obj{"data.#.id": ids[4:5]})
	r.refuses(400, "order", "GET /v1/sessions?order=desc&page="+first.Get("next_page").Str, nil)
}
