//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// dear makes each token of output cost a cent, and all others nothing.
const dear = "prices:\n  " + claude + ": {input: 0, output: 10000}\n"

func budget(cents int64) obj {
	return obj{"type": "limit", "max_list_cost": obj{"currency": "USD", "amount": strconv.FormatInt(cents, 10)}}
}

// withSettings writes the settings file that the rig's commands find.
func (r *rig) withSettings(format string, args ...any) *rig {
	r.t.Helper()
	writeFile(r.t, filepath.Join(r.home, ".config", "wakeful", "config.yaml"), fmt.Sprintf(format, args...))
	return r
}

// budgeted starts a session that may spend one cent.
func (r *rig) budgeted(tools ...obj) *session {
	r.t.Helper()
	created, err := r.sdk.Beta.Sessions.New(r.t.Context(), anthropic.BetaSessionNewParams{
		Agent: anthropic.BetaSessionNewParamsAgentUnion{
			OfString: anthropic.String(r.create("/v1/agents", obj{"name": "tester", "model": claude, "tools": append(tools, toolset())})),
		},
		EnvironmentID: r.environment(),
		Budget: anthropic.BetaManagedAgentsBudgetLimitParam{
			MaxListCost: anthropic.BetaMonetaryAmountParam{Currency: "USD", Amount: "1"},
		},
	})
	must(r.t, err)
	has(r.t, gjson.Parse(created.RawJSON()), obj{"budget": budget(1)})
	return r.attach(created.ID)
}

func (s *session) spent() int64 { return s.rig.get(s.path).Get("usage.list_cost.amount").Int() }

// refusesFor checks the reason of a 400. It goes past the check against the
// OpenAPI file, which names these reasons but has no field for them.
func (r *rig) refusesFor(reason, path string, body obj) {
	r.t.Helper()
	_, err := r.try("POST "+path, body, option.WithHTTPClient(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}))
	refusal, ok := errors.AsType[*anthropic.Error](err)
	if !ok || refusal.StatusCode != http.StatusBadRequest {
		r.t.Fatalf("got %v, want a 400 for %s", err, reason)
	}
	has(r.t, gjson.Parse(refusal.RawJSON()), obj{"error.type": "invalid_request_error", "error.details.error_code": reason})
}

func TestListCostIsTheServicesUsageAtListPrice(t *testing.T) {
	t.Parallel()
	r := start(t, says(strings.Repeat("word ", 2000)))
	s := r.session()
	s.turn(strings.Repeat("a long question ", 50_000))
	events := s.turn("and a short one")

	used := r.model.Usage()
	if used.CacheRead == 0 || used.CacheWrite == 0 {
		t.Fatalf("the cache played no part: %+v", used)
	}
	nano := used.Input*4000 + used.Output*20_000 + used.CacheRead*200 + used.CacheWrite*5000
	want := obj{"usage.list_cost": obj{"currency": "USD", "amount": fmt.Sprint((nano + 5e6) / 1e7)}, "budget": nil}
	has(t, r.get(s.path), want)
	has(t, events.of("session.usage").last(), want)
}

func TestABudgetStopsATurnAcrossAKillUntilItIsRaised(t *testing.T) {
	t.Parallel()
	r := newRig(t).withSettings(dear).serve()
	s := r.budgeted()
	s.send(message("$ echo one\n$ echo two"))
	events := s.untilIdle("budget_reached")
	equal(t, "the calls that were paid for", events.of("agent.tool_result").texts(), []string{"one\n"})
	has(t, events.of("session.usage").last(), obj{"budget": budget(1)})

	r.restart(syscall.SIGKILL)
	s.reconnect()
	equal(t, "the cost", s.spent(), r.model.Usage().Output)
	r.refuses(400, "reached its budget", "POST "+s.path+"/events", batch(message("more")))
	r.refusesFor("budget_not_raised", s.path, obj{"budget": budget(s.spent())})
	s.send(interrupt) // which changes nothing
	r.post(s.path, obj{"title": "neither does this"})
	equal(t, "the status", s.status(), "idle")
	s.until("session.updated")

	raised := budget(s.spent() + 1)
	has(t, r.post(s.path, obj{"budget": raised}), obj{"budget": raised, "status": "running"})
	events = s.untilIdle("budget_reached")
	has(t, events[0], obj{"type": "session.updated", "budget": raised})
	equal(t, "the further calls", events.of("agent.tool_result").texts(), []string{"two\n"})

	has(t, r.post(s.path, obj{"budget": nil}), obj{"budget": nil})
	events = s.untilIdle("end_turn")
	has(t, events[0], obj{"type": "session.updated", "budget": nil})
	contains(t, events.answer(), "one", "two")
	equal(t, "the model's requests", len(r.model.Requests()), 3)
	r.refusesFor("budget_create_only", s.path, obj{"budget": budget(1000)})
	s.stillWorks()
}

func TestRaisingABudgetLeavesAFinishedTurnFinished(t *testing.T) {
	t.Parallel()
	r := newRig(t).withSettings(dear).serve()
	s := r.budgeted()
	s.turn("hello there")
	r.refuses(400, "reached its budget", "POST "+s.path+"/events", batch(message("more")))
	has(t, r.post(s.path, obj{"budget": budget(1000)}), obj{"status": "idle"})
	inOrder(t, s.turn("more"), "session.updated", wakes, "user.message", opens, "agent.thinking agent.message", closes, rests)
}

func TestABudgetRaisedWhileTheModelRepliesHolds(t *testing.T) {
	t.Parallel()
	reply, release := held(standin.Answer(standin.Say("Let me look."), standin.Bash("echo one")))
	r := newRig(t, reply).withSettings(dear).serve()
	s := r.budgeted()
	s.send(message("go"))
	r.awaitRequests(1)
	r.post(s.path, obj{"budget": budget(1000)})
	release()
	contains(t, s.untilIdle("end_turn").answer(), "one")
}

func TestAnswersPassAtTheCap(t *testing.T) {
	t.Parallel()
	r := newRig(t, calls("lookup", obj{"for": "a few words"}), says("done")).withSettings(dear).serve()
	s := r.budgeted(customTool("lookup"))
	s.send(message("go"))
	answer := result(s.untilAsked()[0], "found")
	r.refuses(400, "reached its budget", "POST "+s.path+"/events", batch(answer, system("be brief")))
	s.send(answer)
	s.untilIdle("budget_reached")
	r.post(s.path, obj{"budget": budget(1000)})
	equal(t, "the answer", s.untilIdle("end_turn").answer(), "done")
}

func TestABudgetNeedsAPrice(t *testing.T) {
	t.Parallel()
	r := newRig(t).withSettings("prices: {%s: free}", standin.PlainModel).serve()
	agent := r.create("/v1/agents", obj{"name": "tester", "model": standin.PlainModel, "tools": list{toolset()}})
	params := obj{"agent": agent, "environment_id": r.environment(), "budget": budget(100)}
	s := r.attach(r.create("/v1/sessions", params))

	r.withSettings("").restart(syscall.SIGTERM)
	s.reconnect()
	r.refusesFor("model_not_budgetable", "/v1/sessions", params)
	s.send(message("$ echo one"))
	lacks(t, s.untilIdle("budget_reached").of("session.usage").last().Get("usage").Raw, "list_cost")
	r.refusesFor("model_not_budgetable", s.path, obj{"budget": budget(1000)})
	r.post(s.path, obj{"budget": nil})
	contains(t, s.untilIdle("end_turn").answer(), "one")
}

func TestRunSaysThatItsBudgetIsSpent(t *testing.T) {
	t.Parallel()
	r := newRig(t).withSettings(dear)
	run := r.wakeful("run", "--budget", "0.01", "$ echo one")
	equal(t, "the exit status", run.wait(), 1)
	contains(t, run.stderr.String(), fmt.Sprintf("has cost $0.%02d and reached its budget of $0.01", r.model.Usage().Output))
}
