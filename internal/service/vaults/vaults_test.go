package vaults

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
)

// While a new session waits for its first vault, it must hold no later one.
func TestVaultsAreLockedInAFixedOrder(t *testing.T) {
	database := storetest.Postgres(t)
	db, err := store.Config{Dir: t.TempDir(), Database: database}.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	write := func(fn func(*store.Tx) error) error { return db.Write(t.Context(), "w", fn) }
	put := func(tx *store.Tx, id string) error { return store.Vaults.Put(tx, &wire.Vault{ID: id}) }
	if err := write(func(tx *store.Tx) error { return errors.Join(put(tx, "a"), put(tx, "b")) }); err != nil {
		t.Fatal(err)
	}

	given, checked := []string{"b", "a"}, make(chan error, 1)
	err = write(func(tx *store.Tx) error {
		if err := put(tx, "a"); err != nil {
			return err
		}
		go func() {
			checked <- write(func(tx *store.Tx) error {
				_, err := Check(tx.View, given, nil, wire.Networking{})
				return err
			})
		}()
		const waiting = `SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ShareLock' AND NOT granted`
		for len(checked) == 0 && storetest.Exec(t, database, waiting) == 0 {
			time.Sleep(5 * time.Millisecond)
		}
		return write(func(tx *store.Tx) error { return put(tx, "b") })
	})
	if err := errors.Join(err, <-checked); err != nil {
		t.Error(err)
	}
	if !slices.Equal(given, []string{"b", "a"}) {
		t.Error("the session's own order has changed to", given)
	}
}
