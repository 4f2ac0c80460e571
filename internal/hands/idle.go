package hands

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
)

// Background jobs count as busy if, between two checks, they have changed a saved file or
// reached one of these rates. A server that waits for requests, or a sleep, stays far below
// both.
const (
	busyCPUShare       = 0.01 // of one processor
	busyBytesPerSecond = 1 << 10
)

// A sandbox that has jobs is checked every half of IdleAfter, within these bounds.
const (
	minCheckInterval = time.Second
	maxCheckInterval = 5 * time.Minute
)

// An idleWatch is what the pool has observed of a sandbox since its last turn.
type idleWatch struct {
	since time.Time // the slot's idleSince, when the watch began
	next  time.Time // when the next check is due

	checkedAt time.Time
	activity  guest.Activity // as of the last check

	working  bool // as of the last check; jobs count as working until a second check can tell
	workedAt time.Time

	atRisk bool // as in the last [observation]
}

// Tend starts the saves that have been requested, and the idle checks that are due. An idle
// check saves what background jobs have written, and stops the sandbox if it is idle. Both
// run in the background, and a later call of Tend returns their error.
func (p *Pool) Tend(ctx context.Context) error {
	err := p.serveSaves(ctx)
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.live {
		p.saveStreamed(s, now)
		if s.users > 0 || s.admission != nil {
			continue
		}
		if !s.watch.since.Equal(s.idleSince) {
			s.watch = idleWatch{since: s.idleSince, next: s.idleSince.Add(min(minCheckInterval, p.IdleAfter)), workedAt: s.idleSince, working: s.watch.working}
		}
		if now.Before(s.watch.next) {
			continue
		}
		s.users++
		p.inBackground(func(ctx context.Context) error {
			defer p.release(s)
			return p.checkIdle(ctx, s)
		})
	}
	err = errors.Join(err, p.failure)
	p.failure = nil
	return err
}

func (p *Pool) checkIdle(ctx context.Context, s *slot) error {
	var seen observation
	if link := guestOf(s.currentHand(ctx)); link != nil && link.Alive() {
		seen.activity, _ = link.Activity(ctx) // an older guest cannot tell, and counts as having no jobs
		changed, failed, err := p.saveNow(ctx, s)
		if err != nil {
			return err
		}
		seen.changed = changed
		seen.atRisk = failed && isRoamer(p.providerOf(s))
	}

	p.mu.Lock()
	why := s.watch.observe(time.Now(), seen, p.IdleAfter, p.BusyLimit)
	undisturbed := s.users == 1 && s.admission == nil && p.live[s] && s.watch.since.Equal(s.idleSince)
	if why == "" || !undisturbed {
		p.mu.Unlock()
		return nil
	}
	p.beginStop(s)
	p.mu.Unlock()

	defer func() { <-s.locked }()
	err := p.saveAndStop(ctx, s, why)
	if err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.setLive(s, true) // the next check tries again
	}
	return err
}

// An observation is what one idle check found.
type observation struct {
	activity guest.Activity
	changed  bool // files have changed since the last save
	atRisk   bool // the save failed, and stopping the sandbox would lose the files
}

// observe records a check and schedules the next. It returns the reason to stop the sandbox,
// or "" to keep it running.
func (w *idleWatch) observe(now time.Time, seen observation, idleAfter, busyLimit time.Duration) (why string) {
	first := w.checkedAt.IsZero()
	hasJobs := seen.activity.Processes > 0
	w.working = hasJobs && (first || seen.changed || isBusy(w.activity, seen.activity, now.Sub(w.checkedAt)))
	if w.working && !first {
		w.workedAt = now
	}
	w.checkedAt = now
	w.activity = seen.activity
	w.atRisk = seen.atRisk

	limit := max(busyLimit, idleAfter)
	idleAt := w.workedAt.Add(idleAfter)
	limitAt := w.since.Add(limit)
	switch {
	case !w.working && !seen.atRisk && !now.Before(idleAt):
		return fmt.Sprintf("it had had no turn and done no work for %v (--sandbox-idle)", idleAfter)
	case !now.Before(limitAt):
		return fmt.Sprintf("it had had no turn for %v, the limit for one that is at work (--sandbox-busy)", limit)
	}

	w.next = idleAt
	again := now.Add(min(max(idleAfter/2, minCheckInterval), maxCheckInterval))
	if (hasJobs || seen.atRisk) && (again.Before(idleAt) || idleAt.Sub(now) < minCheckInterval) {
		w.next = again
	}
	if limitAt.Before(w.next) {
		w.next = limitAt
	}
	return ""
}

// isBusy compares two readings. A counter falls when a process exits, which counts as work
// too.
func isBusy(before, after guest.Activity, elapsed time.Duration) bool {
	cpu := after.CPU - before.CPU
	bytes := after.Bytes - before.Bytes
	return cpu < 0 || bytes < 0 || cpu.Seconds() >= busyCPUShare*elapsed.Seconds() || float64(bytes) >= busyBytesPerSecond*elapsed.Seconds()
}
