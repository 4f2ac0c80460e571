package api

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/quota/disk"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// needsNoRoom lists the changes that work past a quota and on a full disk, besides every
// DELETE and archive. They stop something, or replace a secret that may have leaked. Any
// other change is refused then, so that a new route is safe by default.
var needsNoRoom = []string{
	"POST /v1/deployments/{id}/pause",
	"POST /v1/dreams/{id}/cancel",
	"POST /v1/environments/{id}/work/{work}/ack",
	"POST /v1/environments/{id}/work/{work}/stop",
	"POST /v1/memory_stores/{id}/memory_versions/{version}/redact",
	"POST /v1/organizations/webhooks/{id}",
	"POST /v1/sessions/{id}/resources/{resource}",
	"POST /v1/vaults/{id}/credentials/{credential}",
	"POST /v1/sessions/{id}/events", // checks for room itself; see [request.admitEvents]
}

// admitChange refuses a change for which the tenant's quota or the disk has no room.
func (r *request) admitChange(v store.View) error {
	if r.Method == http.MethodDelete || strings.HasSuffix(r.Pattern, "/archive") || slices.Contains(needsNoRoom, r.Pattern) {
		return nil
	}
	// An operator's call may be the way to fetch a sandbox's work, or to remove its files.
	underWay := r.work != nil || strings.HasSuffix(r.Pattern, "/execute")
	return r.admit(v, underWay)
}

func (r *request) admit(v store.View, underWay bool) error {
	err := v.Admit(store.Need{Size: r.bodySize, UnderWay: underWay})
	r.admitted = err == nil
	return err
}

// admitReceipt reports whether the reply may be stored for the request's Idempotency-Key. A
// change that needs no room can be repeated without end, so its replies could fill the disk.
// Such a change is safe to make twice, so it can go without a receipt. A delete always gets
// one, because it succeeds only once.
func (r *request) admitReceipt(v store.View) (bool, error) {
	if r.admitted || r.Method == http.MethodDelete {
		return true, nil
	}
	err := v.Admit(store.Need{UnderWay: true})
	if _, refused := errors.AsType[*store.NoRoomError](err); refused {
		return false, nil
	}
	return err == nil, err
}

// admitEvents always admits interrupts, and admits answers to calls as work under way.
func (r *request) admitEvents(v store.View, inputs []wire.Input) error {
	onlyInterrupts, onlyAnswers := true, true
	for _, in := range inputs {
		onlyInterrupts = onlyInterrupts && in.Type == session.UserInterrupt
		onlyAnswers = onlyAnswers && in.Type != session.UserMessage && in.Type != session.UserDefineOutcome
	}
	if onlyInterrupts {
		return nil
	}
	return r.admit(v, onlyAnswers)
}

// noRoom gives an HTTP status to an error about the quota or a full disk. It returns any
// other error unchanged.
func noRoom(w http.ResponseWriter, err error) error {
	refused, ok := errors.AsType[*store.NoRoomError](err)
	if ok && refused.OverQuota {
		return refusal.Invalid("%s (storage_quota_exceeded)", refused) // the API has no field for a code here
	}
	if !ok && !errors.Is(err, disk.ErrReserve) {
		return err
	}
	w.Header().Set("Retry-After", "1")
	return withStatus(http.StatusServiceUnavailable, "%s", err)
}

func getStorage(r *request, q *query) (wire.Storage, error) {
	if err := q.done(); err != nil {
		return wire.Storage{}, err
	}
	return r.view().Storage()
}

func (a *api) setQuota(r *request, in *wire.SetQuota) (wire.Storage, error) {
	var quota *int64
	if !in.QuotaBytes.Null {
		quota = new(int64(in.QuotaBytes.Value))
	}
	if err := r.store.SetQuota(r.Context(), r.id(), quota); err != nil {
		return wire.Storage{}, refusal.OrMissing(err, "workspace", r.id())
	}
	storage, err := r.store.View(r.Context(), r.id()).Storage()
	if err == nil {
		a.Log.Info("set a storage quota", "workspace", r.id(), "bytes", storage.QuotaBytes)
	}
	return storage, err
}
