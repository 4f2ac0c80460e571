package store_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/quota/fair"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/session"
)

func TestAClientsReadsAreCountedAndUnchanged(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		const size, count = 100_000, 5
		id := storetest.Session(t, s)
		must(s.Log(store.DefaultTenant).Emit(t.Context(), id, slices.Repeat([]session.Entry{session.NewPrivate("large", strings.Repeat("x", size))}, count)...))
		budget := &fair.Budget{Share: 1, Total: 1}
		hold := budget.Hold(store.DefaultTenant)
		client := s.View(fair.WithHold(t.Context(), hold), store.DefaultTenant)

		for _, q := range []session.Query{{}, {MaxBytes: 2 * size}, {MaxBytes: 2 * size, Desc: true}, {Last: 3, MaxBytes: size}, {Limit: 2}} {
			got := must(client.Entries(id, q))
			if want := must(s.View(t.Context(), store.DefaultTenant).Entries(id, q)); !reflect.DeepEqual(got, want) {
				t.Errorf("%+v: got %d entries, which are not the %d of any other reader", q, len(got), len(want))
			}
			read := 0
			for _, e := range got {
				read += len(e.Body) + len(e.Private)
			}
			if hold.Amount() != read {
				t.Errorf("%+v: %d bytes are counted, and %d were read", q, hold.Amount(), read)
			}
			hold.Shrink(0)
		}

		replayed := 0
		is(t, "the replay", client.Replay(id, 1, func(session.Entry) error {
			replayed++
			if held := hold.Amount(); held < size || held >= 2*size {
				t.Errorf("a replay holds %d bytes for one entry", held)
			}
			return nil
		}), nil)
		if replayed != count || hold.Amount() != 0 {
			t.Errorf("%d entries were replayed, and %d bytes kept", replayed, hold.Amount())
		}

		must(client.Session(id))
		if hold.Amount() == 0 {
			t.Error("a session's document is not counted")
		}
	})
}
