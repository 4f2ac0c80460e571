// Package memory holds the rules for memory stores.
//
// A memory store outlasts the sessions that mount it. It holds memories, which
// are text files with paths. Every write keeps a version that names its actor,
// and an old version's content can be redacted.
package memory

import (
	"cmp"
	"errors"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// Stores holds the memory stores.
var Stores = resource.Kind[wire.MemoryStore]{
	Table:         store.MemoryStores,
	IDPrefix:      "memstore",
	Dates:         func(s *wire.MemoryStore) *wire.Dates { return &s.Dates },
	SilentUpdates: true,
	Remove:        (*store.Tx).DeleteMemoryStore,
	RefuseArchived: func(id string) error {
		return wire.Unusable("memory_store_archived", "", "memory store %s is archived, so it can be neither changed nor given to new sessions", id)
	},
}

// CreateStore stores a new, empty memory store.
func CreateStore(tx *store.Tx, in *wire.CreateMemoryStore) (*wire.MemoryStore, error) {
	return Stores.Create(tx, in.Store)
}

// UpdateStore changes a memory store's name, description and metadata.
func UpdateStore(tx *store.Tx, id string, in *wire.UpdateMemoryStore) (*wire.MemoryStore, error) {
	return Stores.Update(tx, id, in.Apply)
}

// Get returns a memory, without its content.
func Get(v store.View, storeID, id string) (*wire.Memory, error) {
	if _, err := Stores.Get(v, storeID); err != nil {
		return nil, err
	}
	m, err := v.Memory(storeID, id)
	return m, refusal.OrMissing(err, "memory", id)
}

var errChanged = errors.Join(
	refusal.Conflict("the memory has changed since it had that content_sha256; fetch it and try again"),
	refusal.Fields{"type": "memory_precondition_failed_error"})

// An Edit is the path and the content that a memory is to have.
type Edit struct {
	Memory        *wire.Memory // for a new memory, only its StoreID is set
	Path, Content string
}

// PlanUpdate returns the edit that an update asks for, if its precondition holds.
func PlanUpdate(v store.View, storeID, id string, in *wire.UpdateMemory) (Edit, error) {
	m, err := Get(v, storeID, id)
	content := in.Content
	if err == nil && content == nil {
		content, err = v.MemoryText(m.StoreID, m.VersionID)
	}
	if err != nil {
		return Edit{}, err
	}
	edit := Edit{Memory: m, Path: cmp.Or(in.Path, m.Path), Content: *content}
	if in.Precondition != nil && in.Precondition.SHA256 != m.SHA256 && !edit.changesNothing() {
		return Edit{}, errChanged
	}
	return edit, nil
}

func (e Edit) changesNothing() bool {
	return e.Memory.Path == e.Path && e.Memory.SHA256 == store.Digest(e.Content)
}

// Write stores an edit as a new version, unless it changes nothing. It updates e.Memory.
func (e Edit) Write(tx *store.Tx, by wire.Actor) error {
	if _, err := Stores.Active(tx.View, e.Memory.StoreID); err != nil {
		return err
	}
	if e.changesNothing() {
		return nil
	}
	err := tx.WriteMemory(e.Memory, e.Path, e.Content, by)
	if other, ok := errors.AsType[store.PathConflict](err); ok {
		return errors.Join(refusal.Conflict("path: %v; update, rename or delete that one", other),
			refusal.Fields{"type": "memory_path_conflict_error", "conflicting_path": other.Path, "conflicting_memory_id": other.ID})
	}
	return err
}

// Delete deletes a memory. If expectedSHA256 is set, the content must have that hash.
func Delete(tx *store.Tx, storeID, id string, expectedSHA256 *string, by wire.Actor) error {
	m, err := Get(tx.View, storeID, id)
	if err != nil {
		return err
	}
	if expectedSHA256 != nil && *expectedSHA256 != m.SHA256 {
		return cmp.Or(wire.CheckSHA256("expected_content_sha256", *expectedSHA256), errChanged)
	}
	return tx.DeleteMemory(m, by)
}

// GetVersion returns a version of a memory, without its content.
func GetVersion(v store.View, storeID, id string) (*wire.MemoryVersion, error) {
	if _, err := Stores.Get(v, storeID); err != nil {
		return nil, err
	}
	found, _, err := v.MemoryVersions(storeID, store.Range{Limit: 1}, store.VersionFilter{ID: id})
	if len(found) == 0 {
		return nil, cmp.Or(err, refusal.Missing("memory version", id))
	}
	return found[0], err
}

// Redact erases the content of a version that is not its memory's current one.
func Redact(tx *store.Tx, storeID, versionID string, by wire.Actor) (*wire.MemoryVersion, error) {
	version, err := GetVersion(tx.View, storeID, versionID)
	if err != nil || version.RedactedAt != nil {
		return version, err
	}
	switch m, err := tx.Memory(version.StoreID, version.MemoryID); {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return nil, err
	case err == nil && m.VersionID == version.ID:
		return nil, refusal.Invalid("version %s is what memory %s holds now; update or delete the memory first", version.ID, m.ID)
	}
	return version, tx.Redact(version, by)
}
