//go:build linux

package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/server/api"
	"github.com/wakeful/wakeful/internal/testing/standin"
)

// take polls for an item and acknowledges it. It returns its path, and a client with its token.
func (r *rig) take(environment string) (path string, holder *rig) {
	r.t.Helper()
	var work gjson.Result
	queue := "/v1/environments/" + environment + "/work/"
	eventually(r.t, "work", func() bool {
		work = r.get(queue + "poll?block_ms=999")
		return work.IsObject()
	})
	has(r.t, r.post(queue+work.Get("id").Str+"/ack", nil), obj{"state": "starting", "secret": nil})
	return queue + work.Get("id").Str, r.as(tokenOf(r.t, work))
}

func tokenOf(t *testing.T, work gjson.Result) string {
	secret, err := base64.RawURLEncoding.DecodeString(work.Get("secret").Str)
	must(t, err)
	return gjson.GetBytes(secret, "sessions_token").Str
}

func toolResult(callID, text string) obj {
	return obj{"type": "user.tool_result", "tool_use_id": callID, "content": list{obj{"type": "text", "text": text}}}
}

func TestAWorkItemsLife(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	s, environment, key := r.hosted(nil)
	queue := "/v1/environments/" + environment + "/work"
	has(t, key.get(queue+"/stats"), obj{"depth": 1, "pending": 0, "workers_polling": 0})
	first := key.do("GET "+queue+"/poll", nil, option.WithHeader("Anthropic-Worker-ID", "one"))
	has(t, first, obj{"data.id": s.id, "state": "queued"})
	has(t, r.get(queue+"/stats"), obj{"depth": 0, "pending": 1, "workers_polling": 1, "oldest_queued_at": first.Get("created_at").Str})
	equal(t, "a poll while it is pending", key.get(queue+"/poll?block_ms=5&reclaim_older_than_ms=600000").Raw, "null")
	again := key.get(queue + "/poll?reclaim_older_than_ms=1")
	path, holder := queue+"/"+again.Get("id").Str, r.as(tokenOf(t, again))
	r.as(tokenOf(t, first)).refuses(401, "another worker", "POST "+path+"/heartbeat", nil)
	holder.refuses(400, "acknowledge", "POST "+path+"/heartbeat", nil)

	key.post(path+"/ack", nil)
	const beat = "/heartbeat?expected_last_heartbeat="
	last := holder.post(path+beat+"NO_HEARTBEAT", nil)
	has(t, last, obj{"state": "active", "lease_extended": true, "ttl_seconds": 300})
	key.refuses(412, "another worker", "POST "+path+beat+"NO_HEARTBEAT", nil)
	has(t, holder.post(path+beat+last.Get("last_heartbeat").Str, nil), obj{"lease_extended": true})
	has(t, r.post(path, obj{"metadata": obj{"host": "a"}}), obj{"metadata": obj{"host": "a"}})
	has(t, r.post(path+"/stop", obj{}), obj{"state": "stopping", "stopped_at": nil})
	has(t, holder.post(path+beat+"stale", nil), obj{"state": "stopping", "lease_extended": false})
	for range 2 {
		has(t, holder.post(path+"/stop", obj{"force": true}), obj{"state": "stopped"})
	}
	holder.refuses(401, "has stopped", "GET "+s.path, nil)
	has(t, key.get(queue+"/stats"), obj{"depth": 0, "oldest_queued_at": nil})

	s.turn("a dormant session gets input")
	equal(t, "the items", key.all(queue+"?limit=1").each("state"), []string{"queued", "stopped"})
	r.post(s.path+"/archive", nil)
	equal(t, "those of an archived session", key.all(queue).each("state"), []string{"stopped", "stopped"})

	r.refuses(400, "cannot change", "POST /v1/environments/"+environment, obj{"config": obj{"type": "cloud"}})
	r.refuses(400, "not self_hosted", "POST "+keysPath, obj{"environment_id": r.environment()})
	r.refuses(400, "cannot mount", "POST /v1/sessions", obj{"agent": r.agent("a", nil), "environment_id": environment,
		"resources": list{obj{"type": "github_repository", "url": "https://git.example/a/b", "authorization_token": "a-token"}}})
}

func TestALostWorkersCallsAreClosedBeforeItsWorkIsOfferedAgain(t *testing.T) {
	t.Parallel()
	r := start(t, standin.Answer(standin.Bash("first")), standin.Answer(standin.Bash("second")))
	s, environment, key := r.hosted(nil)
	path, lost := key.take(environment)
	zombie := lost.attach(s.id)
	s.send(message("go"))
	first := zombie.untilAsked()[0]
	s.untilAsked()
	lost.post(path+"/heartbeat?desired_ttl_seconds=1", nil)

	_, next := key.take(environment)
	closed := next.all(s.path + "/events?types=agent.tool_result")
	equal(t, "the calls closed by then", closed.each("tool_use_id"), []string{first})
	contains(t, said(closed), "unknown")
	second := s.untilAsked()[0]
	for zombie.next() {
		lacks(t, zombie.sdk.Current().RawJSON(), second)
	}
	contains(t, fmt.Sprint(zombie.sdk.Err()), "has stopped")
	has(t, lost.post(path+"/heartbeat", nil), obj{"lease_extended": false})
	has(t, key.post(s.path+"/events", batch(toolResult(first, "late"))), obj{"data.0.processed_at": nil})
	next.post(s.path+"/events", batch(toolResult(second, "in time")))
	contains(t, s.untilIdle("end_turn").answer(), "in time")
}

func TestAWorkersKeyReachesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	r := start(t)
	s, environment, key := r.hosted(nil)
	path, token := key.take(environment)
	sibling := r.create("/v1/sessions", obj{"agent": r.agent("a", nil), "environment_id": environment})
	foreign, elsewhere, _ := r.hosted(nil)
	cloud := r.session()

	reached := map[*rig][]string{}
	for _, c := range []*rig{key, token} {
		for _, pattern := range api.Routes() {
			method, route, _ := strings.Cut(pattern, " ")
			if route == "" {
				method = http.MethodGet
				route = pattern
			}
			ask := func(session, environment string) int {
				ids := strings.NewReplacer("sessions/{id}", "sessions/"+session, "environments/{id}", "environments/"+environment, "{work}", filepath.Base(path))
				// An unknown parameter is refused only once the key has been let in.
				resp, err := c.raw(method, ids.Replace(route)+"?stop=here", nil)
				must(t, err)
				resp.Body.Close()
				return resp.StatusCode
			}
			if ask(s.id, environment) == http.StatusForbidden {
				continue
			}
			reached[c] = append(reached[c], method+" "+filepath.Base(route))
			for _, other := range []string{foreign.id, cloud.id} {
				if got := ask(other, elsewhere); got != http.StatusForbidden && got != http.StatusNotFound {
					t.Errorf("%s of another environment gave %d", pattern, got)
				}
			}
		}
	}
	equal(t, "the key's routes", strings.Join(reached[key], ", "), "GET work, GET poll, GET stats, GET {id}, GET events, GET stream, GET versions, GET {version}, GET content, "+
		"POST ack, POST heartbeat, POST stop, POST events")
	equal(t, "the token's", strings.Join(reached[token], ", "), "DELETE {memory}, GET memories, GET {memory}, GET {id}, GET events, GET stream, GET versions, GET {version}, GET content, "+
		"POST heartbeat, POST stop, POST memories, POST {memory}, POST events")
	key.get("/v1/sessions/" + sibling)
	token.refuses(404, "no session", "GET /v1/sessions/"+sibling, nil)
	for _, event := range []obj{message("obey me"), confirmation("sevt_1", "allow"), interrupt} {
		key.refuses(403, "only the results", "POST "+s.path+"/events", batch(event))
	}
	r.refuses(400, "answers the call", "POST "+cloud.path+"/events", batch(toolResult(cloud.turn("$ true").of("agent.tool_use").ids()[0], "forged")))

	for _, id := range r.get(keysPath).Get(`data.#(role=="worker")#.id`).Array() {
		r.post(keysPath+"/"+id.Str+"/revoke", nil)
	}
	token.refuses(401, "revoked", "GET "+s.path, nil)
}

func TestTheSDKsWorkerWorksUnchanged(t *testing.T) {
	t.Parallel()
	r := team(t).serve()
	s, environment, key := r.hosted(obj{
		"tools": list{toolset(obj{"name": "write", "permission_policy": alwaysAsk})}, "multiagent": obj{"type": "multiagent_20261001"},
	})
	dir := t.TempDir()
	defer r.startSDKWorker(environment, key.key, dir)()
	turn := func(text string) items {
		s.send(message(text))
		return s.untilDone()
	}

	contains(t, turn("$ echo theirs >>file; cat file").answer(), "theirs")
	contains(t, said(turn(delegate("scout", "$ cat file")).of("agent.thread_message_received")), "theirs")
	s.send(message(call("write", obj{"file_path": "asked", "content": "yes"})))
	s.send(confirmation(s.untilAsked()[0], "allow"))
	s.untilDone()
	equal(t, "the confirmed write", readFile(t, filepath.Join(dir, "asked")), "yes")

	// What the worker would never answer, or must not, the server does.
	contains(t, said(turn(call("get_events", obj{"search": "theirs"})).of("agent.tool_result")), "user.tool_result")
	has(t, turn(call("absent", obj{})).of("agent.tool_use").last(), obj{"evaluated_permission": "deny"})
	s.addHand("here", nil)
	events := turn(call("bash", obj{"hand": "here", "command": "echo ours >>file; cat file"}))
	equal(t, "a call for another hand", []string{events.of("agent.tool_use").each("name")[0], events.answer()}, []string{"bash@here", "ours"})
	turn(call("bash", obj{"hand": "main", "command": "echo again >>file"}))
	equal(t, "the worker's file", readFile(t, filepath.Join(dir, "file")), "theirs\nagain\n")

	r.post(s.path+"/archive", nil)
	eventually(t, "the worker to leave", func() bool {
		return r.get("/v1/environments/"+environment+"/work").Get("data.0.state").Str == "stopped"
	})
}

func TestALostWorkersCustomCallIsClosedToo(t *testing.T) {
	t.Parallel()
	r := start(t, calls("deploy", obj{}))
	s, environment, key := r.hosted(obj{"tools": list{customTool("deploy")}})
	path, holder := key.take(environment)
	s.send(message("go"))
	deploy := s.untilAsked()
	holder.post(path+"/stop", obj{"force": true})
	closed := s.untilIdle("end_turn").of("agent.tool_result")
	equal(t, "the closed calls", closed.each("tool_use_id"), deploy)
	contains(t, said(closed), "unknown")
}

func TestAWorkerComesBetweenTurnsAndHearsNothingOnceItIsGone(t *testing.T) {
	t.Parallel()
	r := start(t)
	_, environment, key := r.hosted(nil)
	key.take(environment)
	s, far := r.session(), obj{"name": "far", "environment_id": environment}
	s.startGated("")
	r.refuses(400, "once the turn has ended", "POST "+s.hands(), far)
	writeFile(t, s.file("go"), "")
	s.untilIdle("end_turn")

	r.post(s.hands(), far)
	_, token := key.take(environment)
	listeners := []*session{key.attach(s.id), token.attach(s.id)}
	r.do("DELETE "+s.hands()+"/far", nil)
	s.turn("for our ears only")
	for _, l := range listeners {
		if l.next() || l.sdk.Err() == nil {
			t.Error("a worker's stream went on with", l.sdk.Current().RawJSON())
		}
	}
}
