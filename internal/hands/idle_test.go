package hands

import (
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
)

func TestWhenASandboxIsStopped(t *testing.T) {
	t.Parallel()
	job := func(cpu time.Duration, bytes int64) observation {
		return observation{activity: guest.Activity{Processes: 1, CPU: cpu, Bytes: bytes}}
	}
	for name, c := range map[string]struct {
		at    func(since time.Duration) observation
		after time.Duration
		flag  string
	}{
		"no jobs":           {func(time.Duration) observation { return observation{} }, DefaultIdleAfter, "--sandbox-idle"},
		"a sleeping server": {func(d time.Duration) observation { return job(d/500, int64(d.Seconds())*100) }, DefaultIdleAfter, "--sandbox-idle"},
		"an hour's build":   {func(d time.Duration) observation { return job(min(d, time.Hour), 0) }, time.Hour + DefaultIdleAfter, "--sandbox-idle"},
		"an endless loop":   {func(d time.Duration) observation { return job(d, 0) }, DefaultBusyLimit, "--sandbox-busy"},
		"an endless copy":   {func(d time.Duration) observation { return job(0, d.Milliseconds()*2) }, DefaultBusyLimit, "--sandbox-busy"},
		"a slow writer": {func(time.Duration) observation {
			return observation{activity: guest.Activity{Processes: 1}, changed: true}
		}, DefaultBusyLimit, "--sandbox-busy"},
		"a pod that cannot be saved for an hour": {func(d time.Duration) observation { return observation{atRisk: d < time.Hour} }, time.Hour, "--sandbox-idle"},
	} {
		turnEnd := time.Unix(0, 0)
		w := idleWatch{since: turnEnd, workedAt: turnEnd, next: turnEnd.Add(minCheckInterval)}
		var why string
		for looks := 0; why == "" && looks < 1000; looks++ {
			why = w.observe(w.next, c.at(w.next.Sub(turnEnd)), DefaultIdleAfter, DefaultBusyLimit)
		}
		stopped := w.checkedAt.Sub(turnEnd)
		if !strings.Contains(why, c.flag) || stopped < c.after || stopped > c.after+maxCheckInterval {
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
	p.backgroundJobs.Wait()
	p.leave(held)

	next.start()
	wantLive(t, p, working, next)
}
