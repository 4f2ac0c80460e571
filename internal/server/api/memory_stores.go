package api

import (
	"cmp"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

func memoryRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/memory_stores":              change(createMemoryStore),
		"GET /v1/memory_stores":               read(listMemoryStores),
		"GET /v1/memory_stores/{id}":          read(getMemoryStore),
		"POST /v1/memory_stores/{id}":         change(updateMemoryStore),
		"DELETE /v1/memory_stores/{id}":       change(deleteMemoryStore),
		"POST /v1/memory_stores/{id}/archive": change(archiveMemoryStore),

		"POST /v1/memory_stores/{id}/memories":            taking("view", changeAt(createMemory)),
		"GET /v1/memory_stores/{id}/memories":             read(listMemories),
		"GET /v1/memory_stores/{id}/memories/{memory}":    read(getMemory),
		"POST /v1/memory_stores/{id}/memories/{memory}":   taking("view", changeAt(updateMemory)),
		"DELETE /v1/memory_stores/{id}/memories/{memory}": taking("expected_content_sha256", changeAt(deleteMemory)),

		"GET /v1/memory_stores/{id}/memory_versions":                   read(listMemoryVersions),
		"GET /v1/memory_stores/{id}/memory_versions/{version}":         read(getMemoryVersion),
		"POST /v1/memory_stores/{id}/memory_versions/{version}/redact": changeAt(redactMemoryVersion),
	}
}

func createMemoryStore(tx *store.Tx, _ string, in *wire.CreateMemoryStore) (*wire.MemoryStore, error) {
	at := now()
	s, err := in.Store(ids.At("memstore", at.Time), at)
	if err != nil {
		return nil, err
	}
	return s, put(tx, store.MemoryStores, s, "created")
}

// activeStore returns a store that can still be attached and written to.
func activeStore(v store.View, id string) (*wire.MemoryStore, error) {
	s, err := get(v, store.MemoryStores, id)
	if err == nil && s.ArchivedAt != nil {
		return nil, wire.Unusable("memory_store_archived", "", "memory store %s is archived, so it can be neither changed nor given to new sessions", id)
	}
	return s, err
}

func updateMemoryStore(tx *store.Tx, id string, in *wire.UpdateMemoryStore) (*wire.MemoryStore, error) {
	s, err := activeStore(tx.View, id)
	if err == nil {
		err = in.Apply(s)
	}
	if err != nil {
		return nil, err
	}
	s.UpdatedAt = now()
	return s, store.MemoryStores.Put(tx, s)
}

func archiveMemoryStore(tx *store.Tx, id string, _ *noBody) (*wire.MemoryStore, error) {
	s, err := get(tx.View, store.MemoryStores, id)
	if err != nil || s.ArchivedAt != nil {
		return s, err
	}
	s.Archive(now())
	return s, put(tx, store.MemoryStores, s, "archived")
}

func deleteMemoryStore(tx *store.Tx, id string, _ *noBody) (map[string]string, error) {
	if _, err := get(tx.View, store.MemoryStores, id); err != nil {
		return nil, err
	}
	return map[string]string{"type": "memory_store_deleted", "id": id}, tx.DeleteMemoryStore(id)
}

func getMemoryStore(r *request, q *query) (*wire.MemoryStore, error) {
	s, err := get(r.view(), store.MemoryStores, r.id())
	return s, cmp.Or(q.done(), err)
}

func listMemoryStores(r *request, q *query) (wire.Page[*wire.MemoryStore], error) {
	within := store.Range{IncludeArchived: q.includeArchived()}
	within.Since, within.Until = q.created()
	return list(r, q, store.MemoryStores, within, 100)
}
