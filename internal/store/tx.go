package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"runtime/debug"
)

// ErrClosed means that the store takes no more writes.
var ErrClosed = errors.New("the store is closed")

// A Tx changes one tenant, and sees its own changes. The heads and objects
// that it reads stay as they are until it ends.
//
// Transactions may run concurrently. They avoid deadlocks by locking in this order: a
// receipt's key, the object to change, other objects (those of one kind by id), the tenant's
// blobs, a session's head, its sandbox. Only three operations rely on a retry after a
// deadlock: lending a sandbox and taking it back, which lock two heads, and archiving an
// agent with its deployments.
type Tx struct {
	View
	Creator Creator // of any session that it starts

	open     transaction
	feed     *Feed
	onCommit []func()
}

// Write runs fn in a transaction and returns once that is on disk. If fn
// fails, nothing is changed; after an [Outage], the write may or may not
// stand. Other writes wait while fn runs, so it must not block, and it is run
// again if it meets a deadlock or a full disk.
func (s *Store) Write(ctx context.Context, tenant string, fn func(*Tx) error) error {
	return s.health.note(s.engine.write(ctx, &write{store: s, tenant: tenant, fn: fn}))
}

// exec writes with one statement that spans tenants.
func (s *Store) exec(ctx context.Context, query string, args ...any) error {
	return s.Write(ctx, "", func(tx *Tx) error { return tx.exec(query, args...) })
}

func (tx *Tx) exec(query string, args ...any) error {
	_, err := tx.changes(query, args...)
	return err
}

// changes runs a statement and returns how many rows it changed.
func (tx *Tx) changes(query string, args ...any) (int64, error) {
	return tx.open.exec(tx.ctx, query, args...)
}

// Try runs fn, and undoes fn's changes if it fails. The transaction can then go on, without
// the locks that fn took.
func (tx *Tx) Try(fn func() error) error {
	if err := tx.exec(`SAVEPOINT try`); err != nil {
		return err
	}
	before := len(tx.onCommit)
	failure := fn()
	if failure != nil {
		tx.onCommit = tx.onCommit[:before]
		if err := tx.exec(`ROLLBACK TO try`); err != nil {
			return err
		}
	}
	return cmp.Or(tx.exec(`RELEASE try`), failure)
}

// Lock locks an object, which need not exist. Call it before reading an object that will be
// changed, because two transactions that both read it first would deadlock.
func (tx *Tx) Lock(id string) error { return tx.advisoryLock(tx.store.dialect.lock, "object", id) }

// advisoryLock takes the lock on a name in the tenant, if this is a transaction.
func (v View) advisoryLock(statement, kind, name string) error {
	if !v.writing || statement == "" {
		return nil
	}
	number := fnv.New64a()
	fmt.Fprintln(number, v.tenant, kind, name)
	_, err := v.column(statement, int64(number.Sum64()))
	return err
}

// A write is one call of [Store.Write].
type write struct {
	store  *Store
	tenant string
	fn     func(*Tx) error
	tx     Tx // of the last run
}

// run calls w.fn and recovers from a panic, so that one request's bug does not end every
// session.
func (w *write) run(ctx context.Context, db transaction) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic in a transaction: %v\n%s", p, debug.Stack())
		}
	}()
	w.tx = Tx{View: View{ctx: ctx, store: w.store, db: db, tenant: w.tenant, writing: true}, open: db, feed: &w.store.Feed}
	return w.fn(&w.tx)
}

func (w *write) notify() {
	for _, fn := range w.tx.onCommit {
		fn()
	}
}
