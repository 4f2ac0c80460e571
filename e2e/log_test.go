//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// own returns the path of one of Wakeful's own routes for the session.
func (s *session) own(route string) string { return "/wakeful" + s.path + "/" + route }

func TestPositionalReads(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	s := r.session()
	s.turn("one")
	s.turn("two")
	all := items(r.get(s.own("events")).Get("data").Array())
	ids, at := all.ids(), all.each("position")
	for i, event := range s.history() {
		equal(t, "an event", all[i].Raw, `{"position":`+at[i]+","+event.Raw[1:])
	}

	n, messages := len(ids), all.of("user.message").ids()
	for query, want := range map[string]struct {
		ids  []string
		more bool
	}{
		"after=0":                                 {ids: ids},
		"after=" + at[2] + "&before=" + ids[6]:    {ids: ids[3:6]},
		"after=" + ids[2] + "&limit=2":            {ids[3:5], true},
		"before=" + at[6] + "&last=2":             {ids: ids[4:6]},
		"before=" + at[6] + "&order=desc&limit=2": {reversed(ids[4:6]), true},
		"last=3&limit=2":                          {ids[n-3 : n-1], true},
		"last=3&limit=3&order=desc":               {ids: reversed(ids[n-3:])},
		"types=user.message":                      {ids: messages},
		"types[]=user.message&last=1":             {ids: messages[1:]},
		"after=" + at[n-1]:                        {ids: []string{}},
		"before=9223372036854775807":              {ids: ids},
		"before=0":                                {ids: []string{}},
	} {
		page := r.get(s.own("events?" + query))
		equal(t, query, items(page.Get("data").Array()).ids(), want.ids)
		equal(t, "has_more of "+query, page.Get("has_more").Bool(), want.more)
	}

	r.refuses(404, "no event", "GET "+r.session().own("events?after="+ids[0]), nil)
	for query, words := range map[string]string{
		"after=-1": "from 0 up", "before=99999999999999999999": "from 0 up", "last=0": "from 1 to 1000",
		"types=log.created": "is not one of", "page=2": "unknown query parameter", "after=a%00": "after", "before=a%ff": "before",
	} {
		r.refuses(400, words, "GET "+s.own("events?"+query), nil)
	}
}

func TestEveryRequestIsRebuiltExactly(t *testing.T) {
	t.Parallel()
	const steps, cutOff = 40, 25
	r := newRig(t)
	r.respond = func(req *standin.Request) standin.Reply {
		last := req.Messages[len(req.Messages)-1].Blocks
		switch {
		case strings.Contains(last[len(last)-1].Text, "a summary that you write now"):
			return says("A summary.")
		case req.Number >= steps:
			return says("Done.")
		}
		reply := standin.Answer(standin.Think(strings.Repeat("<thinking>", 80)), standin.Say("Next, é."), standin.Bash("seq 600"))
		if req.Number == cutOff {
			reply.Fault = standin.Hang
		}
		return reply
	}
	s := r.serve().cramped("10000", toolset())
	s.send(message("Go."))
	r.awaitRequests(cutOff)
	r.restart(syscall.SIGKILL)
	s.reconnect()
	s.untilIdle("end_turn")

	sent, call, folds := r.model.Requests(), -1, map[string]int{}
	named := map[string]bool{}
	history := s.history()
	for i, event := range history {
		kind, route := event.Get("type").Str, s.own("context?event_id="+event.Get("id").Str)
		ofCall := slices.Contains([]string{opens, closes, "agent.thinking", "agent.message", "agent.tool_use"}, kind)
		if kind == "agent.thread_context_compacted" {
			ofCall = history[i-1].Get("type").Str == closes
			folds[fmt.Sprint("summary: ", ofCall)]++
			named[kind] = false
		}
		switch {
		case kind == opens:
			call++
		case named[kind]:
			continue
		}
		named[kind] = true
		if !ofCall {
			r.refuses(400, "no part of a model call", "GET "+route, nil)
		} else {
			equal(t, "the request behind a "+kind, r.get(route+"&format=provider").Raw, string(sent[call].Body))
		}
	}
	equal(t, "the calls", call+1, len(sent))
	equal(t, fmt.Sprint("the kinds of fold in ", folds), len(folds), 2)

	has(t, r.get(s.own("context")), obj{
		"type": "model_request", "model_request_start_id": history.of(opens).last().Get("id").Str,
		"model": claude, "system": sent[call].System, "tools.#.name": sent[call].Tools, "messages.#": len(sent[call].Messages),
	})
	equal(t, "the agent's own prompt", ownPrompt(sent[call].System), "Be <brief>.")
	has(t, r.get(s.own("context?event_id="+history.of(opens)[1].Get("id").Str)), obj{
		"messages.#.role": list{"user", "assistant", "user"}, "messages.1.content.#.type": list{"thinking", "text", "tool_use"},
	})
}

func TestAContextThatCannotBeShown(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve("--scripted-delay", "0")
	s := r.sessionOn("scripted")
	r.refuses(404, "has not called a model yet", "GET "+s.own("context"), nil)
	start := s.turn("hello").of(opens)[0].Get("id").Str
	has(t, r.get(s.own("context?event_id="+start)), obj{"messages.0.content.0.text": "hello"})
	r.refuses(400, "leave format out", "GET "+s.own("context?format=provider"), nil)
	r.refuses(404, "no event", "GET "+r.session().own("context?event_id="+start), nil)
}

func TestAWakeDisturbsNothing(t *testing.T) {
	t.Parallel()
	reply, release := held(says("A slow answer."))
	r := start(t, reply)
	s := r.session()
	has(t, r.post(s.own("wake"), nil), obj{"type": "session_wake", "id": s.id, "status": "idle", "position": 1})
	s.send(message("hello"))
	r.awaitRequests(1)
	has(t, r.post(s.own("wake"), nil), obj{"status": "running"})
	release()
	inOrder(t, s.untilIdle("end_turn"), wakes, "user.message", speaks, rests)
	r.refuses(400, "unknown field", "POST "+s.own("wake"), obj{"force": true})
}
