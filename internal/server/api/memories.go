package api

import (
	"cmp"
	"strings"

	"github.com/wakeful/wakeful/internal/service/memory"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

func memoryRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/memory_stores":              creating(memory.CreateStore),
		"GET /v1/memory_stores":               listingByDate(store.MemoryStores, 100),
		"GET /v1/memory_stores/{id}":          getting(memory.Stores.Get),
		"POST /v1/memory_stores/{id}":         change(memory.UpdateStore),
		"DELETE /v1/memory_stores/{id}":       deleting(memory.Stores.Delete, "memory_store"),
		"POST /v1/memory_stores/{id}/archive": acting(memory.Stores.Archive),

		"POST /v1/memory_stores/{id}/memories":            withParameter("view", changeAt(createMemory)),
		"GET /v1/memory_stores/{id}/memories":             read(listMemories),
		"GET /v1/memory_stores/{id}/memories/{memory}":    read(getMemory),
		"POST /v1/memory_stores/{id}/memories/{memory}":   withParameter("view", changeAt(updateMemory)),
		"DELETE /v1/memory_stores/{id}/memories/{memory}": withParameter("expected_content_sha256", changeAt(deleteMemory)),

		"GET /v1/memory_stores/{id}/memory_versions":                   read(listMemoryVersions),
		"GET /v1/memory_stores/{id}/memory_versions/{version}":         read(getMemoryVersion),
		"POST /v1/memory_stores/{id}/memory_versions/{version}/redact": changeAt(redactMemoryVersion),
	}
}

// maxFullPage bounds a page whose items have their contents.
const maxFullPage = 20

// full reports whether a request wants contents.
func (q *query) full(byDefault bool) bool {
	view := q.oneOf("view", "basic", "full")
	return view == "full" || view == "" && byDefault
}

// fullLimit is the size of a page of memories or versions.
func (q *query) fullLimit(full bool) int {
	limit := q.number("limit", 20, 100)
	if full {
		return min(limit, maxFullPage)
	}
	return limit
}

// actor returns who makes a change. A worker's writes are attributed to its session.
func (r *request) actor() wire.Actor {
	if r.work != nil {
		return wire.BySession(r.work.Data.ID)
	}
	return wire.Actor{Type: "api_actor", KeyID: r.caller().ID}
}

func getMemory(r *request, q *query) (*wire.Memory, error) {
	full := q.full(true)
	if err := q.done(); err != nil {
		return nil, err
	}
	m, err := memory.Get(r.view(), r.id(), r.PathValue("memory"))
	if err == nil && full {
		m.Content, err = r.view().MemoryText(m.StoreID, m.VersionID)
	}
	return m, err
}

func createMemory(tx *store.Tx, r *request, in *wire.CreateMemory) (*wire.Memory, error) {
	return writeMemory(tx, r, memory.Edit{Memory: &wire.Memory{StoreID: r.id()}, Path: in.Path, Content: in.Content})
}

func updateMemory(tx *store.Tx, r *request, in *wire.UpdateMemory) (*wire.Memory, error) {
	edit, err := memory.PlanUpdate(tx.View, r.id(), r.PathValue("memory"), in)
	if err != nil {
		return nil, err
	}
	return writeMemory(tx, r, edit)
}

func writeMemory(tx *store.Tx, r *request, edit memory.Edit) (*wire.Memory, error) {
	q := parseQuery(r)
	full := q.full(false)
	if err := q.done(); err != nil {
		return nil, err
	}
	err := edit.Write(tx, r.actor())
	if full {
		edit.Memory.Content = &edit.Content
	}
	return edit.Memory, err
}

func deleteMemory(tx *store.Tx, r *request, _ *noBody) (map[string]string, error) {
	var expectedSHA256 *string
	if given := r.URL.Query()[r.parameter]; given != nil {
		expectedSHA256 = &given[0]
	}
	id := r.PathValue("memory")
	return deleted("memory", id), memory.Delete(tx, r.id(), id, expectedSHA256, r.actor())
}

// listMemories lists memories by path. At a depth of 1, each folder is one item.
func listMemories(r *request, q *query) (page wire.Page[any], _ error) {
	prefix := cmp.Or(q.text("path_prefix"), "/")
	shallow := q.oneOf("depth", "0", "1") == "1"
	full := q.full(false)
	place := q.page("memory"+r.id(), false)
	limit := q.fullLimit(full)
	if !strings.HasPrefix(prefix, "/") || !strings.HasSuffix(prefix, "/") {
		q.reject("path_prefix", "must begin and end with /, unlike %s", wire.Quote(prefix))
	}
	if err := q.done(); err != nil {
		return page, err
	}
	if _, err := memory.Stores.Get(r.view(), r.id()); err != nil {
		return page, err
	}
	page.Data = []any{}
	for from, v := place.ID, r.view(); ; {
		found, err := v.Memories(r.id(), prefix, from, limit+1-len(page.Data))
		if err != nil {
			return page, err
		}
		from = ""
		for _, m := range found {
			if len(page.Data) == limit {
				place.ID = m.Path
				page.NextPage = place.token()
				break
			}
			if name, _, deeper := strings.Cut(m.Path[len(prefix):], "/"); shallow && deeper {
				page.Data = append(page.Data, map[string]string{"type": "memory_prefix", "path": prefix + name + "/"})
				from = store.Past(prefix + name)
				break
			}
			page.Data = append(page.Data, m)
			if full {
				if m.Content, err = v.MemoryText(m.StoreID, m.VersionID); err != nil {
					return page, err
				}
			}
		}
		if from == "" {
			return page, nil
		}
	}
}
