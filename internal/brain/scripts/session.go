package scripts

import (
	"context"
	"time"

	"github.com/wakeful/wakeful/internal/wire/script"
)

// retryPauses come before each further try, after a process has died of no fault of its script's
// or could not start. An error ends the script for good, and with it perhaps hours of work.
var retryPauses = []time.Duration{0, time.Second, 10 * time.Second}

// A Session evaluates the scripts of one session, while one driver has it.
type Session struct {
	pool    *Pool
	tenant  string
	running chan struct{} // holds a token for each evaluation that runs or is in the pool's line
}

// ForSession returns the pool as one session uses it.
func (p *Pool) ForSession(tenant string) *Session {
	return &Session{pool: p, tenant: tenant, running: make(chan struct{}, p.limits.runningPerSession)}
}

// Close ends the session's processes. No evaluation may be under way.
func (s *Session) Close() {
	s.pool.evict(func(idle *idleProcess) bool { return idle.session == s })
}

// Evaluate returns what a script does in the steps that the log does not have. Whatever the
// script does wrong is in the progress; an error means that ctx ended or the server failed.
func (s *Session) Evaluate(ctx context.Context, e script.Evaluation) (script.Progress, error) {
	for try := 0; ; try++ {
		progress, err := s.try(ctx, e)
		if ctx.Err() != nil {
			return script.Progress{}, ctx.Err()
		}
		if err == nil || try == len(retryPauses) {
			return progress, err
		}
		select {
		case <-time.After(retryPauses[try]):
		case <-ctx.Done():
			return script.Progress{}, ctx.Err()
		}
	}
}

func (s *Session) try(ctx context.Context, e script.Evaluation) (script.Progress, error) {
	select {
	case s.running <- struct{}{}:
		defer func() { <-s.running }()
	case <-ctx.Done():
		return script.Progress{}, ctx.Err()
	}
	if err := s.pool.enter(ctx, s.tenant); err != nil {
		return script.Progress{}, err
	}
	defer s.pool.leave(s.tenant)

	p, err := s.processFor(e)
	if err != nil {
		return script.Progress{}, err
	}
	progress, err := p.evaluate(ctx, e)
	if err != nil || progress.End != nil || ctx.Err() != nil {
		p.stop()
	} else {
		s.pool.keep(s, e.ID, p)
	}
	return progress, err
}

// processFor returns the script's idle process if that can go on from the log, or else a new one.
func (s *Session) processFor(e script.Evaluation) (*process, error) {
	var found *process
	for _, idle := range s.pool.take(func(idle *idleProcess) bool { return idle.session == s && idle.id == e.ID }) {
		if found == nil && idle.canContinue(e) {
			found = idle.process
		} else {
			idle.stop()
		}
	}
	if found != nil {
		return found, nil
	}
	return startProcess(e, s.pool.limits.process)
}
