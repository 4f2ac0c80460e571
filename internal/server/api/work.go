package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/service/workqueue"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/wire"
)

const (
	defaultTTL, maxTTL = 300, 3600 // seconds
	defaultReclaim     = 5000      // milliseconds
)

func (a *api) workRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/environments/{id}/work":                   read(listWork),
		"GET /v1/environments/{id}/work/poll":              a.poll,
		"GET /v1/environments/{id}/work/stats":             read(a.workStats),
		"GET /v1/environments/{id}/work/{work}":            read(getWork),
		"POST /v1/environments/{id}/work/{work}":           changeWork(func(w *store.Work, in *wire.UpdateWork) error { return in.Apply(&w.Work) }),
		"POST /v1/environments/{id}/work/{work}/ack":       changeWork(ackWork),
		"POST /v1/environments/{id}/work/{work}/stop":      changeWork(stopWork),
		"POST /v1/environments/{id}/work/{work}/heartbeat": read(heartbeat),
	}
}

// selfHosted makes sure that an environment has a queue.
func selfHosted(v store.View, id string) error {
	env, err := get(v, store.Environments, id)
	if err == nil && !env.SelfHosted() {
		return invalid("environment %s is not self_hosted, so it has no work or workers", id)
	}
	return err
}

// changeWork adapts a function that changes the item which the path names.
func changeWork[In any](fn func(*store.Work, *In) error) handler {
	return changeAt(func(tx *store.Tx, r *request, in *In) (*wire.Work, error) {
		w, err := workqueue.Change(tx, r.id(), r.PathValue("work"), func(w *store.Work) error { return fn(w, in) })
		if err != nil {
			return nil, orMissing(err, "work item of this environment", r.PathValue("work"))
		}
		return &w.Work, nil
	})
}

func getWork(r *request, q *query) (*wire.Work, error) {
	if err := q.done(); err != nil {
		return nil, err
	}
	w, err := r.view().Work(r.id(), r.PathValue("work"))
	if err != nil {
		return nil, orMissing(err, "work item of this environment", r.PathValue("work"))
	}
	return &w.Work, nil
}

func listWork(r *request, q *query) (page wire.Page[*wire.Work], err error) {
	p := pager{q.page("work"+r.id(), true), q.number("limit", 20, 1000)}
	if err := cmp.Or(q.done(), selfHosted(r.view(), r.id())); err != nil {
		return page, err
	}
	found, more, err := r.view().Works(r.id(), p.rangeFrom(store.Range{}))
	shown := make([]*wire.Work, len(found))
	for i, w := range found {
		shown[i] = &w.Work
	}
	page, _ = paginate(p, shown, more, func(w *wire.Work) string { return w.ID })
	return page, err
}

func (a *api) workStats(r *request, q *query) (stats wire.WorkStats, err error) {
	if err := cmp.Or(q.done(), selfHosted(r.view(), r.id())); err != nil {
		return stats, err
	}
	queued, offered, err := r.view().QueuedWork(r.id())
	if err != nil {
		return stats, err
	}
	stats = wire.WorkStats{Type: "work_queue_stats", Depth: queued - offered, Pending: offered, Workers: a.pollers.count(r.id())}
	oldest, err := r.view().OldestWork(r.id())
	if err == nil {
		stats.Oldest = &oldest.CreatedAt
	} else if !errors.Is(err, store.ErrNotFound) {
		return stats, err
	}
	return stats, nil
}

func (a *api) poll(w http.ResponseWriter, r *request) error {
	// Though it is a GET, it takes work and gives out a token.
	if r.caller().Role == wire.ReadOnly || r.Method != http.MethodGet {
		return forbidden("polling takes a GET with the environment's key, or with a member or admin key")
	}
	q := parseQuery(r)
	block := time.Duration(q.number("block_ms", 0, 999)) * time.Millisecond
	reclaim := time.Duration(q.number("reclaim_older_than_ms", defaultReclaim, math.MaxInt32)) * time.Millisecond
	if err := cmp.Or(q.done(), selfHosted(r.view(), r.id())); err != nil {
		return err
	}
	poller, err := a.pollers.identify(r)
	if err != nil {
		return err
	}
	settled, err := workqueue.NotePoll(r.Context(), r.store, r.workspace, r.id(), poller)
	if err != nil {
		return err
	}
	queued, cancel := a.Store.Subscribe(r.id(), false)
	defer cancel()
	patience, stop := context.WithTimeout(r.Context(), block)
	defer stop()
	for {
		work, err := offerWork(r, time.Now().Add(-reclaim), poller, settled)
		if err != nil {
			return err
		}
		if work == nil {
			select {
			case <-queued.Ready:
				continue
			case <-patience.Done():
				a.pollers.note(r.id(), poller.ID, true)
			}
		}
		w.Header().Set("Cache-Control", "no-store")
		writeJSON(w, http.StatusOK, wire.JSON(work))
		return nil
	}
}

// offerWork returns, with a new token, an item that has not been offered since a time, or nil.
func offerWork(r *request, since time.Time, poller workqueue.Poller, settled bool) (*wire.Work, error) {
	token, taken := tokenPrefix+strings.TrimPrefix(datadir.NewKey(), datadir.KeyPrefix), errors.New("another poll has it")
	for {
		next, err := workqueue.Next(r.view(), r.id(), since, poller, settled)
		if errors.Is(err, store.ErrNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		err = r.store.Write(r.Context(), r.workspace, func(tx *store.Tx) error {
			_, err := workqueue.Change(tx, r.id(), next.ID, func(w *store.Work) error {
				if w.State != wire.WorkQueued || !w.OfferedAt.Before(since) {
					return taken
				}
				w.Offer(r.caller().ID, poller.ID, token)
				return nil
			})
			return err
		})
		if !errors.Is(err, taken) && !errors.Is(err, store.ErrNotFound) {
			next.Secret = new(base64.RawURLEncoding.EncodeToString(wire.JSON(wire.WorkSecret{Token: token})))
			return &next.Work, err
		}
	}
}

// ackWork takes a repeat for one, since the first heartbeat decides who has the item.
func ackWork(w *store.Work, _ *noBody) error {
	if w.State == wire.WorkQueued {
		at := now()
		w.State = wire.WorkStarting
		w.AcknowledgedAt = &at
		w.ExpiresAt = at.Add(defaultTTL * time.Second)
	}
	return nil
}

func stopWork(w *store.Work, in *wire.StopWork) error {
	if w.State == wire.WorkStopped {
		return nil
	}
	w.StopRequestedAt = cmp.Or(w.StopRequestedAt, new(now()))
	if in.Force || !w.Taken() {
		w.State = wire.WorkStopped
	} else {
		w.State = wire.WorkStopping
	}
	return nil
}

// heartbeat has all its input in the query, and no reply worth storing.
func heartbeat(r *request, q *query) (beat wire.Heartbeat, err error) {
	ttl, expected := min(q.number("desired_ttl_seconds", defaultTTL, math.MaxInt32), maxTTL), q.text("expected_last_heartbeat")
	if err := q.done(); err != nil {
		return beat, err
	}
	err = r.store.Write(r.Context(), r.workspace, func(tx *store.Tx) error {
		_, err := workqueue.Change(tx, r.id(), r.PathValue("work"), func(w *store.Work) error {
			switch last := cmp.Or(w.LastHeartbeat(), wire.NoHeartbeat); {
			case w.State == wire.WorkQueued:
				return invalid("work item %s is still queued; acknowledge it first", w.ID)
			case w.State == wire.WorkStopping, w.State == wire.WorkStopped:
			case expected != "" && expected != last:
				lease := map[string]any{"last_heartbeat": w.HeartbeatAt, "lease_extended": false, "state": w.State, "ttl_seconds": ttl}
				return errors.Join(refuse(http.StatusPreconditionFailed, "the last heartbeat is %s, so another worker has the item", last),
					details{"error_code": "heartbeat_precondition_failed", "current_state": lease})
			default:
				at := now()
				w.State, w.StartedAt, w.HeartbeatAt, w.ExpiresAt = wire.WorkActive, cmp.Or(w.StartedAt, &at), &at, at.Add(time.Duration(ttl)*time.Second)
			}
			beat = wire.Heartbeat{Type: "work_heartbeat", Last: w.LastHeartbeat(), Extended: w.State == wire.WorkActive, State: w.State, TTL: ttl}
			return workqueue.NoteHeartbeat(tx, w)
		})
		return err
	})
	return beat, orMissing(err, "work item of this environment", r.PathValue("work"))
}
