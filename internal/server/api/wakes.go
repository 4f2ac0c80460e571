package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/format/modelapi"
	"github.com/wakeful/wakeful/internal/quota/fair"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/wakes"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

const (
	claimRoute = "POST /wakeful/v1/harnesses/{name}/claim"
	wakePath   = "/wakeful/v1/sessions/{id}/wakes/{wake}"
)

// wakeRoutes are the routes of remote harnesses. An effect's key does the job of an Idempotency-Key.
func (a *api) wakeRoutes() map[string]handler {
	routes := map[string]handler{
		claimRoute:                        a.claimWake,
		"POST " + wakePath + "/heartbeat": a.renewLease,
		"POST " + wakePath + "/release":   a.releaseWake,
		"GET " + wakePath + "/memos":      read(listMemos),
		"GET " + wakePath + "/effects":    read(listEffects),
		"POST " + wakePath + "/events":    effect(a, eventsEffect),
		"POST " + wakePath + "/calls":     effect(a, callEffect),
		"POST " + wakePath + "/end":       effect(a, endEffect),
	}
	for _, dialect := range modelapi.Dialects {
		routes["POST "+wakePath+"/model"+string(dialect)] = a.callModel(dialect)
	}
	for pattern, h := range routes {
		routes[pattern] = forHarnesses(h)
	}
	return routes
}

// admitHarness lets a harness's key reach only the routes that keep it to its own sessions.
func admitHarness(r *request) error {
	switch {
	case r.Pattern == claimRoute, strings.Contains(r.Pattern, wakePath+"/"):
		return nil
	case r.Pattern == "GET /wakeful/v1/sessions/{id}/events":
		return wakes.CheckSession(r.view(), r.id(), r.caller().Harness)
	}
	return refusal.Forbidden("a harness's key reaches only its harness's wakes and their sessions' events, and not %s", r.describe())
}

// forHarnesses keeps out members, because a harness speaks as the agent. It also gives a
// [wakes.Conflict] its status and header.
func forHarnesses(h handler) handler {
	return func(w http.ResponseWriter, r *request) error {
		if role := r.caller().Role; role != wire.Harness && role != wire.Admin {
			return refusal.Forbidden("%s takes a harness's key or an admin's, and this one is %s; `wakeful keys create --harness NAME` makes one", r.describe(), role)
		}
		w.Header().Set("Cache-Control", "no-store")
		err := h(w, r)
		if conflict, ok := errors.AsType[*wakes.Conflict](err); ok {
			w.Header().Set(wire.WakeErrorHeader, conflict.Code)
			return refusal.Conflict("%s", conflict)
		}
		return err
	}
}

func (r *request) holder() wakes.Holder {
	return wakes.Holder{
		Tenant:    r.tenant,
		SessionID: r.id(),
		WakeID:    r.PathValue("wake"),
		KeyID:     r.caller().ID,
		Harness:   r.caller().Harness,
		Lease:     r.Header.Get(wire.LeaseHeader),
	}
}

// countingReads returns a context in which the entries that a change reads count against its
// memory. Reads within a transaction never do.
func (r *request) countingReads() context.Context { return fair.WithHold(r.Context(), r.hold) }

func (a *api) claimWake(w http.ResponseWriter, r *request) error {
	name := r.PathValue("name")
	if own := r.caller().Harness; own != "" && own != name {
		return refusal.Forbidden("this key is for the harness %s alone", own)
	}
	var in wire.ClaimWake
	_, err := decodeBody(w, r, &in)
	if err := cmp.Or(wire.CheckHarnessName("", name), err); err != nil {
		return err
	}
	r.hold.Shrink(0)
	wake, err := a.Wakes.Claim(r.countingReads(), wakes.Claim{
		Tenant:  r.tenant,
		Harness: name,
		KeyID:   r.caller().ID,
		Wait:    time.Duration(*in.WaitSeconds) * time.Second,
		Term:    time.Duration(*in.LeaseSeconds) * time.Second,
		Stop:    a.Closing,
	})
	switch {
	case err != nil:
		return err
	case wake == nil:
		w.WriteHeader(http.StatusNoContent)
	default:
		writeJSON(w, http.StatusOK, wire.JSON(wake))
	}
	return nil
}

func (a *api) renewLease(w http.ResponseWriter, r *request) error {
	if _, err := decodeBody(w, r, new(noBody)); err != nil {
		return err
	}
	term, err := a.Wakes.Heartbeat(r.Context(), r.holder())
	if err == nil {
		writeJSON(w, http.StatusOK, wire.JSON(wire.WakeLease{Type: "wake_lease", LeaseSeconds: int(term / time.Second)}))
	}
	return err
}

func (a *api) releaseWake(w http.ResponseWriter, r *request) error {
	if _, err := decodeBody(w, r, new(noBody)); err != nil {
		return err
	}
	err := a.Wakes.Release(r.Context(), r.holder())
	if err == nil {
		writeJSON(w, http.StatusOK, wire.JSON(session.Tag{Type: "wake_released"}))
	}
	return err
}

func listEffects(r *request, q *query) (page wire.Page[wire.LoggedEffect], err error) {
	place := q.page("effect"+r.PathValue("wake"), false)
	limit := q.number("limit", 100, 1000)
	if err := q.done(); err != nil {
		return page, err
	}
	wake, err := r.holder().Check(r.view())
	if err != nil {
		return page, err
	}
	page.Data, place.Seq, err = wakes.Effects(r.view(), wake, place.Seq, limit)
	if place.Seq > 0 {
		page.NextPage = place.token()
	}
	return page, err
}

func listMemos(r *request, q *query) (page wire.Page[wire.Memo], err error) {
	place := q.page("memo"+r.id(), false)
	limit := q.number("limit", 100, 1000)
	if err := q.done(); err != nil {
		return page, err
	}
	if _, err := r.holder().Check(r.view()); err != nil {
		return page, err
	}
	page.Data, place.Seq, err = wakes.Memos(r.view(), r.id(), place.Seq, limit)
	if place.Seq > 0 {
		page.NextPage = place.token()
	}
	return page, err
}
