package api

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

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

// actor takes a worker's writes for its session's.
func (r *request) actor() wire.Actor {
	if r.work != nil {
		return wire.BySession(r.work.Data.ID)
	}
	return wire.Actor{Type: "api_actor", KeyID: r.caller().ID}
}

func memoryOf(v store.View, r *request) (*wire.Memory, error) {
	if _, err := get(v, store.MemoryStores, r.id()); err != nil {
		return nil, err
	}
	m, err := v.Memory(r.id(), r.PathValue("memory"))
	return m, orMissing(err, "memory", r.PathValue("memory"))
}

func getMemory(r *request, q *query) (*wire.Memory, error) {
	full := q.full(true)
	m, err := memoryOf(r.view(), r)
	if err = cmp.Or(q.done(), err); err == nil && full {
		m.Content, err = r.view().MemoryText(m.StoreID, m.VersionID)
	}
	return m, err
}

func createMemory(tx *store.Tx, r *request, in *wire.CreateMemory) (*wire.Memory, error) {
	return writeMemory(tx, r, &wire.Memory{StoreID: r.id()}, in.Path, in.Content)
}

func updateMemory(tx *store.Tx, r *request, in *wire.UpdateMemory) (*wire.Memory, error) {
	m, err := memoryOf(tx.View, r)
	content := in.Content
	if err == nil && content == nil {
		content, err = tx.MemoryText(m.StoreID, m.VersionID)
	}
	if err != nil {
		return nil, err
	}
	path := cmp.Or(in.Path, m.Path)
	if p := in.Precondition; p != nil && p.SHA256 != m.SHA256 && !holds(m, path, *content) {
		return nil, errStale
	}
	return writeMemory(tx, r, m, path, *content)
}

func holds(m *wire.Memory, path, content string) bool {
	return m.Path == path && m.SHA256 == store.Digest(content)
}

var errStale = errors.Join(
	refuse(http.StatusConflict, "the memory has changed since it had that content_sha256; fetch it and try again"),
	particulars{"type": "memory_precondition_failed_error"})

func writeMemory(tx *store.Tx, r *request, m *wire.Memory, path, content string) (*wire.Memory, error) {
	q := parseQuery(r)
	full := q.full(false)
	_, err := activeStore(tx.View, m.StoreID)
	if err = cmp.Or(q.done(), err); err == nil && !holds(m, path, content) {
		err = tx.WriteMemory(m, path, content, r.actor())
	}
	if other, ok := errors.AsType[store.PathConflict](err); ok {
		return nil, errors.Join(refuse(http.StatusConflict, "path: %v; update, rename or delete that one", other),
			particulars{"type": "memory_path_conflict_error", "conflicting_path": other.Path, "conflicting_memory_id": other.ID})
	}
	if full {
		m.Content = &content
	}
	return m, err
}

func deleteMemory(tx *store.Tx, r *request, _ *noBody) (map[string]string, error) {
	m, err := memoryOf(tx.View, r)
	if err != nil {
		return nil, err
	}
	if expected := r.URL.Query()[r.parameter]; expected != nil && expected[0] != m.SHA256 {
		return nil, cmp.Or(wire.CheckSHA256(r.parameter, expected[0]), errStale)
	}
	return map[string]string{"type": "memory_deleted", "id": m.ID}, tx.DeleteMemory(m, r.actor())
}

// listMemories goes by path. At a depth of 1, a folder stands for all that lies in it.
func listMemories(r *request, q *query) (page wire.Page[any], _ error) {
	prefix, shallow, full := cmp.Or(q.text("path_prefix"), "/"), q.oneOf("depth", "0", "1") == "1", q.full(false)
	place, limit := q.page("memory"+r.id(), false), q.fullLimit(full)
	if !strings.HasPrefix(prefix, "/") || !strings.HasSuffix(prefix, "/") {
		q.reject("path_prefix", "must begin and end with /, unlike %s", wire.Quote(prefix))
	}
	if _, err := getMemoryStore(r, q); err != nil {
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
