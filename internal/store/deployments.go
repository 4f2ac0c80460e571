package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/schedule"
)

// Deployments is for reading; [Tx.PutDeployment] stores one.
var Deployments = Table[wire.Deployment]{"deployment", func(d *wire.Deployment) (string, wire.Dates) {
	return d.ID, d.Dates
}}

// PutDeployment stores a deployment, and leaves its next tick alone.
func (tx *Tx) PutDeployment(d *wire.Deployment) error {
	if err := Deployments.Put(tx, d); err != nil {
		return err
	}
	if d.PausedReason == nil {
		if err := tx.DropHold(d.ID); err != nil {
			return err
		}
	}
	return tx.exec(`INSERT INTO deployments (id, workspace_id, agent_id, status) VALUES ($1, $2, $3, $4)
		ON CONFLICT (id) DO UPDATE SET agent_id = excluded.agent_id, status = excluded.status`, d.ID, tx.tenant, d.Agent.ID, d.Status)
}

// FindDeployments returns the deployments in a range that have an agent and a status. An
// empty agentID or status matches any.
func (v View) FindDeployments(r Range, agentID, status string) (list []*wire.Deployment, more bool, err error) {
	c := r.clause(v, Deployments.Kind)
	c.andIf(agentID != "", "d.agent_id = ?", agentID)
	c.andIf(status != "", "d.status = ?", status)
	return decoded[wire.Deployment](v, `SELECT o.doc FROM objects o JOIN deployments d ON d.id = o.id`, c, r)
}

// Reschedule sets a deployment's next tick to the first one after now, by the database's
// clock. It keeps a tick that is already due if the schedule still includes it. No tick
// fires twice, even if the clock is set back.
func (tx *Tx) Reschedule(d *wire.Deployment) error {
	var now, due, fired int64
	if err := tx.row(`SELECT {now}, due, fired FROM deployments WHERE id = $1`, d.ID).scan(&now, &due, &fired); err != nil {
		return err
	}
	if kept, err := tickAfter(d, due-1); err != nil || 0 < due && due <= now && kept == due {
		return err
	}
	return tx.scheduleAfter(d, max(now, fired), fired)
}

// Fired records that a tick has had its run, and moves on to the next.
func (tx *Tx) Fired(d *wire.Deployment, tick time.Time) error {
	return tx.scheduleAfter(d, tick.UnixMicro(), tick.UnixMicro())
}

func (tx *Tx) scheduleAfter(d *wire.Deployment, after, fired int64) error {
	due, err := tickAfter(d, after)
	if err != nil {
		return err
	}
	return tx.exec(`UPDATE deployments SET due = $2, fired = $3 WHERE id = $1`, d.ID, due, fired)
}

// tickAfter returns a deployment's first tick after a time, or 0 if there is none.
func tickAfter(d *wire.Deployment, after int64) (int64, error) {
	if d.Schedule == nil || d.PausedReason != nil || d.ArchivedAt != nil {
		return 0, nil
	}
	next, err := schedule.Ticks(d.Schedule.Cron)
	if err != nil {
		return 0, err
	}
	return max(next(time.UnixMicro(after)).UnixMicro(), 0), nil
}

// A Tick is a scheduled time of a deployment whose run had not started at ReadAt.
type Tick struct {
	Tenant, DeploymentID string
	Due, ReadAt          time.Time
}

// DueTicks returns the due ticks of every tenant, the oldest first.
func (s *Store) DueTicks(ctx context.Context) (ticks []Tick, err error) {
	err = s.View(ctx, "").each(`SELECT workspace_id, id, due, {now} FROM deployments WHERE due > 0 AND due <= (SELECT {now}) ORDER BY due, id`, nil, func(rows *sql.Rows) error {
		var t Tick
		var due, now int64
		err := rows.Scan(&t.Tenant, &t.DeploymentID, &due, &now)
		t.Due = time.UnixMicro(due)
		t.ReadAt = time.UnixMicro(now)
		ticks = append(ticks, t)
		return err
	})
	return ticks, err
}

// TakeTick locks a tick's deployment, and reports whether t is still its next tick.
func (tx *Tx) TakeTick(t Tick) (bool, error) {
	if err := tx.Lock(t.DeploymentID); err != nil {
		return false, err
	}
	err := tx.row(`SELECT id FROM deployments WHERE id = $1 AND due = $2`, t.DeploymentID, t.Due.UnixMicro()).scan(new(string))
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// AddRun records a run.
func (tx *Tx) AddRun(r *wire.Run) error {
	return tx.exec(`INSERT INTO runs (workspace_id, id, deployment_id, cause, failed, created_at, doc) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		tx.tenant, r.ID, r.DeploymentID, r.Trigger.Type, r.Error != nil, r.CreatedAt.UnixMicro(), string(wire.JSON(r)))
}

// A RunFilter narrows a list of runs. A zero field allows any.
type RunFilter struct {
	ID, DeploymentID, Trigger string
	Failed                    *bool
}

// Runs returns the runs in a range that pass a filter, and whether there are more.
func (v View) Runs(r Range, f RunFilter) (list []*wire.Run, more bool, err error) {
	var c clause
	c.and("o.workspace_id = ?", v.tenant)
	r.bound(&c)
	c.andIf(f.ID != "", "o.id = ?", f.ID)
	c.andIf(f.DeploymentID != "", "o.deployment_id = ?", f.DeploymentID)
	c.andIf(f.Trigger != "", "o.cause = ?", f.Trigger)
	if f.Failed != nil {
		c.and("o.failed = ?", *f.Failed)
	}
	return decoded[wire.Run](v, `SELECT doc FROM runs o`, &c, r)
}
