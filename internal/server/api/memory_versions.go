package api

import (
	"github.com/wakeful/wakeful/internal/service/memory"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

func listMemoryVersions(r *request, q *query) (wire.Page[*wire.MemoryVersion], error) {
	filter := store.VersionFilter{
		MemoryID: q.text("memory_id"), SessionID: q.text("session_id"), KeyID: q.text("api_key_id"),
		Operation: q.oneOf("operation", wire.MemoryCreated, wire.MemoryModified, wire.MemoryDeleted),
	}
	var within store.Range
	within.Since, within.Until = q.created()
	full := q.full(false)
	byServiceAccount := q.text("service_account_id") != "" // there are no service accounts
	p := pager{q.page("memory_version"+r.id(), true), q.fullLimit(full)}
	return listFrom(q, p, func(v *wire.MemoryVersion) string { return v.ID }, func(within store.Range) ([]*wire.MemoryVersion, bool, error) {
		if _, err := memory.Stores.Get(r.view(), r.id()); err != nil || byServiceAccount {
			return nil, false, err
		}
		found, more, err := r.view().MemoryVersions(r.id(), within, filter)
		for _, v := range found {
			if full && err == nil {
				v.Content, err = r.view().MemoryText(v.StoreID, v.ID)
			}
		}
		return found, more, err
	}, within)
}

func getMemoryVersion(r *request, q *query) (*wire.MemoryVersion, error) {
	full := q.full(true)
	if err := q.done(); err != nil {
		return nil, err
	}
	version, err := memory.GetVersion(r.view(), r.id(), r.PathValue("version"))
	if err == nil && full {
		version.Content, err = r.view().MemoryText(version.StoreID, version.ID)
	}
	return version, err
}

func redactMemoryVersion(tx *store.Tx, r *request, _ *noBody) (*wire.MemoryVersion, error) {
	return memory.Redact(tx, r.id(), r.PathValue("version"), r.actor())
}
