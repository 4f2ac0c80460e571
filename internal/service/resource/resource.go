// Package resource implements the life cycle that the API's stored objects share.
//
// An object is created with a new id, and can be updated until it is archived.
// An archived object can still be read, but never changes again. A deleted one
// is gone. Webhook endpoints hear of each step. A [Kind] describes one type of
// object, and states only where that type departs from this.
package resource

import (
	"strings"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// The changes that are announced to webhook endpoints, as in "agent.created".
const (
	Created  = "created"
	Updated  = "updated"
	Archived = "archived"
)

// A Kind is one type of stored object. Get and Delete need only its Table.
type Kind[T any] struct {
	Table    store.Table[T]
	IDPrefix string
	Dates    func(*T) *wire.Dates

	// SilentUpdates is set if the API has no webhook event for an update.
	SilentUpdates bool

	// RefuseArchived replaces the usual refusal to change an archived object.
	RefuseArchived func(id string) error
	// OnArchive cleans up after an object that is being archived. Its dates are already set.
	OnArchive func(tx *store.Tx, object *T) error
	// Put replaces Table.Put, for an object that has rows in other tables.
	Put func(tx *store.Tx, object *T) error
	// Remove replaces Table.Delete. It may refuse.
	Remove func(tx *store.Tx, id string) error
}

// Now returns the time for an object's dates.
func Now() wire.Time { return wire.Time{Time: ids.Now()} }

// Get returns an object of any table, or a refusal that names what is missing.
func Get[T any](v store.View, table store.Table[T], id string) (*T, error) {
	object, err := table.Get(v, id)
	return object, refusal.OrMissing(err, noun(table), id)
}

// noun returns what messages call a table's objects, such as "memory store".
func noun[T any](table store.Table[T]) string {
	kind, _, _ := strings.Cut(table.Kind, "/")
	return strings.ReplaceAll(kind, "_", " ")
}

// Get returns an object, archived or not.
func (k Kind[T]) Get(v store.View, id string) (*T, error) { return Get(v, k.Table, id) }

// Active returns an object, and refuses one that is archived.
func (k Kind[T]) Active(v store.View, id string) (*T, error) {
	object, err := k.Get(v, id)
	switch {
	case err != nil:
		return nil, err
	case k.Dates(object).ArchivedAt == nil:
		return object, nil
	case k.RefuseArchived != nil:
		return nil, k.RefuseArchived(id)
	}
	return nil, refusal.Invalid("%s %s is archived and cannot be changed", noun(k.Table), id)
}

// Create stores the object that build makes from a new id and the current time.
func (k Kind[T]) Create(tx *store.Tx, build func(id string, at wire.Time) (*T, error)) (*T, error) {
	at := Now()
	object, err := build(ids.At(k.IDPrefix, at.Time), at)
	if err != nil {
		return nil, err
	}
	return object, k.Save(tx, object, Created)
}

// Update stores the changes that apply makes to an active object.
func (k Kind[T]) Update(tx *store.Tx, id string, apply func(*T) error) (*T, error) {
	object, err := k.Active(tx.View, id)
	if err != nil {
		return nil, err
	}
	if err := apply(object); err != nil {
		return nil, err
	}
	k.Dates(object).UpdatedAt = Now()
	return object, k.Save(tx, object, Updated)
}

// Archive archives an object. A repeat changes nothing.
func (k Kind[T]) Archive(tx *store.Tx, id string) (*T, error) {
	object, err := k.Get(tx.View, id)
	if err != nil || k.Dates(object).ArchivedAt != nil {
		return object, err
	}
	k.Dates(object).Archive(Now())
	if k.OnArchive != nil {
		if err := k.OnArchive(tx, object); err != nil {
			return nil, err
		}
	}
	return object, k.Save(tx, object, Archived)
}

// Delete deletes an object, archived or not. The store announces that.
func (k Kind[T]) Delete(tx *store.Tx, id string) error {
	if _, err := k.Get(tx.View, id); err != nil {
		return err
	}
	if k.Remove != nil {
		return k.Remove(tx, id)
	}
	return k.Table.Delete(tx, id)
}

// Save stores an object and announces the change.
func (k Kind[T]) Save(tx *store.Tx, object *T, change string) error {
	put := k.Put
	if put == nil {
		put = k.Table.Put
	}
	if err := put(tx, object); err != nil {
		return err
	}
	if change == Updated && k.SilentUpdates {
		return nil
	}
	return tx.Announce(k.Table.Announcement(k.Table.ID(object), change))
}
