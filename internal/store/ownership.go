package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/wire"
)

// A copy of a database refers to the same bucket objects as its original. So each database
// has an owner name, which is part of the name of every object that it uploads. It takes a
// new owner name whenever it finds itself in another [place]. Objects with any other owner
// name are inherited, and a database deletes them only after [Store.TakeOverObjects].
type ownership struct {
	owner         string
	ownsInherited bool
}

// spared is the due time of a loose object that another database may still need: never.
const spared = math.MaxInt64

// ownership is not cached, since another node may have changed it.
func (v View) ownership() (o ownership, err error) {
	err = v.row(`SELECT owner, owns_inherited FROM ownership`).scan(&o.owner, &o.ownsInherited)
	return o, err
}

// newObject returns a random object name, because a hash would confirm a guess at the
// content.
func (o ownership) newObject(tenant string) string {
	return tenant + "/" + o.owner + "/" + strings.ToLower(rand.Text())
}

func (o ownership) owns(object string) bool {
	return o.ownsInherited || strings.Contains(object, "/"+o.owner+"/")
}

// detectCopy compares the database's place with the place that it has recorded. It must be
// called before any other use, while no other node can join.
func (s *Store) detectCopy(ctx context.Context) error {
	here, err := s.locate(ctx)
	if err != nil {
		return fmt.Errorf("finding out whether the database is a copy: %w", err)
	}
	var recorded []byte
	if err := s.View(ctx, "").row(`SELECT place FROM ownership`).scan(&recorded); err != nil {
		return err
	}
	if len(recorded) == 0 {
		// It is new, or from before places were recorded.
		return s.Write(ctx, "", func(tx *Tx) error {
			if here.createdHere {
				return tx.newOwner(here, true)
			}
			return tx.recordCopy(here)
		})
	}
	var last place
	if err := json.Unmarshal(recorded, &last); err != nil {
		return err
	}

	copied := here.isCopyOf(last)
	if copied && here.Path != "" {
		if err := datadir.ForgetContainers(s.dir); err != nil {
			return err
		}
	}
	switch {
	case copied:
		return s.Write(ctx, "", func(tx *Tx) error {
			if err := tx.recordCopy(here); err != nil {
				return err
			}
			if err := tx.exec(`UPDATE ownership SET sandbox_scope = owner`); err != nil {
				return err
			}
			return tx.holdWork()
		})
	case here.ID != last.ID:
		return s.Write(ctx, "", func(tx *Tx) error { return tx.newOwner(here, false) })
	case here.Path != last.Path: // its folder was renamed
		return s.exec(ctx, `UPDATE ownership SET place = $1`, string(wire.JSON(here)))
	}
	return nil
}

// recordCopy records the new place of a database that was copied.
func (tx *Tx) recordCopy(here place) error {
	here, err := tx.distinguish(here)
	if err != nil {
		return err
	}
	return tx.newOwner(here, false)
}

// SandboxScope returns the name under which a copy keeps its sandboxes. An original has none.
func (s *Store) SandboxScope(ctx context.Context) (scope string, err error) {
	err = s.View(ctx, "").row(`SELECT sandbox_scope FROM ownership`).scan(&scope)
	return scope, err
}

func (tx *Tx) newOwner(here place, ownsInherited bool) error {
	owner := strings.ToLower(rand.Text()[:12])
	return tx.exec(`UPDATE ownership SET place = $1, owner = $2, owns_inherited = $3`, string(wire.JSON(here)), owner, ownsInherited)
}

// TakeOverObjects lets this database delete the objects that it has inherited, once it does
// not need them. The caller vouches that no other database will be used with them again.
func (s *Store) TakeOverObjects(ctx context.Context) error {
	return s.Write(ctx, "", func(tx *Tx) error {
		if err := tx.exec(`UPDATE ownership SET owns_inherited = TRUE`); err != nil {
			return err
		}
		return tx.exec(`UPDATE loose_objects SET due = 0 WHERE due = $1`, int64(spared))
	})
}

// WarnOfSparedObjects logs a warning, once, if there are inherited objects that this
// database no longer needs and has not deleted.
func (s *Store) WarnOfSparedObjects(ctx context.Context) error {
	var count int
	err := s.View(ctx, "").row(`SELECT count(*) FROM loose_objects WHERE due = $1`, int64(spared)).scan(&count)
	if count > 0 && !s.warnedOfSpared.Swap(true) {
		s.health.log.Warn("this database was copied, moved or failed over, so what it deletes from before then stays in the bucket; "+
			"if no other database uses those objects, run `wakeful resume --take-over-blobs`", "objects", count)
	}
	return err
}
