//go:build linux

package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"
)

// A fleet is one session, and workers that a test plays by their requests.
type fleet struct {
	*rig
	s     *session
	key   *rig
	queue string
}

func newFleet(t *testing.T) *fleet {
	r := team(t).serve()
	s, environment, key := r.hosted(nil)
	return &fleet{r, s, key, "/v1/environments/" + environment + "/work/"}
}

// poll is that of a `wakeful worker`, or with no patience that of an SDK's.
func (f *fleet) poll(worker, patience string) gjson.Result {
	f.t.Helper()
	headers := []option.RequestOption{option.WithHeader("Anthropic-Worker-ID", worker)}
	if patience != "" {
		headers = append(headers, option.WithHeader("Wakeful-Worker-Patience", patience))
	}
	return f.key.do("GET "+f.queue+"poll", nil, headers...)
}

func (f *fleet) getsNothing(why, worker, patience string) {
	f.t.Helper()
	equal(f.t, "what "+worker+" is offered "+why, f.poll(worker, patience).Raw, "null")
}

// begin starts a turn with one call, and returns the call's id.
func (f *fleet) begin() string {
	f.s.send(message("$ ls"))
	return f.s.untilAsked()[0]
}

// answer has a worker take the session, answer its call and leave. It returns the turn's events.
func (f *fleet) answer(callID, worker, patience string) items {
	f.t.Helper()
	work := f.poll(worker, patience)
	if !work.IsObject() {
		f.t.Fatalf("%s is offered nothing", worker)
	}
	path := f.queue + work.Get("id").Str
	f.key.post(path+"/ack", nil)
	f.key.post(f.s.path+"/events", batch(toolResult(callID, "done")))
	events := f.s.untilDone()
	f.key.post(path+"/stop", obj{"force": true})
	return events
}

// pass makes it so much later for the workers and the reservations.
func (f *fleet) pass(d time.Duration) {
	f.alter(fmt.Sprintf(`UPDATE workers SET arrived_at = arrived_at - %[1]d, present_until = present_until - %[1]d`, d.Microseconds()))
	f.alter(fmt.Sprintf(`UPDATE work SET reserved_until = reserved_until - %d`, d.Microseconds()))
}

func (f *fleet) tellsOfAMove(events items, want bool) {
	f.t.Helper()
	if !want {
		equal(f.t, "the errors", len(events.of("session.error")), 0)
		lacks(f.t, said(events.of("user.tool_result")), "another worker")
		return
	}
	contains(f.t, events.of("session.error").last().Get("error.message").Str, "moved to another worker")
	contains(f.t, f.told(), "done", "before this call, the session moved to another worker")
}

func TestASessionWaitsForItsWorkerUntilThatIsGone(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	const patience = "120"
	f.tellsOfAMove(f.answer(f.begin(), "home", patience), false)
	f.getsNothing("with no turn", "other", patience)

	call := f.begin()
	f.pass(time.Minute)
	f.getsNothing("while the home lives", "other", patience)
	f.getsNothing("while the home lives", "", "")
	f.pass(time.Hour)
	f.getsNothing("just after an outage", "other", patience)
	f.tellsOfAMove(f.answer(call, "home", patience), false)

	// A worker that is busy need not poll, and its heartbeats show that it lives.
	f.create("/v1/sessions", obj{"agent": f.agent("a", nil), "environment_id": f.get(f.s.path).Get("environment_id").Str})
	busy := f.queue + f.poll("home", patience).Get("id").Str
	f.key.post(busy+"/ack", nil)
	call = f.begin()
	for range 4 {
		f.pass(100 * time.Second)
		f.key.post(busy+"/heartbeat", nil)
		f.getsNothing("while the home is busy", "other", patience)
	}

	f.pass(100 * time.Second)
	f.getsNothing("within the home's patience", "other", patience)
	f.pass(time.Minute)
	f.tellsOfAMove(f.answer(call, "other", patience), true)

	call = f.begin()
	f.getsNothing("now that the session has moved", "home", patience)
	f.tellsOfAMove(f.answer(call, "other", patience), false)
	f.key.refuses(400, "number of seconds", "GET "+f.queue+"poll", nil, option.WithHeader("Wakeful-Worker-Patience", "2m"))
}

func TestAnOutageThatOutlastsOnlyTheHomesPatienceMovesNoSession(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	const patience = "120"
	f.poll("other", patience) // takes the first item, and lets it lapse
	f.alter(`UPDATE work SET offered_at = 0`)
	f.pass(20 * time.Second)
	f.answer(f.begin(), "home", patience)
	f.pass(20 * time.Second)
	f.getsNothing("with no turn", "other", patience)

	call := f.begin()
	f.pass(131 * time.Second)
	f.getsNothing("just after an outage", "other", patience)
	f.tellsOfAMove(f.answer(call, "home", patience), false)
}

func TestAWorkerThatSeldomPollsTakesTheSessionOfOneThatIsGone(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.answer(f.begin(), "home", "120")
	call := f.begin()
	f.getsNothing("while the home lives", "seldom", "5")
	f.pass(time.Hour)
	f.tellsOfAMove(f.answer(call, "seldom", "5"), true)
}

func TestAnSDKsWorkerHoldsUpNoSessionForLong(t *testing.T) {
	t.Parallel()
	f := newFleet(t)

	// One that drains the queue and exits is never waited for.
	f.answer(f.begin(), "drain", "")
	f.getsNothing("with no turn", "drain", "")
	f.tellsOfAMove(f.answer(f.begin(), "resident", ""), true)

	f.getsNothing("with no turn", "resident", "")
	f.getsNothing("with no turn", "resident", "")
	call := f.begin()
	f.getsNothing("while the home polls", "second", "")
	f.tellsOfAMove(f.answer(call, "resident", ""), false)

	call = f.begin()
	f.alter(fmt.Sprintf(`UPDATE work SET reserved_until = reserved_until - %d`, (5 * time.Minute).Microseconds()))
	f.tellsOfAMove(f.answer(call, "second", ""), true)
}

func TestTwoWorkersKeepTheirOwnSessions(t *testing.T) {
	t.Parallel()
	r := start(t)
	s, environment, key := r.hosted(nil)
	_, startHome := r.farSide(environment, key.key)
	_, startOther := r.farSide(environment, key.key)
	home := startHome()
	s.workerTurn("$ echo kept >file")
	startOther()

	// The other is the only one to poll while the home restarts.
	home.signal(syscall.SIGTERM)
	s.send(message("$ cat file"))
	s.untilAsked()
	eventually(t, "both workers to have polled", func() bool { return r.storedRows("workers") == 2 })
	r.alter(`UPDATE workers SET arrived_at = 0`)
	startHome()
	events := s.untilDone()
	contains(t, said(events.of("user.tool_result")), "kept\n")
	equal(t, "the errors", len(events.of("session.error")), 0)
}

func TestAFullWorkerMakesRoomOnlyForASessionWithFilesThere(t *testing.T) {
	t.Parallel()
	r := start(t)
	first, environment, key := r.hosted(nil)
	another := func() *session {
		return r.attach(r.create("/v1/sessions", obj{"agent": r.agent("a", nil), "environment_id": environment}))
	}
	_, work := r.farSide(environment, key.key)
	worker := work()
	first.workerTurn("$ echo first >file")
	worker.signal(syscall.SIGTERM)
	work("--max-sandboxes", "1")
	another().workerTurn("$ true")

	stranger := another()
	contains(t, first.workerTurn("$ cat file"), "first\n")
	has(t, key.get("/v1/environments/"+environment+"/work/poll"), obj{"data.id": stranger.id})
}
