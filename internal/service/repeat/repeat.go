// Package repeat runs the jobs that look in the store for something to do.
// A signal only makes one fast: its interval guarantees progress.
package repeat

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/wakeful/wakeful/internal/store"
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

// Newsworthy leaves out the errors of a shutdown, and those of an outage,
// which the store logs once for all who meet it.
func Newsworthy(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable)
}

// Signal fills a channel with room for one, unless it is full.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
