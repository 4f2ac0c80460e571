package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// Endpoints is for reading; [Tx.PutEndpoint] and [Tx.DeleteEndpoint] change one.
var Endpoints = Table[wire.Endpoint]{"webhook_endpoint", func(e *wire.Endpoint) (string, wire.Dates) {
	return e.ID, wire.Dates{CreatedAt: e.CreatedAt}
}}

// PutEndpoint stores an endpoint, and replaces its subscriptions.
func (tx *Tx) PutEndpoint(e *wire.Endpoint) error {
	if err := Endpoints.Put(tx, e); err != nil {
		return err
	}
	subscribed, err := tx.unsubscribe(e.ID)
	if err != nil || e.State != wire.Enabled {
		return err
	}
	if subscribed == 0 { // it was disabled
		if err := tx.requeue(e.ID); err != nil {
			return err
		}
	}
	for _, eventType := range e.Events {
		err := tx.exec(`INSERT INTO subscriptions (workspace_id, type, endpoint_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, tx.tenant, eventType, e.ID)
		if err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) unsubscribe(endpointID string) (removed int64, err error) {
	return tx.changes(`DELETE FROM subscriptions WHERE workspace_id = $1 AND endpoint_id = $2`, tx.tenant, endpointID)
}

// requeue restarts the retry period of an endpoint's pending deliveries.
func (tx *Tx) requeue(endpointID string) error {
	return tx.exec(`UPDATE deliveries SET queued_at = {now} WHERE endpoint_id = $1 AND state = 'pending'`, endpointID)
}

// DeleteEndpoint removes an endpoint and its secret. Its deliveries, which nothing
// reaches without it, are left to [Store.ExpireDeliveries].
func (tx *Tx) DeleteEndpoint(id string) error {
	if err := Endpoints.Delete(tx, id); err != nil {
		return err
	}
	if _, err := tx.unsubscribe(id); err != nil {
		return err
	}
	if err := tx.DropHold(id); err != nil {
		return err
	}
	return tx.DropSecrets(id)
}

// Announce queues deliveries for the endpoints that subscribe to them. They commit or roll
// back together with the change that they announce.
func (tx *Tx) Announce(all ...wire.Announcement) error {
	for _, a := range all {
		at := ids.Now()
		id := ids.At("event", at)
		queued, err := tx.changes(`INSERT INTO deliveries (workspace_id, endpoint_id, id, state, queued_at, due, body)
			SELECT workspace_id, endpoint_id, CAST($3 AS TEXT), 'pending', {now}, {now}, CAST($4 AS TEXT) FROM subscriptions WHERE workspace_id = $1 AND type = $2`,
			tx.tenant, a.Type, id, string(a.Body(id, tx.tenant, wire.Time{Time: at})))
		if err != nil {
			return err
		}
		if queued > 0 {
			tx.wakeSender()
		}
	}
	return nil
}

// wakeSender notifies only this node, because any node can send.
func (tx *Tx) wakeSender() {
	tx.onCommit = append(tx.onCommit, func() { tx.feed.notify(Notice{Deliver: true}) })
}

// DueEndpoints returns the enabled endpoints that have a delivery due and are not held, each with its tenant.
func (s *Store) DueEndpoints(ctx context.Context) (map[string]string, error) {
	due := map[string]string{}
	return due, s.View(ctx, "").each(`SELECT endpoint_id, workspace_id FROM (SELECT DISTINCT endpoint_id, workspace_id FROM subscriptions WHERE endpoint_id NOT IN `+onHold+`) e
		WHERE EXISTS (SELECT 1 FROM deliveries d WHERE d.endpoint_id = e.endpoint_id AND state = 'pending' AND due <= (SELECT {now}))`, nil, func(rows *sql.Rows) error {
		var id, tenant string
		err := rows.Scan(&id, &tenant)
		due[id] = tenant
		return err
	})
}

const deliveryColumns = `id, endpoint_id, state, attempts, result, due, body`

func (v View) deliveries(query string, args ...any) (list []*wire.Delivery, err error) {
	err = v.each(query, args, func(rows *sql.Rows) error {
		d := &wire.Delivery{Type: "webhook_delivery"}
		var due int64
		err := rows.Scan(&d.ID, &d.EndpointID, &d.State, &d.Attempts, &d.LastResult, &due, (*[]byte)(&d.Event))
		list = append(list, d)
		if d.State == wire.Pending {
			d.NextAttemptAt = &wire.Time{Time: time.UnixMicro(due)}
		}
		return err
	})
	return list, err
}

// ClaimDeliveries begins an attempt at up to n deliveries that are due. No other attempt at
// them begins within the term.
func (tx *Tx) ClaimDeliveries(endpointID string, n int, term time.Duration) ([]*wire.Delivery, error) {
	const due = `endpoint_id = $1 AND state = 'pending' AND due <= (SELECT {now})`
	return tx.deliveries(`UPDATE deliveries SET due = {now} + $3, attempts = attempts + 1
		WHERE `+due+` AND id IN (SELECT id FROM deliveries WHERE `+due+` ORDER BY due LIMIT $2) RETURNING `+deliveryColumns, endpointID, n, term.Microseconds())
}

// claimed holds for a delivery that has been neither claimed anew nor sent again.
const claimed = `endpoint_id = $1 AND id = $2 AND due = $3 AND state = 'pending'`

// Delivered ends a claimed delivery.
func (tx *Tx) Delivered(d *wire.Delivery, result string) error {
	return tx.exec(`UPDATE deliveries SET state = 'delivered', result = $4 WHERE `+claimed, d.EndpointID, d.ID, d.NextAttemptAt.UnixMicro(), result)
}

// Undelivered schedules a retry of a claimed delivery after pause. It marks the delivery as
// failed if it was queued more than limit ago.
func (tx *Tx) Undelivered(d *wire.Delivery, result string, pause, limit time.Duration) error {
	return tx.exec(`UPDATE deliveries SET result = $4, due = {now} + $5, state = CASE WHEN queued_at < {now} - $6 THEN 'failed' ELSE state END WHERE `+claimed,
		d.EndpointID, d.ID, d.NextAttemptAt.UnixMicro(), result, pause.Microseconds(), limit.Microseconds())
}

// Resend queues a delivery as if it were new, or returns [ErrNotFound].
func (tx *Tx) Resend(endpointID, id string) (*wire.Delivery, error) {
	list, err := tx.deliveries(`UPDATE deliveries SET state = 'pending', queued_at = {now}, due = {now}, attempts = 0
		WHERE workspace_id = $1 AND endpoint_id = $2 AND id = $3 RETURNING `+deliveryColumns, tx.tenant, endpointID, id)
	if err != nil {
		return nil, err
	}
	if len(list) == 0 {
		return nil, ErrNotFound
	}
	tx.wakeSender()
	return list[0], nil
}

// Deliveries returns an endpoint's deliveries in a range of ids, and whether there are more.
// An empty state matches any.
func (v View) Deliveries(r Range, endpointID, state string) (list []*wire.Delivery, more bool, err error) {
	var c clause
	c.and("workspace_id = ? AND endpoint_id = ?", v.tenant, endpointID)
	r.bound(&c)
	c.andIf(state != "", "state = ?", state)
	query := `SELECT ` + deliveryColumns + ` FROM deliveries o` + c.tail("id", r.Desc, r.Limit+1)
	list, err = v.deliveries(query, c.args...)
	return list[:min(len(list), r.Limit)], len(list) > r.Limit, err
}

// ExpireDeliveries deletes the deliveries that were queued more than age ago, except those
// that wait for an endpoint which is disabled or held.
func (s *Store) ExpireDeliveries(ctx context.Context, age time.Duration) error {
	const parked = `SELECT 1 FROM objects o WHERE o.workspace_id = d.workspace_id AND o.kind = 'webhook_endpoint' AND o.id = d.endpoint_id
		AND (o.id IN ` + onHold + ` OR o.id NOT IN (SELECT endpoint_id FROM subscriptions))`
	const old = `SELECT endpoint_id, id FROM deliveries d WHERE queued_at < (SELECT {now}) - $1 AND (state <> 'pending' OR NOT EXISTS (` + parked + `)) LIMIT $2`
	for {
		if err := s.View(ctx, "").row(old, age.Microseconds(), 1).scan(new(string), new(string)); errors.Is(err, ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		if err := s.exec(ctx, `DELETE FROM deliveries WHERE (endpoint_id, id) IN (`+old+`)`, age.Microseconds(), rowsPerWrite); err != nil {
			return err
		}
	}
}
