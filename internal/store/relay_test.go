package store_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
)

// hear reads a subscription until an update is enough.
func hear(t *testing.T, what string, s *store.Subscription, enough func(store.Update) bool) {
	t.Helper()
	eventually(t, what, func() (done bool) {
		for _, u := range s.Take() {
			done = enough(u) || done
		}
		return done
	})
}

func TestNewsCrossesNodes(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	a, b := node(t, database), node(t, database)
	eventually(t, "them to meet", func() bool { return a.Peers() == 1 })
	var woken sync.Map
	b.Listen(func(n store.Notice) {
		if n.Wake != "" && n.Remote {
			woken.Store(n.Wake, nil)
		}
	})
	id := sessionWithInput(t, a)
	eventually(t, "a wake", func() bool { // a slow first connection can lose one
		_, heard := woken.Load(id)
		if !heard {
			must(a.Log(store.DefaultTenant).Emit(t.Context(), id, storetest.Message("again")))
		}
		return heard
	})

	updates, cancel := b.Subscribe(id, true)
	defer cancel()
	hear(t, "the first preview", updates, func(u store.Update) bool {
		a.Preview(id, wire.Preview{})
		return u.Preview != nil
	})
	// Far more than one notification holds, and in characters that JSON makes longer.
	sent, got := strings.Repeat("\x01é😀<\n", 5000), ""
	a.Preview(id, wire.Preview{Text: sent})
	hear(t, "a long preview", updates, func(u store.Update) bool {
		if u.Preview != nil {
			got += u.Preview.Text
		}
		return len(got) >= len(sent)
	})
	if got != sent {
		t.Error("the preview changed on its way")
	}
}

func TestACommitThatNobodyTellsOfIsFound(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	proxy := storetest.NewProxy(t, database)
	a, b := node(t, proxy.URL), node(t, database)
	id := storetest.Session(t, a)
	updates, cancel := b.Subscribe(id, false)
	defer cancel()

	proxy.LoseCommit("untold")
	_, err := a.Log(store.DefaultTenant).Emit(t.Context(), id, storetest.Message("untold"))
	is(t, "the write", err, store.ErrUnavailable)
	hear(t, "the entry", updates, func(u store.Update) bool { return u.Seq == 2 })
	if chances := must(b.Claimable(t.Context())); len(chances) != 1 || !chances[0].Unread {
		t.Errorf("claimable: %v", chances)
	}

	storetest.Exec(t, database, `DELETE FROM sessions`)
	hear(t, "the deletion", updates, func(u store.Update) bool { return u.Deleted })
}
