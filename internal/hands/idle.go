package hands

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
)

// Between two looks, jobs are at work if they have changed a saved file or reached one
// of these. A server that waits for requests, or a sleep, stays far below both.
const (
	busyCPUShare       = 0.01 // of one processor
	busyBytesPerSecond = 1 << 10
)

// The time between two looks at a sandbox that has jobs is half of IdleAfter, within these.
const (
	minLookEvery = time.Second
	maxLookEvery = 5 * time.Minute
)

// A watch is what the pool has seen of a sandbox since its last turn.
type watch struct {
	since time.Time // the slot's idleSince, when the watch began
	next  time.Time // of the next look

	lookedAt time.Time
	activity guest.Activity // as it was then

	working  bool // at the last look; jobs count as working until a second look can tell
	workedAt time.Time

	atRisk bool // as in the last [sighting]
}

// Tend begins the saves that are asked for, and the looks at sandboxes between their turns.
// A look saves what jobs have written, and stops a sandbox that is idle. All of that goes
// on in the background, and a later call returns its error.
func (p *Pool) Tend(ctx context.Context) error {
	err := p.serveSaves(ctx)
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.live {
		if s.users > 0 || s.seating != nil {
			continue
		}
		if !s.watch.since.Equal(s.idleSince) {
			s.watch = watch{since: s.idleSince, next: s.idleSince.Add(min(minLookEvery, p.IdleAfter)), workedAt: s.idleSince, working: s.watch.working}
		}
		if now.Before(s.watch.next) {
			continue
		}
		s.users++
		p.inBackground(func(ctx context.Context) error {
			defer p.release(s)
			return p.look(ctx, s)
		})
	}
	err = errors.Join(err, p.failure)
	p.failure = nil
	return err
}

func (p *Pool) look(ctx context.Context, s *slot) error {
	var seen sighting
	if link := guestOf(s.currentHand(ctx)); link != nil && link.Alive() {
		seen.activity, _ = link.Activity(ctx) // an older hand cannot tell, and so has no jobs
		changed, failed, err := p.saveNow(ctx, s)
		if err != nil {
			return err
		}
		seen.changed = changed
		seen.atRisk = failed && roams(p.providerOf(s))
	}

	p.mu.Lock()
	why := s.watch.see(time.Now(), seen, p.IdleAfter, p.BusyLimit)
	undisturbed := s.users == 1 && s.seating == nil && p.live[s] && s.watch.since.Equal(s.idleSince)
	if why == "" || !undisturbed {
		p.mu.Unlock()
		return nil
	}
	p.beginStop(s)
	p.mu.Unlock()

	defer func() { <-s.locked }()
	err := p.rest(ctx, s, why)
	if err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.count(s, true) // the next look tries again
	}
	return err
}

// A sighting is what one look has found.
type sighting struct {
	activity guest.Activity
	changed  bool // files have, since the last save
	atRisk   bool // the save failed, and the files would end with the sandbox
}

// see takes in a look, and returns why the sandbox is to be stopped, if it is.
func (w *watch) see(now time.Time, seen sighting, idleAfter, busyLimit time.Duration) (why string) {
	first := w.lookedAt.IsZero()
	hasJobs := seen.activity.Processes > 0
	w.working = hasJobs && (first || seen.changed || atWork(w.activity, seen.activity, now.Sub(w.lookedAt)))
	if w.working && !first {
		w.workedAt = now
	}
	w.lookedAt = now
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
	again := now.Add(min(max(idleAfter/2, minLookEvery), maxLookEvery))
	if (hasJobs || seen.atRisk) && (again.Before(idleAt) || idleAt.Sub(now) < minLookEvery) {
		w.next = again
	}
	if limitAt.Before(w.next) {
		w.next = limitAt
	}
	return ""
}

// atWork compares two readings. A count falls when a process ends, which is work too.
func atWork(before, after guest.Activity, elapsed time.Duration) bool {
	cpu := after.CPU - before.CPU
	bytes := after.Bytes - before.Bytes
	return cpu < 0 || bytes < 0 || cpu.Seconds() >= busyCPUShare*elapsed.Seconds() || float64(bytes) >= busyBytesPerSecond*elapsed.Seconds()
}
