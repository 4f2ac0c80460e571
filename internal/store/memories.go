package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// MemoryStores is the table of stores. Whoever changes a memory locks its store first.
var MemoryStores = Table[wire.MemoryStore]{"memory_store", func(s *wire.MemoryStore) (string, wire.Dates) {
	return s.ID, s.Dates
}}

// A PathConflict is the memory that is at a path, above it or below it.
type PathConflict struct{ *wire.Memory }

func (c PathConflict) Error() string { return "the memory " + wire.Quote(c.Path) + " is in the way" }

// DeleteMemoryStore removes a store, and leaves its memories and their versions to [Store.Collect].
func (tx *Tx) DeleteMemoryStore(id string) error { return MemoryStores.discard(tx, id) }

// Memory returns a memory without its content, or [ErrNotFound].
func (v View) Memory(storeID, id string) (*wire.Memory, error) {
	return v.memory(storeID, "id = ?", id)
}

func (v View) memory(storeID, condition string, args ...any) (*wire.Memory, error) {
	found, err := v.memories(storeID, 1, condition, args...)
	if len(found) == 0 {
		return nil, cmp.Or(err, ErrNotFound)
	}
	return found[0], err
}

// Memories returns up to limit memories whose paths begin with prefix and are not before
// from, sorted by path.
func (v View) Memories(storeID, prefix, from string, limit int) ([]*wire.Memory, error) {
	return v.memories(storeID, limit, "path >= ? AND path < ?", max(from, prefix), Past(prefix))
}

// Past returns the first path after all that lie in a folder, which ends in a slash.
func Past(folder string) string { return strings.TrimSuffix(folder, "/") + string(rune('/'+1)) }

func (v View) memories(storeID string, limit int, condition string, args ...any) (list []*wire.Memory, err error) {
	var c clause
	c.and("workspace_id = ? AND store_id = ? AND "+notTrashed("?"), v.tenant, storeID, storeID)
	c.and(condition, args...)
	err = v.each(`SELECT doc FROM memories`+c.tail("path", false, limit), c.args, func(rows *sql.Rows) error {
		var doc []byte
		list = append(list, new(wire.Memory))
		return cmp.Or(rows.Scan(&doc), json.Unmarshal(doc, list[len(list)-1]))
	})
	return list, err
}

// WriteMemory gives a memory a path and a content, as a new version. It creates a memory
// that has no id. It fails with a [PathConflict], or a [wire.FieldError] if the store is
// full.
func (tx *Tx) WriteMemory(m *wire.Memory, name, content string, by wire.Actor) error {
	if name != m.Path {
		if err := tx.checkFree(m, name); err != nil {
			return err
		}
	}
	version := wire.MemoryModified
	at := wire.Time{Time: ids.Now()}
	if m.ID == "" {
		var count int
		if err := tx.row(`SELECT count(*) FROM memories WHERE store_id = $1`, m.StoreID).scan(&count); err != nil {
			return err
		} else if count >= wire.MaxMemories {
			return wire.Invalid("", "the store is at its limit of %d memories; delete some first", wire.MaxMemories)
		}
		version = wire.MemoryCreated
		m.Type = "memory"
		m.ID = ids.At("mem", at.Time)
		m.CreatedAt = at
	}
	m.Path = name
	m.Size = int64(len(content))
	m.SHA256 = Digest(content)
	m.Content = nil
	m.VersionID = ids.At("memver", at.Time)
	m.UpdatedAt = at
	err := tx.exec(`INSERT INTO memories (workspace_id, store_id, id, path, version_id, doc) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (id) DO UPDATE SET path = excluded.path, version_id = excluded.version_id, doc = excluded.doc`,
		tx.tenant, m.StoreID, m.ID, m.Path, m.VersionID, string(wire.JSON(m)))
	if err != nil {
		return err
	}
	return tx.addVersion(m, wire.MemoryVersion{Operation: version, Size: &m.Size, SHA256: &m.SHA256, CreatedBy: by}, append([]byte{}, content...))
}

// Digest returns the hash of a memory's content.
func Digest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// checkFree returns a [PathConflict] if another memory is at, above or below a path, because
// memories must be able to exist as files in folders.
func (tx *Tx) checkFree(m *wire.Memory, name string) error {
	other, err := tx.memory(m.StoreID, "path >= ? AND path < ? AND id <> ?", name+"/", Past(name), m.ID)
	for ; errors.Is(err, ErrNotFound); name = path.Dir(name) {
		if name == "/" {
			return nil
		}
		other, err = tx.memory(m.StoreID, "path = ? AND id <> ?", name, m.ID)
	}
	if err != nil {
		return err
	}
	return PathConflict{other}
}

// DeleteMemory removes a memory, and keeps its versions.
func (tx *Tx) DeleteMemory(m *wire.Memory, by wire.Actor) error {
	if err := tx.exec(`DELETE FROM memories WHERE id = $1`, m.ID); err != nil {
		return err
	}
	m.UpdatedAt = wire.Time{Time: ids.Now()}
	m.VersionID = ids.At("memver", m.UpdatedAt.Time)
	return tx.addVersion(m, wire.MemoryVersion{Operation: wire.MemoryDeleted, CreatedBy: by}, nil)
}

// SwapMemory is an agent's write. It replaces the memory at a path if that memory's hash is
// was. An empty was expects no memory there, and a nil content deletes the memory. It fails
// with [ErrChanged], or as [Tx.WriteMemory] does.
func (s *Store) SwapMemory(ctx context.Context, lease Lease, storeID, name, was string, content *string) error {
	return s.writeRetrying(ctx, lease.Tenant, func(tx *Tx) error {
		if err := tx.Lock(storeID); err != nil {
			return err
		}
		if store, err := MemoryStores.Get(tx.View, storeID); errors.Is(err, ErrNotFound) || err == nil && store.ArchivedAt != nil {
			return wire.Invalid("", "the store has been archived or deleted")
		} else if err != nil {
			return err
		}
		if err := tx.checkLease(lease); err != nil {
			return err
		}
		m, err := tx.memory(storeID, "path = ?", name)
		if errors.Is(err, ErrNotFound) {
			m = &wire.Memory{StoreID: storeID}
			err = nil
		}
		switch {
		case err != nil:
			return err
		case content == nil && m.ID == "", content != nil && m.SHA256 == Digest(*content):
			return nil
		case m.SHA256 != was:
			return ErrChanged
		case content == nil:
			return tx.DeleteMemory(m, wire.BySession(lease.Session))
		}
		if err := tx.Admit(Need{UnderWay: true}); err != nil {
			return err
		}
		return tx.WriteMemory(m, name, *content, wire.BySession(lease.Session))
	})
}
