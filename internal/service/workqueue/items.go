package workqueue

import (
	"cmp"
	"errors"
	"time"

	"github.com/wakeful/wakeful/internal/service/environments"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/wire"
)

// TokenPrefix begins the token that a poll gives out with a work item.
const TokenPrefix = datadir.KeyPrefix + "work-"

// How long a worker keeps an item without a heartbeat, in seconds.
const (
	DefaultTTL = 300
	MaxTTL     = 3600
)

// A Queue serves the work queues of every environment.
type Queue struct {
	Store *store.Store

	pollers pollers
}

// CheckSelfHosted refuses an environment that has no queue.
func CheckSelfHosted(v store.View, environmentID string) error {
	env, err := environments.Kind.Get(v, environmentID)
	if err == nil && !env.SelfHosted() {
		return refusal.Invalid("environment %s is not self_hosted, so it has no work or workers", environmentID)
	}
	return err
}

func orMissingItem(err error, id string) error {
	return refusal.OrMissing(err, "work item of this environment", id)
}

// Get returns a work item.
func Get(v store.View, environmentID, id string) (*wire.Work, error) {
	w, err := v.Work(environmentID, id)
	if err != nil {
		return nil, orMissingItem(err, id)
	}
	return &w.Work, nil
}

func change(tx *store.Tx, environmentID, id string, apply func(*store.Work) error) (*wire.Work, error) {
	w, err := Change(tx, environmentID, id, apply)
	if err != nil {
		return nil, orMissingItem(err, id)
	}
	return &w.Work, nil
}

// Update changes a work item's metadata.
func Update(tx *store.Tx, environmentID, id string, in *wire.UpdateWork) (*wire.Work, error) {
	return change(tx, environmentID, id, func(w *store.Work) error { return in.Apply(&w.Work) })
}

// Acknowledge takes an item out of the queue. A repeat succeeds and changes nothing.
func Acknowledge(tx *store.Tx, environmentID, id string) (*wire.Work, error) {
	return change(tx, environmentID, id, func(w *store.Work) error {
		if w.State == wire.WorkQueued {
			at := resource.Now()
			w.State = wire.WorkStarting
			w.AcknowledgedAt = &at
			w.ExpiresAt = at.Add(DefaultTTL * time.Second)
		}
		return nil
	})
}

// Stop asks an item's worker to stop. An item that no worker has, or a forced stop, ends at once.
func Stop(tx *store.Tx, environmentID, id string, in *wire.StopWork) (*wire.Work, error) {
	return change(tx, environmentID, id, func(w *store.Work) error {
		if w.State == wire.WorkStopped {
			return nil
		}
		w.StopRequestedAt = cmp.Or(w.StopRequestedAt, new(resource.Now()))
		if in.Force || !w.Taken() {
			w.State = wire.WorkStopped
		} else {
			w.State = wire.WorkStopping
		}
		return nil
	})
}

// Heartbeat extends a worker's lease on an item by ttl seconds. If expectedLast is
// set, it must be the item's last heartbeat.
func Heartbeat(tx *store.Tx, environmentID, id string, ttl int, expectedLast string) (beat wire.Heartbeat, err error) {
	_, err = change(tx, environmentID, id, func(w *store.Work) error {
		last := cmp.Or(w.LastHeartbeat(), wire.NoHeartbeat)
		switch {
		case w.State == wire.WorkQueued:
			return refusal.Invalid("work item %s is still queued; acknowledge it first", w.ID)
		case w.State == wire.WorkStopping, w.State == wire.WorkStopped:
		case expectedLast != "" && expectedLast != last:
			lease := map[string]any{"last_heartbeat": w.HeartbeatAt, "lease_extended": false, "state": w.State, "ttl_seconds": ttl}
			return errors.Join(refusal.Stale("the last heartbeat is %s, so another worker has the item", last),
				refusal.Details{"error_code": "heartbeat_precondition_failed", "current_state": lease})
		default:
			at := resource.Now()
			w.State = wire.WorkActive
			w.StartedAt = cmp.Or(w.StartedAt, &at)
			w.HeartbeatAt = &at
			w.ExpiresAt = at.Add(time.Duration(ttl) * time.Second)
		}
		beat = wire.Heartbeat{Type: "work_heartbeat", Last: w.LastHeartbeat(), Extended: w.State == wire.WorkActive, State: w.State, TTL: ttl}
		return NoteHeartbeat(tx, w)
	})
	return beat, err
}

// Stats counts an environment's waiting items, and the workers that poll this node for them.
func (q *Queue) Stats(v store.View, environmentID string) (stats wire.WorkStats, err error) {
	if err := CheckSelfHosted(v, environmentID); err != nil {
		return stats, err
	}
	queued, offered, err := v.QueuedWork(environmentID)
	if err != nil {
		return stats, err
	}
	stats = wire.WorkStats{Type: "work_queue_stats", Depth: queued - offered, Pending: offered, Workers: q.pollers.count(environmentID)}
	oldest, err := v.OldestWork(environmentID)
	if err == nil {
		stats.Oldest = &oldest.CreatedAt
	} else if !errors.Is(err, store.ErrNotFound) {
		return stats, err
	}
	return stats, nil
}
