//go:build linux

package e2e

import (
	"errors"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

func TestListEvents(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	s := r.session()
	first, second := s.turn("one"), s.turn("two")
	all := slices.Concat(first, second)
	end, begin := first.last().Get("processed_at").Str, second[0].Get("processed_at").Str

	for query, want := range map[string]items{
		"":                      all,
		"limit=1":               all,
		"limit=4":               all,
		"types[]=agent.message": all.of("agent.message"),
		"types[]=session.error": {},
		"types[]=user.message&types[]=agent.message&limit=3": {first[2], first[5], second[2], second[5]},
		"created_at[lte]=" + end:                             first,
		"created_at[lt]=" + begin:                            first,
		"created_at[gte]=" + begin:                           second,
		"limit=3&created_at[gt]=" + end:                      second,
	} {
		equal(t, query, r.all(s.path+"/events?"+query).raw(), want.raw())
		equal(t, query+", descending", r.all(s.path+"/events?order=desc&"+query).raw(), reversed(want.raw()))
	}
	cursor := r.get(s.path + "/events?limit=1").Get("next_page").Str
	r.refuses(400, "order", "GET "+s.path+"/events?order=desc&page="+cursor, nil)

	var typed []string
	pages := r.sdk.Beta.Sessions.Events.ListAutoPaging(t.Context(), s.id, anthropic.BetaSessionEventListParams{
		Limit: anthropic.Int(1), Types: []anthropic.BetaManagedAgentsSessionEventType{"user.message"},
		CreatedAtGte: anthropic.Time(first[0].Get("processed_at").Time().Add(-time.Second)),
	})
	for pages.Next() {
		typed = append(typed, pages.Current().ID)
	}
	must(t, pages.Err())
	equal(t, "the SDK's own paging", typed, all.of("user.message").ids())
}

func TestMessagesDuringATurnWaitInOrder(t *testing.T) {
	t.Parallel()
	reply, release := held(says("First answer."))
	r := start(t, reply, says("Second answer."))
	s := r.session()
	s.send(message("one"))
	begun := s.until(opens)
	queued := slices.Concat(s.send(message("two"), message("three")), s.send(message("four")))
	for _, event := range queued {
		has(t, event, obj{"processed_at": nil})
	}
	want := slices.Concat(begun, queued).raw()
	equal(t, "the list, queued events last", r.all(s.path+"/events?limit=2").raw(), want)
	equal(t, "the list, descending", r.all(s.path+"/events?limit=2&order=desc").raw(), reversed(want))

	release()
	rest := s.untilIdle("end_turn")
	inOrder(t, rest, "agent.message", closes, "user.message user.message user.message", speaks, rests)
	equal(t, "the ids taken up", rest.of("user.message").ids(), queued.ids())
	equal(t, "the list afterwards", s.history().raw(), slices.Concat(begun, rest).raw())
	equal(t, "the times are in order", slices.IsSortedFunc(s.history(), func(a, b gjson.Result) int {
		return a.Get("processed_at").Time().Compare(b.Get("processed_at").Time())
	}), true)
	equal(t, "what the model read", r.lastRequest().Messages[2].Blocks,
		[]standin.Block{standin.Say("two"), standin.Say("three"), standin.Say("four")})
}

func TestIdempotencyKey(t *testing.T) {
	t.Parallel()
	r := start(t)
	key := func(value string) option.RequestOption { return option.WithHeader("Idempotency-Key", value) }
	agent := obj{"name": "once", "model": claude}
	created := r.post("/v1/agents", agent, key("agent"))
	equal(t, "a repeat's reply", r.post("/v1/agents", agent, key("agent")).Raw, created.Raw)
	r.refuses(400, "Idempotency-Key", "POST /v1/agents", obj{"name": "other", "model": claude}, key("agent"))
	r.refuses(400, "name", "POST /v1/agents", obj{"model": claude}, key("unspent"))
	equal(t, "the agents", r.all("/v1/agents").ids(), []string{created.Get("id").Str})
	r.post("/v1/agents", agent, key("unspent"))

	s := r.session()
	replies, errs := make(items, 8), make([]error, 8)
	var group sync.WaitGroup
	for i := range replies {
		group.Go(func() { replies[i], errs[i] = r.try("POST "+s.path+"/events", batch(message("hello")), key("send")) })
	}
	group.Wait()
	must(t, errors.Join(errs...))
	equal(t, "the distinct replies", len(slices.Compact(replies.raw())), 1)
	events := s.untilIdle("end_turn")

	r.restart(os.Kill)
	equal(t, "a repeat after a restart", r.post(s.path+"/events", batch(message("hello")), key("send")).Raw, replies[0].Raw)
	equal(t, "the history", s.history().raw(), events.raw())
	equal(t, "the messages", len(events.of("user.message")), 1)
	r.refuses(400, "Idempotency-Key", "POST "+r.session().path+"/events", batch(message("hello")), key("send"))
}
