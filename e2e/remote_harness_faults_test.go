//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"testing"
)

func TestARemoteWakeIsReplayedAfterALostLease(t *testing.T) {
	t.Parallel()
	r := start(t)
	first := r.harnessProcess()
	second, secondID := r.newKey(obj{"harness": remoteName})
	s := r.remoteSession(nil, nil)
	s.send(message(countedCommand))

	// This lease really runs out, while a claim waits.
	silent := first.claimed(first.tryClaim(50, 1))
	w := first.claimWake()
	has(t, w.Result, obj{"id": silent.Get("id").Str, "attempt": 2, "input": silent.Get("input").Value()})
	for _, route := range []string{"heartbeat", "release", "end"} {
		equal(t, "an old lease's "+route, silent.post(route, "stale", obj{}).outcome(), "lease_lost")
	}
	outcome := w.begin()
	s.awaitFile("starts")
	second.nothingToClaim()

	r.expireLeases()
	equal(t, "an effect under a lease that has run out", w.post("events", "stale", remoteMessage("stale")).outcome(), "lease_lost")
	replayed := second.claimWake().begin()
	equal(t, "the end of the first process's loop", outcome(), "lease_lost")

	// A revocation ends the key's request and its lease.
	r.post(keysPath+"/"+secondID+"/revoke", nil)
	if got := replayed(); got != "lease_lost" { // if the request looked at its lease in that very moment
		contains(t, got, "401 ", "revoked")
	}
	last := first.claimed(first.tryClaim(0, 300))
	writeFile(t, s.file("go"), "")
	last.runs("ok")
	events := s.untilIdle("end_turn")
	equal(t, "the agent's messages", events.of("agent.message").texts(), []string{"1"})
	equal(t, "the calls", len(events.of("agent.tool_use")), 1)
	equal(t, "the model's requests", len(r.model.Requests()), 2)
}

func TestARemoteWakeOutlivesTheServer(t *testing.T) {
	t.Parallel()
	cut, release := held(says("This is cut off."))
	defer release()
	r := start(t, cut)
	s := r.remoteSession(nil, nil)
	s.send(message(countedCommand))
	w := r.harnessProcess().claimWake()

	for _, underWay := range []func(){func() { r.awaitRequests(1) }, func() { s.awaitFile("starts") }} {
		outcome := w.begin()
		underWay()
		r.server.signal(os.Kill)
		contains(t, outcome(), "cut off")
		r.alter(`UPDATE wakes SET free_at = 1`) // the server was away for longer than the lease
		r.serve()
		w.process.nothingToClaim()
		w.must("heartbeat", "", obj{})
	}
	s.reconnect()
	writeFile(t, s.file("go"), "")
	w.runs("ok")
	events := s.untilIdle("end_turn")
	equal(t, "the agent's messages", events.of("agent.message").texts(), []string{"1"})
	equal(t, "the model's requests", len(r.model.Requests()), 3)
}

func TestASessionSaysThatItsHarnessIsAway(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.remoteSession(nil, nil)
	s.send(message("hello"))
	eventually(t, "the wake", func() bool { return r.storedRows("wakes") == 1 })
	r.alter(`UPDATE wakes SET free_at = 1`)
	events := s.until("session.status_rescheduled")
	has(t, events.of("session.error").last(), obj{"error.retry_status.type": "retrying"})
	equal(t, "the status", s.status(), "rescheduling")

	process := r.harnessProcess()
	w := process.claimWake()
	s.until("session.status_running")
	w.must("events", "greeting", remoteMessage("I am back."))

	// A wake that no process gets any further with is ended.
	for range 9 {
		r.expireLeases()
		process.claimWake()
	}
	r.expireLeases()
	process.nothingToClaim()
	events = s.untilIdle("retries_exhausted")
	equal(t, "the agent's messages", events.of("agent.message").texts(), []string{"I am back."})
	contains(t, events.of("session.error").last().Raw, "10 times in a row")
}

func TestProcessesShareARemoteHarnessesWork(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	nodes := []*rig{r, r}
	if *onPostgres {
		nodes[1] = r.clustered().peer().serve("--role", "api")
	}
	r.serve()
	processes := []*rig{nodes[0].harnessProcess(), nodes[1].harnessProcess()}

	// Wakes that are waiting go out oldest first.
	var sessions []*session
	for i := range 4 {
		sessions = append(sessions, r.remoteSession(nil, nil))
		sessions[i].send(message(fmt.Sprint("first ", i)))
		eventually(t, "the wake", func() bool { return r.storedRows("wakes") == i+1 })
	}
	for i, s := range sessions {
		w := processes[i%2].claimWake()
		has(t, w.Result, obj{"session_id": s.id})
		w.runs("ok")
		equal(t, "the answer", s.untilIdle("end_turn").answer(), fmt.Sprint("first ", i))
	}

	// Claims that are waiting get one wake each.
	claims := make([]harnessReply, len(sessions))
	var waiting sync.WaitGroup
	for i := range claims {
		waiting.Go(func() { claims[i] = processes[i%2].tryClaim(50, 300) })
	}
	var want, got []string
	for _, s := range sessions {
		s.send(message("second"))
		want = append(want, s.id)
	}
	waiting.Wait()
	for i, claim := range claims {
		processes[i%2].claimed(claim).runs("ok")
		got = append(got, claim.Get("session_id").Str)
	}
	equal(t, "the sessions that were claimed", slices.Sorted(slices.Values(got)), want)
}

func TestARestoredCopyOffersNoWakeUntilItIsResumed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.shareKeys()
	s := r.serve().remoteSession(nil, nil)
	s.send(message("hello"))
	w := r.harnessProcess().claimWake()
	r.server.signal(os.Kill)

	copied := r.restored().serve()
	w.process = copied.as(w.process.key)
	equal(t, "the original's lease", w.post("heartbeat", "", obj{}).outcome(), "lease_lost")
	equal(t, "the status of a claim", w.process.tryClaim(0, 300).status, http.StatusNoContent)
	twin := s.via(copied)
	copied.post("/wakeful/v1/resume", nil)
	w.process.claimWake().runs("ok")
	equal(t, "the answer", twin.untilIdle("end_turn").answer(), "hello")
}
