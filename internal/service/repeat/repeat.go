// Package repeat runs the loop of a background job, such as one that looks for due webhooks.
// A signal only makes a job run sooner: its interval is what guarantees progress.
package repeat

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// Sweep is the usual interval, and so bounds what a lost notice costs.
const Sweep = 2 * time.Second

// Run does a job now, then at intervals and whenever sooner is signalled, until ctx ends.
func Run(ctx context.Context, log *slog.Logger, what string, every time.Duration, sooner <-chan struct{}, job func(context.Context) error) {
	tick := time.NewTicker(every)
	defer tick.Stop()
	for {
		Report(ctx, log, what, job(ctx))
		select {
		case <-tick.C:
		case <-sooner:
		case <-ctx.Done():
			return
		}
	}
}

// Report logs a job's error if that is newsworthy.
func Report(ctx context.Context, log *slog.Logger, what string, err error) {
	if Newsworthy(ctx, err) {
		log.Error(what+" failed and will be tried again", "error", err)
	}
}

// A loggedError may have been logged already, once for all who meet it. An outage of the store is one.
type loggedError interface {
	error
	Logged() bool
}

// Newsworthy reports whether an error should be logged. It leaves out the errors of a
// shutdown, and those whose method Logged returns true.
func Newsworthy(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil {
		return false
	}
	logged, ok := errors.AsType[loggedError](err)
	return !ok || !logged.Logged()
}

// Signal fills a channel with room for one, unless it is full.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
