package store_test

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
)

func write(t *testing.T, s *store.Store, fn func(*store.Tx) error) {
	t.Helper()
	if err := s.Write(t.Context(), store.DefaultTenant, fn); err != nil {
		t.Error(err)
	}
}

func putEnvironments(t *testing.T, s *store.Store, ids ...string) {
	t.Helper()
	for _, id := range ids {
		write(t, s, func(tx *store.Tx) error { return store.Environments.Put(tx, &wire.Environment{ID: id}) })
	}
}

func together(n int, fn func()) {
	var wg sync.WaitGroup
	for range n {
		wg.Go(fn)
	}
	wg.Wait()
}

func TestConcurrentUpdatesLoseNone(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		putEnvironments(t, s, "env")
		together(30, func() {
			write(t, s, func(tx *store.Tx) error {
				if err := tx.Lock("env"); err != nil {
					return err
				}
				env := must(store.Environments.Get(tx.View, "env"))
				env.Name += "."
				return store.Environments.Put(tx, env)
			})
		})
		if env := must(store.Environments.Get(s.View(t.Context(), store.DefaultTenant), "env")); len(env.Name) != 30 {
			t.Errorf("%d of 30 updates are left", len(env.Name))
		}
	})
}

func TestOneOfCompetingRequestsGetsAKey(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		var effects atomic.Int32
		together(30, func() {
			write(t, s, func(tx *store.Tx) error {
				if _, err := tx.Receipt("key"); !errors.Is(err, store.ErrNotFound) {
					return err
				}
				effects.Add(1)
				return tx.PutReceipt("key", store.Receipt{Reply: []byte("{}")})
			})
		})
		if effects.Load() != 1 {
			t.Errorf("the request took effect %d times", effects.Load())
		}
	})
}

func TestIDsSortByteByByte(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		want := []string{"B", "Z", "_z", "a", "a0", "a_", "b"}
		putEnvironments(t, s, want...)
		list, _, err := store.Environments.List(s.View(t.Context(), store.DefaultTenant), store.Range{After: "B", Limit: 10})
		var got []string
		for _, env := range list {
			got = append(got, env.ID)
		}
		if err != nil || !slices.Equal(got, want[1:]) {
			t.Errorf("got %q: %v", got, err)
		}
	})
}

func TestAnIDThatIsNotTextIsNotFound(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		putEnvironments(t, s, "env")
		for _, id := range []string{"env\x00", "env\xe2"} {
			write(t, s, func(tx *store.Tx) error {
				_, object := store.Environments.Get(tx.View, id)
				if _, head := tx.Head(id); !errors.Is(object, store.ErrNotFound) || !errors.Is(head, store.ErrNotFound) {
					t.Errorf("%q: %v, %v", id, object, head)
				}
				return tx.Lock(id)
			})
		}
	})
}
