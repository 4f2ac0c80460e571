package api

import (
	"cmp"
	"errors"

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
	full, byNobody := q.full(false), q.text("service_account_id") != "" // there are none
	p := pager{q.page("memory_version"+r.id(), true), q.fullLimit(full)}
	return listFrom(q, p, func(v *wire.MemoryVersion) string { return v.ID }, func(within store.Range) ([]*wire.MemoryVersion, bool, error) {
		if _, err := get(r.view(), store.MemoryStores, r.id()); err != nil || byNobody {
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

func versionOf(v store.View, r *request) (*wire.MemoryVersion, error) {
	if _, err := get(v, store.MemoryStores, r.id()); err != nil {
		return nil, err
	}
	id := r.PathValue("version")
	found, _, err := v.MemoryVersions(r.id(), store.Range{Limit: 1}, store.VersionFilter{ID: id})
	if len(found) == 0 {
		return nil, orMissing(cmp.Or(err, store.ErrNotFound), "memory version", id)
	}
	return found[0], err
}

func getMemoryVersion(r *request, q *query) (*wire.MemoryVersion, error) {
	full := q.full(true)
	v, err := versionOf(r.view(), r)
	if err = cmp.Or(q.done(), err); err == nil && full {
		v.Content, err = r.view().MemoryText(v.StoreID, v.ID)
	}
	return v, err
}

func redactMemoryVersion(tx *store.Tx, r *request, _ *noBody) (*wire.MemoryVersion, error) {
	v, err := versionOf(tx.View, r)
	if err != nil || v.RedactedAt != nil {
		return v, err
	}
	switch m, err := tx.Memory(v.StoreID, v.MemoryID); {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return nil, err
	case err == nil && m.VersionID == v.ID:
		return nil, invalid("version %s is what memory %s holds now; update or delete the memory first", v.ID, m.ID)
	}
	return v, tx.Redact(v, r.actor())
}
