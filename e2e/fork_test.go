//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/standin"
)

func (s *session) forkRoute() string { return "POST /wakeful" + s.path + "/fork" }

func (s *session) fork(body obj) *session {
	s.t.Helper()
	made := s.rig.do(s.forkRoute(), body)
	has(s.t, made, obj{"status": "idle", "usage.input_tokens": 0, "usage.active_seconds": 0, "archived_at": nil})
	f := s.rig.attach(made.Get("id").Str)
	has(s.t, s.rig.get(f.path), obj{"agent": made.Get("agent").Value(), "status": "idle"})
	return f
}

func (s *session) forkAt(events items) *session {
	s.t.Helper()
	return s.fork(obj{"event_id": events.last().Get("id").Str})
}

func (r *rig) awaitNothingStored() {
	r.t.Helper()
	for _, table := range []string{"drafts", "draft_blobs", "sessions", "entries", "sandboxes", "checkpoints", "files", "contents", "blobs", "secrets WHERE owner <> ''"} {
		eventually(r.t, "the end of all "+table, func() bool { return r.storedRows(table) == 0 })
	}
}

func TestAForkHasTheHistoryAndWorkspaceOfItsTurn(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	first := s.turn("$ echo 1 >n")
	quiet := s.turn("nothing to run")
	s.turn("$ echo 3 >n; head -c 8M /dev/urandom >slow-to-save")
	last := r.lastRequest()
	f := s.fork(obj{}) // while that checkpoint is due
	before := s.history().raw()

	renamed := strings.ReplaceAll(strings.Join(before, "\n"), store.ThreadID(s.id), store.ThreadID(f.id))
	equal(t, "the fork's events", strings.Join(f.history().raw(), "\n"), renamed)
	events := f.turn("$ cat n; ls; echo fork >n")
	contains(t, said(events.of("agent.tool_result")), "3\nn\nslow-to-save\n", "this session is a fork")
	if read := events.of(closes)[0].Get("model_usage.cache_read_input_tokens").Int(); read < int64(last.Tokens)*9/10 {
		t.Errorf("the fork read %d tokens from the cache, and its parent had sent %d", read, last.Tokens)
	}
	equal(t, "after a turn with no checkpoint", s.forkAt(quiet).output("cat n; ls"), "1\nn\n")
	equal(t, "the parent's events", s.history().raw(), before)
	equal(t, "the parent's file", s.output("cat n"), "3\n")

	r.do("DELETE "+s.path, nil)
	eventually(t, "the end of the parent's sandbox", func() bool { return r.storedRows("sandboxes") == 2 })
	equal(t, "a fork of the fork, in its parent's turn", f.forkAt(first).output("cat n; ls"), "1\nn\n")
	second := f.fork(obj{})
	equal(t, "a fork of the fork", second.output("cat n"), "fork\n")
	r.do("DELETE "+second.path, nil)
	f.stillWorks()
	for _, id := range r.all("/v1/sessions").ids() {
		r.do("DELETE /v1/sessions/"+id, nil)
	}
	r.awaitNothingStored()
}

func TestAForkAtAnyEventIsIdleAndCarriesOn(t *testing.T) {
	t.Parallel()
	r := start(t, standin.Fail(529, "busy"),
		standin.Answer(standin.Think("Two calls."), standin.Say("Here."), standin.Bash("true"), standin.Call("look", "{}")))
	s := r.session(toolset(obj{"name": "bash", "permission_policy": alwaysAsk}), customTool("look"))
	s.send(message("go"))
	s.send(confirmation(s.untilAsked()[0], "allow"))
	s.send(result(s.untilAsked()[0], "seen"))
	s.untilIdle("end_turn")

	for _, event := range s.history() {
		requests := len(r.model.Requests())
		f := s.forkAt(items{event})
		h := f.history()
		equal(t, "the results", len(h.of("agent.tool_result"))+len(h.of("user.custom_tool_result")), len(h.of("agent.tool_use"))+len(h.of("agent.custom_tool_use")))
		equal(t, "the spans that end", len(h.of(closes)), len(h.of(opens)))
		has(t, h.last(), obj{"type": "session.status_idle", "stop_reason.type": "end_turn"})
		inOrder(t, f.turn("again"), wakes, "user.message", opens, "agent.thinking agent.message", closes, rests)
		equal(t, "the last words after "+event.Get("type").Str, r.lastRequest().LastUserText(), "again")
		equal(t, "the model's requests", len(r.model.Requests()), requests+1)
	}
}

func TestAForkOfARunningTurnHasItsCallsSoFar(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	slow, release := held(says("almost done"))
	defer release()
	r.respond = standin.Sequence(standin.Answer(standin.Bash("echo 1 >n")), says("done"), standin.Answer(standin.Bash("echo 2 >n")), slow)
	s := r.serve().session()
	s.turn("one")
	s.send(message("two"))
	r.awaitRequests(4)
	queued := s.send(message("only for the parent"))
	r.refuses(400, "no processed event", s.forkRoute(), obj{"event_id": queued.ids()[0]})

	f := s.fork(obj{})
	h := f.history()
	inOrder(t, h[len(h)-4:], "agent.tool_result", rests)
	equal(t, "the file", f.output("cat n"), "2\n")
	lacks(t, r.told(), "only for the parent")
	equal(t, "the parent", s.status(), "running")
}

func TestAForkAfterAFailedCheckpointHasTheOneBefore(t *testing.T) {
	t.Parallel()
	s := newRig(t).serve("--workspace-size", "1MiB").session()
	s.turn("$ touch kept")
	s.turn("$ truncate -s 900K a b")
	f := s.fork(obj{})
	contains(t, f.history().last().Raw, "earlier checkpoint")
	equal(t, "the files", f.output("ls"), "kept\n")
	contains(t, s.rig.told(), "may lack the changes of the last calls")
	contains(t, s.rig.do(s.forkRoute(), obj{}).Get("files_warning").Str, "earlier checkpoint")
}

func TestAForkHasTheAgentAndBudgetOfItsCut(t *testing.T) {
	t.Parallel()
	r := start(t)
	budget := func(cents string) obj {
		return obj{"type": "limit", "max_list_cost": obj{"currency": "USD", "amount": cents}}
	}
	s := r.sessionWith(nil, nil, obj{"budget": budget("500"), "title": "first"})
	early := s.turn("one")
	r.post(s.path, obj{"budget": budget("900"), "title": "second", "agent": obj{"tools": list{customTool("look")}}})
	r.post(s.path+"/archive", nil)

	has(t, r.get(s.forkAt(early).path), obj{"budget": budget("500"), "agent.tools.0.type": "agent_toolset_20260401", "title": "second"})
	f := s.fork(obj{"model": "claude-haiku-4-5"})
	has(t, r.get(f.path), obj{"budget": budget("900"), "agent.tools.0.name": "look", "usage.list_cost.amount": "0"})
	has(t, f.history().last(), obj{"type": "session.updated", "agent.model.id": "claude-haiku-4-5"})
	equal(t, "the answer", f.turn("two").answer(), "two")
	equal(t, "the model", r.lastRequest().Model, "claude-haiku-4-5")

	r.refuses(400, "has no price", s.forkRoute(), obj{"model": "unheard-of"})
	r.refuses(400, "unknown field", s.forkRoute(), obj{"event": "x"})
	r.post("/v1/environments/"+r.get(s.path).Get("environment_id").Str+"/archive", nil)
	r.refuses(400, "name another", s.forkRoute(), nil)
	body, once := obj{"environment_id": r.environment()}, option.WithHeader("Idempotency-Key", "once")
	made := r.do(s.forkRoute(), body, once)
	r.do("DELETE "+s.path, nil)
	equal(t, "a repeat", r.do(s.forkRoute(), body, once).Raw, made.Raw)
	r.refuses(400, "different request", s.forkRoute(), nil, once)
	equal(t, "the sessions", len(r.all("/v1/sessions")), 3)
}

func TestAForkKeepsVaultsAndTokensWithoutItsParent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	site.acceptGitToken("a-repository-token")
	vault, _ := r.serve().vaultWith(secretFor("KEY", "a-vault-secret", "api."+here))
	gone, _ := r.vaultWith()
	s := r.sessionWith(nil, nil, obj{"vault_ids": list{gone, vault}, "resources": list{
		obj{"type": "github_repository", "url": site.repository("one"), "authorization_token": "a-repository-token"},
	}})
	s.needs("git")
	s.turn("$ echo mine >one/version")
	r.do("DELETE /v1/vaults/"+gone, nil)
	f := s.fork(obj{})
	lacks(t, r.get(f.path).Raw, gone, r.get(s.path).Get("resources.0.id").Str)
	r.do("DELETE "+s.path, nil)
	contains(t, f.sh("cd one; git fetch && cat version && echo $KEY"), "mine\nwakeful_placeholder")
}

func TestAForkAtTheEndOfASummaryKeepsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	model := r.narrow(10_000, toils(12))
	s := r.serve().sessionWith(obj{"metadata": obj{"wakeful.context": "summarize"}}, nil, nil)
	events := s.turn("Toil.")
	fold := slices.Index(events.types(), "agent.thread_context_compacted")
	inOrder(t, events[fold-2:fold], opens, closes)

	// Before the request the fork must sum up for itself, and after it must not.
	for cut, want := range map[int][]bool{fold - 2: {true, false}, fold - 1: {false}, fold: {false}} {
		f, before := s.forkAt(events[:cut+1]), len(model.Requests())
		f.turn("again")
		var summaries []bool
		for _, req := range model.Requests()[before:] {
			summaries = append(summaries, asksForSummary(req))
		}
		equal(t, "the requests for a summary after "+events[cut].Get("type").Str, summaries, want)
	}
	equal(t, "the refusals", len(model.Refusals()), 0)
}

func TestAForkOfASpentBudgetWaitsForAMessage(t *testing.T) {
	t.Parallel()
	costly := standin.Answer(standin.Say(strings.Repeat("word ", 2000)), standin.Bash("echo 1 >n"))
	r := start(t, costly)
	s := r.sessionWith(nil, nil, obj{"budget": obj{"type": "limit", "max_list_cost": obj{"currency": "USD", "amount": "1"}}})
	s.send(message("go"))
	s.untilIdle("budget_reached")

	f := s.fork(obj{})
	r.post(f.path, obj{"budget": obj{"type": "limit", "max_list_cost": obj{"currency": "USD", "amount": "500"}}})
	r.post(f.own("wake"), nil)
	equal(t, "the file", f.output("cat n"), "1\n")
	equal(t, "the model's requests", len(r.model.Requests()), 3)
	equal(t, "the file in a fork of that", f.fork(obj{}).output("cat n"), "1\n")
}

func TestForksAndDeletionsAtOnceLoseAndLeaveNothing(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	s.turn("$ seq 200000 >n")
	sibling := s.fork(obj{})

	var all sync.WaitGroup
	for _, route := range []string{s.forkRoute(), sibling.forkRoute(), "DELETE " + s.path, s.forkRoute(), sibling.forkRoute(), "DELETE " + sibling.path} {
		all.Go(func() {
			_, err := r.try(route, nil)
			if refusal, ok := errors.AsType[*anthropic.Error](err); err != nil && (!ok || refusal.StatusCode != http.StatusNotFound && refusal.StatusCode != http.StatusConflict) {
				t.Error(route, err)
			}
		})
	}
	all.Wait()
	for _, id := range r.all("/v1/sessions").ids() {
		equal(t, "a fork's file", r.attach(id).output("wc -l <n"), "200000\n")
		r.do("DELETE /v1/sessions/"+id, nil)
	}
	r.awaitNothingStored()
}
