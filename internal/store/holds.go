package store

import (
	"context"
	"database/sql"
	"errors"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/internal/wire/schedule"
)

// A copy of a database would repeat what its original does: run the schedules, send the
// webhooks, and finish the turns and the dreams. So a copy puts that work on hold until [Store.Resume]. Work
// that is begun in the copy is not held.

// onHold is the part of a query that lists what is held, by id.
const onHold = `(SELECT id FROM holds)`

// Holds counts what is held.
type Holds struct {
	Deployments int `json:"deployments"`
	Webhooks    int `json:"webhooks"`
	Sessions    int `json:"sessions"`
	Dreams      int `json:"dreams"`
}

// A heldObject is a row of holds.
type heldObject struct{ id, tenant, kind string }

func (v View) heldObjects(query string, args ...any) (list []heldObject, err error) {
	err = v.each(query, args, func(rows *sql.Rows) error {
		var h heldObject
		err := rows.Scan(&h.id, &h.tenant, &h.kind)
		list = append(list, h)
		return err
	})
	return list, err
}

// holdWork holds the work of all tenants.
func (tx *Tx) holdWork() error {
	if err := tx.endWakeLeases(`key_id <> ''`); err != nil {
		return err
	}
	found, err := tx.heldObjects(`SELECT id, workspace_id, kind FROM objects
		WHERE kind = $1 OR kind = $2 AND NOT archived OR kind = $3 AND
			(id IN (SELECT id FROM sessions WHERE needs_brain) OR id IN (SELECT session_id FROM wakes WHERE wanted))
			OR kind = $4 AND id IN (SELECT id FROM dreams WHERE status IN ($5, $6))`,
		Endpoints.Kind, Deployments.Kind, sessionDocs.Kind, Dreams.Kind, wire.DreamPending, wire.DreamRunning)
	if err != nil {
		return err
	}
	for _, h := range found {
		tx.tenant = h.tenant
		if err := tx.holdIfActive(h); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) holdIfActive(h heldObject) error {
	switch h.kind {
	case Deployments.Kind:
		d, err := Deployments.Get(tx.View, h.id)
		if err != nil || d.PausedReason != nil {
			return err
		}
		if err := tx.pauseQuietly(d, &wire.PausedReason{Type: "manual"}); err != nil {
			return err
		}
	case sessionDocs.Kind:
		head, err := tx.Head(h.id)
		if err != nil {
			return err
		}
		if !head.Busy() && !head.State.MidTurn() && !head.Operating() {
			return nil // only a checkpoint is left to take
		}
	}
	return tx.exec(`INSERT INTO holds (id, workspace_id, kind) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, h.id, h.tenant, h.kind)
}

// pauseQuietly pauses a deployment, or unpauses it if why is nil. It sends no webhook,
// because a receiver would think that the original database had sent it.
func (tx *Tx) pauseQuietly(d *wire.Deployment, why *wire.PausedReason) error {
	d.Pause(why)
	if err := tx.PutDeployment(schedule.WithUpcoming(d, wire.Time{Time: ids.Now()})); err != nil {
		return err
	}
	return tx.Reschedule(d)
}

// Held reports whether an object is held.
func (v View) Held(id string) (held bool, err error) {
	err = v.row(`SELECT EXISTS (SELECT 1 FROM holds WHERE id = $1)`, id).scan(&held)
	return held, err
}

// DropHold releases an object's hold, if it has one. It wakes nothing.
func (tx *Tx) DropHold(id string) error {
	return tx.exec(`DELETE FROM holds WHERE id = $1 AND workspace_id = $2`, id, tx.tenant)
}

// Holds counts what is held, in all tenants.
func (s *Store) Holds(ctx context.Context) (h Holds, err error) {
	err = s.View(ctx, "").row(`SELECT count(*) FILTER (WHERE kind = $1), count(*) FILTER (WHERE kind = $2),
		count(*) FILTER (WHERE kind = $3), count(*) FILTER (WHERE kind = $4) FROM holds`,
		Deployments.Kind, Endpoints.Kind, sessionDocs.Kind, Dreams.Kind).scan(&h.Deployments, &h.Webhooks, &h.Sessions, &h.Dreams)
	return h, err
}

// Resume releases every hold. After a failure, it can be called again.
func (s *Store) Resume(ctx context.Context) error {
	all, err := s.View(ctx, "").heldObjects(`SELECT id, workspace_id, kind FROM holds`)
	if err != nil {
		return err
	}
	for _, h := range all {
		err := s.Write(ctx, h.tenant, func(tx *Tx) error { return tx.resume(h) })
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	s.broadcast(Notice{Sweep: true})
	s.notify(Notice{Deliver: true, Dream: true})
	return nil
}

// resume releases one hold. It returns [ErrNotFound] if the hold is already gone.
func (tx *Tx) resume(h heldObject) error {
	if err := tx.Lock(h.id); err != nil {
		return err
	}
	err := tx.row(`DELETE FROM holds WHERE id = $1 RETURNING id`, h.id).scan(new(string))
	if err != nil {
		return err
	}
	switch h.kind {
	case sessionDocs.Kind:
		return tx.endWakeLeases(`session_id = $1 AND key_id = ''`, h.id) // its wait for a process begins now
	case Dreams.Kind:
		return tx.exec(`UPDATE dreams SET clock_start = {now} WHERE id = $1`, h.id) // a backup may be older than the time limit
	case Endpoints.Kind:
		return tx.requeue(h.id)
	case Deployments.Kind:
		d, err := Deployments.Get(tx.View, h.id)
		if err != nil {
			return err
		}
		return tx.pauseQuietly(d, nil)
	}
	return nil
}
