package api

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/workqueue"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// defaultReclaimMS is how long an offer to another worker may go unacknowledged.
const defaultReclaimMS = 5000

func (a *api) workRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/environments/{id}/work":                   read(listWork),
		"GET /v1/environments/{id}/work/poll":              a.poll,
		"GET /v1/environments/{id}/work/stats":             getting(a.Work.Stats),
		"GET /v1/environments/{id}/work/{work}":            read(getWork),
		"POST /v1/environments/{id}/work/{work}":           changeWork(workqueue.Update),
		"POST /v1/environments/{id}/work/{work}/ack":       changeAt(acknowledgeWork),
		"POST /v1/environments/{id}/work/{work}/stop":      changeWork(workqueue.Stop),
		"POST /v1/environments/{id}/work/{work}/heartbeat": read(heartbeat),
	}
}

// changeWork adapts a function that changes the item which the path names.
func changeWork[In any](fn func(tx *store.Tx, environmentID, id string, in *In) (*wire.Work, error)) handler {
	return changeAt(func(tx *store.Tx, r *request, in *In) (*wire.Work, error) {
		return fn(tx, r.id(), r.PathValue("work"), in)
	})
}

func acknowledgeWork(tx *store.Tx, r *request, _ *noBody) (*wire.Work, error) {
	return workqueue.Acknowledge(tx, r.id(), r.PathValue("work"))
}

func getWork(r *request, q *query) (*wire.Work, error) {
	if err := q.done(); err != nil {
		return nil, err
	}
	return workqueue.Get(r.view(), r.id(), r.PathValue("work"))
}

func listWork(r *request, q *query) (page wire.Page[*wire.Work], err error) {
	p := pager{q.page("work"+r.id(), true), q.number("limit", 20, 1000)}
	if err := cmp.Or(q.done(), workqueue.CheckSelfHosted(r.view(), r.id())); err != nil {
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

func (a *api) poll(w http.ResponseWriter, r *request) error {
	// Though it is a GET, it takes work and gives out a token.
	if r.caller().Role == wire.ReadOnly || r.Method != http.MethodGet {
		return refusal.Forbidden("polling takes a GET with the environment's key, or with a member or admin key")
	}
	q := parseQuery(r)
	poll := workqueue.Poll{
		Tenant:        r.tenant,
		EnvironmentID: r.id(),
		KeyID:         r.caller().ID,
		Wait:          time.Duration(q.number("block_ms", 0, 999)) * time.Millisecond,
		ReclaimAfter:  time.Duration(q.number("reclaim_older_than_ms", defaultReclaimMS, math.MaxInt32)) * time.Millisecond,
	}
	err := cmp.Or(q.done(), workqueue.CheckSelfHosted(r.view(), r.id()))
	if err != nil {
		return err
	}
	poll.Worker, err = pollerOf(r)
	if err != nil {
		return err
	}
	work, err := a.Work.Poll(r.Context(), poll)
	if err != nil {
		return err
	}
	w.Header().Set("Cache-Control", "no-store")
	writeJSON(w, http.StatusOK, wire.JSON(work))
	return nil
}

// pollerOf reads what a worker says of itself in a poll's headers.
func pollerOf(r *request) (workqueue.Poller, error) {
	id := strings.ToValidUTF8(r.Header.Get("Anthropic-Worker-ID"), "?")
	poller := workqueue.Poller{ID: fmt.Sprintf("%.128s", id), Full: r.Header.Get(wire.FullHeader) == "true"}
	if text := r.Header.Get(wire.PatienceHeader); text != "" {
		seconds, err := strconv.Atoi(text)
		if err != nil || seconds < 1 || seconds > workqueue.MaxTTL {
			return poller, refusal.Invalid("the header %s must be a number of seconds from 1 to %d", wire.PatienceHeader, workqueue.MaxTTL)
		}
		poller.Patience = time.Duration(seconds) * time.Second
	}
	return poller, nil
}

// heartbeat has all its input in the query, and no reply worth storing.
func heartbeat(r *request, q *query) (beat wire.Heartbeat, err error) {
	ttl := min(q.number("desired_ttl_seconds", workqueue.DefaultTTL, math.MaxInt32), workqueue.MaxTTL)
	expectedLast := q.text("expected_last_heartbeat")
	if err := q.done(); err != nil {
		return beat, err
	}
	err = r.store.Write(r.Context(), r.tenant, func(tx *store.Tx) (err error) {
		beat, err = workqueue.Heartbeat(tx, r.id(), r.PathValue("work"), ttl, expectedLast)
		return err
	})
	return beat, err
}
