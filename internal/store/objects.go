package store

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
)

// A Table holds one kind of object, in the shape that clients see.
type Table[T any] struct {
	Kind string
	key  func(*T) (id string, dates wire.Dates)
}

// The tables.
var (
	Agents = Table[wire.Agent]{"agent", func(a *wire.Agent) (string, wire.Dates) {
		return a.ID, a.Dates
	}}
	AgentVersions = Table[wire.Agent]{"agent_version", func(a *wire.Agent) (string, wire.Dates) {
		return VersionID(a.ID, a.Version), a.Dates
	}}
	Environments = Table[wire.Environment]{"environment", func(e *wire.Environment) (string, wire.Dates) {
		return e.ID, e.Dates
	}}
	Vaults = Table[wire.Vault]{"vault", func(v *wire.Vault) (string, wire.Dates) {
		return v.ID, v.Dates
	}}
	sessionDocs = Table[wire.Session]{"session", func(s *wire.Session) (string, wire.Dates) {
		return s.ID, s.Dates
	}}
)

// VersionID is the id in [AgentVersions]. An agent's versions sort together.
func VersionID(agentID string, version int) string { return fmt.Sprintf("%sv%010d", agentID, version) }

// ID returns the id under which an object is stored.
func (t Table[T]) ID(object *T) string {
	id, _ := t.key(object)
	return id
}

// Get returns an object, or [ErrNotFound].
func (t Table[T]) Get(v View, id string) (*T, error) {
	if err := v.advisoryLock(v.store.dialect.share, "object", id); err != nil {
		return nil, err
	}
	const query = `SELECT doc FROM objects o WHERE workspace_id = $1 AND kind = $2 AND id = $3`
	args := []any{v.tenant, t.Kind, id}
	if err := v.reserveForDocuments(query, args); err != nil {
		return nil, err
	}
	var doc []byte
	if err := v.row(query, args...).scan(&doc); err != nil {
		return nil, err
	}
	object := new(T)
	return object, json.Unmarshal(doc, object)
}

// Put creates or replaces an object.
func (t Table[T]) Put(tx *Tx, object *T) error {
	id, dates := t.key(object)
	if err := tx.Lock(id); err != nil {
		return err
	}
	return tx.exec(`
		INSERT INTO objects (workspace_id, kind, id, created_at, archived, doc) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (workspace_id, kind, id) DO UPDATE SET archived = excluded.archived, doc = excluded.doc`,
		tx.tenant, t.Kind, id, dates.CreatedAt.UnixMicro(), dates.ArchivedAt != nil, string(wire.JSON(object)))
}

// Delete removes an object and the stored replies that hold a copy of it, and announces the
// deletion.
func (t Table[T]) Delete(tx *Tx, id string) error {
	if err := t.remove(tx, id); err != nil {
		return err
	}
	return tx.dropReceipts(id)
}

// discard is [Table.Delete] for an object that may have any number of rows. They go to the trash.
func (t Table[T]) discard(tx *Tx, id string) error {
	if err := t.remove(tx, id); err != nil {
		return err
	}
	return tx.trash(id)
}

func (t Table[T]) remove(tx *Tx, id string) error {
	if err := tx.Lock(id); err != nil {
		return err
	}
	if err := tx.Announce(t.Announcement(id, "deleted")); err != nil {
		return err
	}
	tx.erase()
	return tx.exec(`DELETE FROM objects WHERE workspace_id = $1 AND kind = $2 AND id = $3`, tx.tenant, t.Kind, id)
}

// Announcement tells of something that happened to an object.
func (t Table[T]) Announcement(id, happened string) wire.Announcement {
	return wire.Announcement{Type: t.Kind + "." + happened, ID: id}
}

// Full reports whether at least limit objects are not archived. Other callers wait for this
// transaction.
func (t Table[T]) Full(tx *Tx, limit int) (bool, error) {
	if err := tx.Lock(t.Kind); err != nil {
		return false, err
	}
	var count int
	err := tx.row(`SELECT count(*) FROM objects WHERE workspace_id = $1 AND kind = $2 AND NOT archived`, tx.tenant, t.Kind).scan(&count)
	return count >= limit, err
}

// A Range selects objects in the order of their ids, which is that of their
// creation.
type Range struct {
	After, Before   string    // ids, both excluded
	Since, Until    time.Time // times of creation, both included
	IncludeArchived bool
	Desc            bool
	Limit           int
}

func (r Range) clause(v View, kind string) *clause {
	var c clause
	c.and("o.workspace_id = ? AND o.kind = ?", v.tenant, kind)
	r.bound(&c)
	c.andIf(!r.IncludeArchived, "o.archived = ?", false)
	return &c
}

func (r Range) bound(c *clause) {
	c.andIf(r.After != "", "o.id > ?", r.After)
	c.andIf(r.Before != "", "o.id < ?", r.Before)
	c.andIf(!r.Since.IsZero(), "o.created_at >= ?", r.Since.UnixMicro())
	c.andIf(!r.Until.IsZero(), "o.created_at <= ?", r.Until.UnixMicro())
}

// MaxPageBytes ends a page early, so that large objects cannot exhaust memory.
const MaxPageBytes = 4 << 20

// List returns the objects in a range, and whether it holds more than those.
func (t Table[T]) List(v View, r Range) (list []*T, more bool, err error) {
	return decoded[T](v, `SELECT doc FROM objects o`, r.clause(v, t.Kind), r)
}

func decoded[T any](v View, from string, c *clause, r Range) (list []*T, more bool, err error) {
	more, err = v.documents(from, c, r, nil, func(doc []byte) error {
		list = append(list, new(T))
		return json.Unmarshal(doc, list[len(list)-1])
	})
	return list, more, err
}

// documents calls fn with each row's first column, having scanned its others.
func (v View) documents(from string, c *clause, r Range, others []any, fn func(doc []byte) error) (more bool, err error) {
	query := from + c.tail("o.id", r.Desc, r.Limit+1)
	if err := v.reserveForDocuments(query, c.args); err != nil {
		return false, err
	}
	count, size := 0, 0
	err = v.each(query, c.args, func(rows *sql.Rows) error {
		more = count == r.Limit || size >= MaxPageBytes
		if more {
			return errEnough
		}
		var doc []byte
		if err := rows.Scan(append([]any{&doc}, others...)...); err != nil {
			return err
		}
		count++
		size += len(doc)
		return fn(doc)
	})
	return more, err
}
