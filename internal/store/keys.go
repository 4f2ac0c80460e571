package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
)

const firstKeyID = "first"

// hashKey returns the hash that is stored for a key, so that a copy of the database grants
// no access. Keys are long and random, so a slow hash would add no protection.
func hashKey(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// SetFirstKey makes secret the operator's key, in place of the one before it.
func (s *Store) SetFirstKey(ctx context.Context, secret string) error {
	if key, err := s.KeyOf(ctx, secret); errors.Is(err, ErrNotFound) && s.Peers() > 0 {
		if _, err := s.Key(ctx, firstKeyID); !errors.Is(err, ErrNotFound) {
			return cmp.Or(err, errors.New("other nodes are running with another operator's key; give this one theirs in WAKEFUL_API_KEY"))
		}
	} else if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	} else if err == nil && !key.Operator {
		return errors.New("the API key (WAKEFUL_API_KEY) is " + key.ID + " of the workspace " + key.Workspace +
			", and cannot be the operator's too; unset it, or start the server with the operator's key")
	}
	defer s.keys.byHash.Clear()
	return s.Write(ctx, DefaultTenant, func(tx *Tx) error {
		at := time.Now()
		if _, err := tx.EnsureTenant(at); err != nil {
			return err
		}
		return tx.exec(`
			INSERT INTO api_keys (id, workspace_id, hash, created_at) VALUES ($1, $2, $3, $4)
			ON CONFLICT (id) DO UPDATE SET hash = excluded.hash, created_at = coalesce(api_keys.created_at, excluded.created_at)`,
			firstKeyID, tx.tenant, hashKey(secret), at.UnixMicro())
	})
}

// EnsureTenant records the tenant, and reports whether it is new.
func (tx *Tx) EnsureTenant(at time.Time) (bool, error) {
	added, err := tx.changes(`INSERT INTO workspaces (id, created_at) VALUES ($1, $2) ON CONFLICT DO NOTHING`, tx.tenant, at.UnixMicro())
	return added > 0, err
}

// Tenants returns the tenants in a range of ids, and whether it holds more.
func (s *Store) Tenants(ctx context.Context, r Range) ([]*wire.Workspace, bool, error) {
	list, more, err := rowsIn(s.View(ctx, ""), `SELECT id, created_at FROM workspaces`, new(clause), r, func(rows *sql.Rows) (*wire.Workspace, error) {
		w := &wire.Workspace{Type: "workspace"}
		var created int64
		err := rows.Scan(&w.ID, &created)
		w.CreatedAt.Time = time.UnixMicro(created)
		return w, err
	})
	for _, w := range list {
		if err == nil {
			w.Storage, err = s.View(ctx, w.ID).Storage()
		}
	}
	return list, more, err
}

// AddKey stores a key of the tenant, with only a hash of its secret.
func (tx *Tx) AddKey(key *wire.Key, secret string) error {
	var limit sql.NullInt64
	if key.RateLimit != nil {
		limit = sql.NullInt64{Int64: int64(*key.RateLimit), Valid: true}
	}
	return tx.exec(`
		INSERT INTO api_keys (id, workspace_id, hash, name, role, hint, rate_limit, created_at, environment_id, harness)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		key.ID, tx.tenant, hashKey(secret), key.Name, string(key.Role), key.Hint, limit, key.CreatedAt.UnixMicro(), key.EnvironmentID, key.Harness)
}

// CountKeys returns how many of the tenant's keys are not revoked. No other transaction can
// count them until this one ends.
func (tx *Tx) CountKeys() (n int, err error) {
	if err := tx.Lock("keys"); err != nil {
		return 0, err
	}
	err = tx.row(`SELECT count(*) FROM api_keys WHERE workspace_id = $1 AND revoked_at IS NULL`, tx.tenant).scan(&n)
	return n, err
}

// RevokeKey revokes a key of the tenant, unless it is already revoked. That ends its leases on wakes.
func (tx *Tx) RevokeKey(id string, at time.Time) error {
	tx.store.keys.revoking.Store(id, nil)
	tx.onCommit = append(tx.onCommit, func() { tx.feed.broadcast(Notice{Revoked: id}) })
	if err := tx.endWakeLeases(`workspace_id = $1 AND key_id = $2`, tx.tenant, id); err != nil {
		return err
	}
	return tx.exec(`UPDATE api_keys SET revoked_at = $3 WHERE workspace_id = $1 AND id = $2 AND revoked_at IS NULL`,
		tx.tenant, id, at.UnixMicro())
}

// KeyRevoked reports whether a key has been revoked.
func (v View) KeyRevoked(id string) (revoked bool, err error) {
	err = v.row(`SELECT EXISTS (SELECT 1 FROM api_keys WHERE id = $1 AND revoked_at IS NOT NULL)`, id).scan(&revoked)
	return revoked, err
}

// KeyOf returns the key that has this secret, even if revoked, or [ErrNotFound].
func (s *Store) KeyOf(ctx context.Context, secret string) (*wire.Key, error) {
	hash := hashKey(secret)
	if key, ok := s.keys.get(hash); ok {
		return key, nil
	}
	key, err := s.keyWhere(ctx, "hash = ?", hash)
	if err == nil && s.member == nil && key.RevokedAt == nil {
		s.keys.byHash.Store(hash, *key)
	}
	return key, err
}

// keyCache saves each request a query. It is used only if no other node can revoke a key.
type keyCache struct {
	byHash   sync.Map // of wire.Key
	revoking sync.Map // the ids of keys whose revocation has begun, whether or not it committed
}

func (k *keyCache) get(hash string) (*wire.Key, bool) {
	found, ok := k.byHash.Load(hash)
	if !ok {
		return nil, false
	}
	key := found.(wire.Key)
	_, revoking := k.revoking.Load(key.ID)
	return &key, !revoking
}

// Key returns a key of any tenant, or [ErrNotFound].
func (s *Store) Key(ctx context.Context, id string) (*wire.Key, error) {
	return s.keyWhere(ctx, "id = ?", id)
}

func (s *Store) keyWhere(ctx context.Context, condition, arg string) (*wire.Key, error) {
	var c clause
	c.and(condition, arg)
	found, _, err := rowsIn(s.View(ctx, ""), selectKeys, &c, Range{Limit: 1}, scanKey)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, ErrNotFound
	}
	return found[0], nil
}

// Keys returns a tenant's keys in a range of ids, and whether it holds more.
// The tenant "" stands for all.
func (s *Store) Keys(ctx context.Context, tenant string, r Range) ([]*wire.Key, bool, error) {
	var c clause
	c.andIf(tenant != "", "workspace_id = ?", tenant)
	return rowsIn(s.View(ctx, ""), selectKeys, &c, r, scanKey)
}

const selectKeys = `SELECT id, workspace_id, name, role, hint, rate_limit, coalesce(created_at, 0), revoked_at, environment_id, harness FROM api_keys`

func scanKey(rows *sql.Rows) (*wire.Key, error) {
	k := &wire.Key{Type: "api_key"}
	var created int64
	var revoked *int64
	err := rows.Scan(&k.ID, &k.Workspace, &k.Name, &k.Role, &k.Hint, &k.RateLimit, &created, &revoked, &k.EnvironmentID, &k.Harness)
	k.Operator = k.ID == firstKeyID
	k.CreatedAt.Time = time.UnixMicro(created)
	if revoked != nil {
		k.RevokedAt = &wire.Time{Time: time.UnixMicro(*revoked)}
	}
	return k, err
}

// rowsIn is [Table.List] for rows that are not in the objects table. It ignores the range's
// times.
func rowsIn[T any](v View, from string, c *clause, r Range, scan func(*sql.Rows) (*T, error)) (list []*T, more bool, err error) {
	c.and("id > ?", r.After)
	c.andIf(r.Before != "", "id < ?", r.Before)
	query := from + c.tail("id", r.Desc, r.Limit+1)
	err = v.each(query, c.args, func(rows *sql.Rows) error {
		more = len(list) == r.Limit
		if more {
			return errEnough
		}
		item, err := scan(rows)
		list = append(list, item)
		return err
	})
	return list, more, err
}
