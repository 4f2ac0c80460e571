package store

import (
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// addVersion records the change that has just been made to a memory.
func (tx *Tx) addVersion(m *wire.Memory, v wire.MemoryVersion, content []byte) error {
	v.Type = "memory_version"
	v.ID = m.VersionID
	v.StoreID = m.StoreID
	v.MemoryID = m.ID
	v.Path = &m.Path
	v.CreatedAt = m.UpdatedAt
	revision, err := tx.MemoryRevision(m.StoreID)
	if err != nil {
		return err
	}
	return tx.exec(`INSERT INTO memory_versions (workspace_id, store_id, id, seq, memory_id, operation, session_id, key_id, created_at, doc, content)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
		tx.tenant, v.StoreID, v.ID, revision+1, v.MemoryID, v.Operation, v.CreatedBy.SessionID, v.CreatedBy.KeyID,
		v.CreatedAt.UnixMicro(), string(wire.JSON(v)), content)
}

// MemoryRevision returns how many changes a store has had.
func (v View) MemoryRevision(storeID string) (revision int64, err error) {
	err = v.row(`SELECT coalesce(max(seq), 0) FROM memory_versions WHERE store_id = $1 AND `+notTrashed("$1"), storeID).scan(&revision)
	return revision, err
}

// A VersionFilter narrows a list of versions. A zero field allows any.
type VersionFilter struct{ ID, MemoryID, Operation, SessionID, KeyID string }

// MemoryVersions returns a store's versions without their contents, and whether there are more.
func (v View) MemoryVersions(storeID string, r Range, f VersionFilter) (list []*wire.MemoryVersion, more bool, err error) {
	var c clause
	c.and("o.workspace_id = ? AND o.store_id = ? AND "+notTrashed("?"), v.tenant, storeID, storeID)
	r.bound(&c)
	c.andIf(f.ID != "", "o.id = ?", f.ID)
	c.andIf(f.MemoryID != "", "o.memory_id = ?", f.MemoryID)
	c.andIf(f.Operation != "", "o.operation = ?", f.Operation)
	c.andIf(f.SessionID != "", "o.session_id = ?", f.SessionID)
	c.andIf(f.KeyID != "", "o.key_id = ?", f.KeyID)
	return decoded[wire.MemoryVersion](v, `SELECT doc FROM memory_versions o`, &c, r)
}

// MemoryText returns a version's content, or nil if it has none.
func (v View) MemoryText(storeID, versionID string) (*string, error) {
	var doc, content []byte
	err := v.row(`SELECT doc, content FROM memory_versions WHERE workspace_id = $1 AND store_id = $2 AND id = $3 AND `+notTrashed("$2"),
		v.tenant, storeID, versionID).scan(&doc, &content)
	if err != nil || wire.As[wire.MemoryVersion](doc).Size == nil {
		return nil, err
	}
	return new(string(content)), nil
}

// Redact erases a version's path and content, also from the stored replies that may hold them.
func (tx *Tx) Redact(v *wire.MemoryVersion, by wire.Actor) error {
	v.Path = nil
	v.Content = nil
	v.Size = nil
	v.SHA256 = nil
	v.RedactedBy = &by
	v.RedactedAt = &wire.Time{Time: ids.Now()}
	tx.erase()
	err := tx.exec(`DELETE FROM receipts WHERE workspace_id = $1 AND subject_id = $2 AND reply LIKE $3`, tx.tenant, v.StoreID, "%"+v.ID+"%")
	if err != nil {
		return err
	}
	return tx.exec(`UPDATE memory_versions SET doc = $3, content = NULL WHERE store_id = $1 AND id = $2`, v.StoreID, v.ID, string(wire.JSON(v)))
}
