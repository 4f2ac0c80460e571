package hands

import (
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
)

func TestWhenASandboxIsStopped(t *testing.T) {
	t.Parallel()
	job := func(cpu time.Duration, bytes int64) sighting {
		return sighting{activity: guest.Activity{Processes: 1, CPU: cpu, Bytes: bytes}}
	}
	for name, c := range map[string]struct {
		at    func(since time.Duration) sighting
		after time.Duration
		flag  string
	}{
		"no jobs":           {func(time.Duration) sighting { return sighting{} }, DefaultIdleAfter, "--sandbox-idle"},
		"a sleeping server": {func(d time.Duration) sighting { return job(d/500, int64(d.Seconds())*100) }, DefaultIdleAfter, "--sandbox-idle"},
		"an hour's build":   {func(d time.Duration) sighting { return job(min(d, time.Hour), 0) }, time.Hour + DefaultIdleAfter, "--sandbox-idle"},
		"an endless loop":   {func(d time.Duration) sighting { return job(d, 0) }, DefaultBusyLimit, "--sandbox-busy"},
		"an endless copy":   {func(d time.Duration) sighting { return job(0, d.Milliseconds()*2) }, DefaultBusyLimit, "--sandbox-busy"},
		"a slow writer": {func(time.Duration) sighting {
			return sighting{activity: guest.Activity{Processes: 1}, changed: true}
		}, DefaultBusyLimit, "--sandbox-busy"},
		"a pod that cannot be saved for an hour": {func(d time.Duration) sighting { return sighting{atRisk: d < time.Hour} }, time.Hour, "--sandbox-idle"},
	} {
		turnEnd := time.Unix(0, 0)
		w := watch{since: turnEnd, workedAt: turnEnd, next: turnEnd.Add(minLookEvery)}
		var why string
		for looks := 0; why == "" && looks < 1000; looks++ {
			why = w.see(w.next, c.at(w.next.Sub(turnEnd)), DefaultIdleAfter, DefaultBusyLimit)
		}
		stopped := w.lookedAt.Sub(turnEnd)
		if !strings.Contains(why, c.flag) || stopped < c.after || stopped > c.after+maxLookEvery {
			t.Errorf("%s: stopped after %v, want %v, because %q", name, stopped, c.after, why)
		}
	}
}

func TestAtTheCapASandboxAtWorkGoesLast(t *testing.T) {
	p := newPool(t, 2)
	working, quiet, next := newTurn(t, p), newTurn(t, p), newTurn(t, p)
	working.succeeds("while :; do sleep 0.1; done &")
	quiet.succeeds("true")
	working.Release(true)
	quiet.Release(true)

	p.IdleAfter = time.Nanosecond // so that the first look is due
	p.BusyLimit = time.Hour
	held := p.enter(quiet.lease.Sandbox) // or that look would stop it
	if err := p.Tend(t.Context()); err != nil {
		t.Fatal(err)
	}
	p.tending.Wait()
	p.leave(held)

	next.start()
	wantLive(t, p, working, next)
}
