package deployments

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/wakeful/wakeful/internal/service/repeat"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/schedule"
	"github.com/wakeful/wakeful/session"
)

// A Scheduler starts deployments' runs when they are due.
type Scheduler struct {
	Store       *store.Store
	Deployments *Service
	Log         *slog.Logger
}

// maxLaunches bounds what one tenant's runs fetch at once, and keeps a slow URL from delaying other tenants.
const maxLaunches = 4

// A tick gets so many tries, outages aside, before a failure of the server's own becomes its run's.
const maxTries = 3

var errUnknown = wire.Unusable("unknown", "", "the server failed; its log has the cause under this deployment's id")

// Run works until ctx ends. Any number of nodes may call it, because
// a run, its session and the step to the next tick are one transaction.
func (s *Scheduler) Run(ctx context.Context) {
	tasks := repeat.Tasks{PerTenant: maxLaunches}
	defer tasks.Wait()
	repeat.Run(ctx, s.Log, "looking for deployments to run", repeat.Sweep, nil, func(ctx context.Context) error {
		ticks, err := s.Store.DueTicks(ctx)
		for _, t := range ticks {
			tasks.Start(t.Tenant, t.DeploymentID, func() { s.fireWithRetries(ctx, t) })
		}
		return err
	})
}

// fireWithRetries leaves a tick for the next sweep if the storage is away or the deployment has changed.
func (s *Scheduler) fireWithRetries(ctx context.Context, t store.Tick) {
	for try := 0; try <= maxTries; try++ {
		err := s.fire(ctx, t, try == maxTries)
		if errors.Is(err, errOutdated) || !repeat.Newsworthy(ctx, err) {
			return
		}
		s.Log.Error("a scheduled run failed", "deployment", t.DeploymentID, "error", err)
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

// fire gives a tick its run. Of several that passed while no node was running, only the last gets one.
func (s *Scheduler) fire(ctx context.Context, t store.Tick, giveUp bool) error {
	seen, err := store.Deployments.Get(s.Store.View(ctx, t.Tenant), t.DeploymentID)
	if err != nil || seen.Schedule == nil {
		return err
	}
	next, err := schedule.Ticks(seen.Schedule.Cron)
	if err != nil {
		return err
	}
	tick := t.Due
	for later := next(tick); !later.IsZero() && !later.After(t.ReadAt); later = next(later) {
		tick = later
	}
	l := Launch{of: seen, err: errUnknown}
	if !giveUp {
		l = s.Deployments.Prepare(ctx, t.Tenant, seen)
	}
	return s.Store.Write(ctx, t.Tenant, func(tx *store.Tx) error {
		if due, err := tx.TakeTick(t); !due {
			return err
		}
		d, err := store.Deployments.Get(tx.View, t.DeploymentID)
		if err != nil {
			return err
		}
		run, err := s.Deployments.run(tx, d, l, wire.Trigger{Type: "schedule", ScheduledAt: wire.Time{Time: tick}})
		if err != nil {
			return err
		}
		if err := tx.Fired(d, tick); err != nil {
			return err
		}
		return conclude(tx, d, run)
	})
}

// conclude does what follows from a scheduled run, and from no manual one.
func conclude(tx *store.Tx, d *wire.Deployment, run *wire.Run) (err error) {
	result := "failed"
	if run.Error == nil {
		result = "succeeded"
		d.Schedule.LastRunAt = &run.CreatedAt
		err = tx.PutDeployment(d)
	} else if run.Error.Type != rejected && run.Error.Type != "unknown_error" { // which may pass by themselves
		err = pause(tx, d, &wire.PausedReason{Type: "error", Error: &session.Tag{Type: run.Error.Type}})
	}
	if err != nil {
		return err
	}
	return tx.Announce(wire.Announcement{Type: "deployment_run.started", ID: run.ID}, wire.Announcement{Type: "deployment_run." + result, ID: run.ID})
}
