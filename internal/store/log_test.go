package store_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/session"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func seqs(entries []session.Entry) (list []int64) {
	for _, e := range entries {
		list = append(list, e.Seq)
	}
	return list
}

func TestQueriesAgreeWithAPlainFilter(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		log, id := s.Log(store.DefaultTenant), storetest.Session(t, s)
		random := rand.New(rand.NewPCG(1, 1))
		types := []string{"a", "b", "c"}
		for range 40 {
			e := session.NewEvent(types[random.IntN(3)], nil)
			if random.IntN(3) == 0 {
				e = session.NewPrivate(e.Type, 1)
			}
			must(log.Emit(t.Context(), id, e))
		}
		all := must(log.Events(t.Context(), id, session.Query{}))
		if info := must(log.Get(t.Context(), id)); len(all) != 41 || info.Seq != 41 {
			t.Fatalf("%d entries, and %+v", len(all), info)
		}

		maybe := func(n int) int { return random.IntN(2) * random.IntN(n) }
		for range 2000 {
			q := session.Query{
				After: int64(maybe(45)), Before: int64(maybe(45)), Types: types[:maybe(3)], Public: maybe(2) > 0,
				Last: maybe(20), Limit: maybe(20), Desc: maybe(2) > 0,
			}
			if i := maybe(41); i > 0 {
				q.Since = all[i].Time
			}
			if i := maybe(41); i > 0 {
				q.Until = all[i].Time
			}
			want := slices.DeleteFunc(slices.Clone(all), func(e session.Entry) bool {
				return e.Seq <= q.After || q.Before > 0 && e.Seq >= q.Before || q.Public && !e.Public() ||
					e.Time.Before(q.Since) || !q.Until.IsZero() && e.Time.After(q.Until) ||
					len(q.Types) > 0 && !slices.Contains(q.Types, e.Type)
			})
			if q.Last > 0 {
				want = want[max(len(want)-q.Last, 0):]
			}
			if q.Desc {
				slices.Reverse(want)
			}
			if q.Limit > 0 {
				want = want[:min(len(want), q.Limit)]
			}
			if got := must(log.Events(t.Context(), id, q)); !slices.Equal(seqs(got), seqs(want)) {
				t.Fatalf("%+v: got %v, want %v", q, seqs(got), seqs(want))
			}
		}
	})
}

func TestConcurrentAppendsLeaveNoGapsAndFailAlone(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		log, id := s.Log(store.DefaultTenant), storetest.Session(t, s)
		var wg sync.WaitGroup
		for i := range 200 {
			wg.Go(func() {
				second := session.NewEvent("second", nil)
				if i%2 == 1 {
					second.Body = []byte("{\"a\":\"\xe2\"}")
				}
				if _, err := log.Emit(t.Context(), id, session.NewEvent("first", nil), second); (err != nil) != (i%2 == 1) {
					t.Errorf("append %d: %v", i, err)
				}
			})
		}
		wg.Wait()

		all := must(log.Events(t.Context(), id, session.Query{After: 1}))
		if len(all) != 200 {
			t.Fatalf("%d entries, want 200", len(all))
		}
		for i, e := range all {
			if e.Seq != int64(i+2) || e.Type != []string{"first", "second"}[i%2] || i > 0 && !e.Time.After(all[i-1].Time) {
				t.Fatalf("entry %d is %+v", i, e)
			}
		}
	})
}

func TestEntriesThatWouldBreakAStreamAreRefused(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		log, id := s.Log(store.DefaultTenant), storetest.Session(t, s)
		for _, e := range []session.Entry{
			{Type: "a\nb"}, {Type: "a", ID: `"`}, {Type: "a", Private: []byte("{")},
			{Type: "a", Body: []byte("[]")}, {Type: "a", Body: []byte("{ }")}, {Type: "a", Body: []byte("{\"a\":\n1}")}, {Type: "a", Body: []byte{}},
			{Type: session.UserMessage}, {Type: "a", ID: must(log.Events(t.Context(), id, session.Query{}))[0].ID},
		} {
			if _, err := log.Emit(t.Context(), id, e); !errors.Is(err, store.ErrBadEntry) {
				t.Errorf("%+v: %v", e, err)
			}
		}
	})
}

func TestReplayCrossesPages(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		log, id := s.Log(store.DefaultTenant), storetest.Session(t, s)
		must(log.Emit(t.Context(), id, slices.Repeat([]session.Entry{session.NewEvent("small", nil)}, 2100)...))
		must(log.Emit(t.Context(), id, slices.Repeat([]session.Entry{session.NewPrivate("large", strings.Repeat("x", 3<<20))}, 3)...))
		last := int64(0)
		err := s.View(t.Context(), store.DefaultTenant).Replay(id, 0, func(e session.Entry) error {
			last++
			if e.Seq != last {
				t.Fatalf("got entry %d, want %d", e.Seq, last)
			}
			return nil
		})
		if err != nil || last != 2104 {
			t.Fatalf("stopped at %d: %v", last, err)
		}
	})
}

func TestAnotherWorkspaceSeesNothing(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		id, other := storetest.Session(t, s), s.Log("other")
		_, emit := other.Emit(t.Context(), id, session.NewEvent("a", nil))
		_, get := other.Get(t.Context(), id)
		_, events := other.Events(t.Context(), id, session.Query{})
		for _, err := range []error{emit, get, events} {
			if !errors.Is(err, session.ErrNotFound) {
				t.Errorf("got %v", err)
			}
		}
		if list, _, err := s.View(t.Context(), "other").Sessions(store.Range{Limit: 10}, store.SessionFilter{}); len(list) > 0 || err != nil {
			t.Errorf("listed %v: %v", list, err)
		}
	})
}

func TestASubscriberThatFallsBehindIsToldOfTheGap(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		log, id := s.Log(store.DefaultTenant), storetest.Session(t, s)
		sub, cancel := s.Subscribe(id, false)
		defer cancel()

		must(log.Emit(t.Context(), id, session.NewEvent("a", nil)))
		if got := sub.Take(); len(got) != 1 || got[0].Entries[0].Seq != 2 {
			t.Fatalf("got %+v", got)
		}
		for range 3 {
			must(log.Emit(t.Context(), id, session.NewPrivate("large", strings.Repeat("x", 400_000))))
		}
		must(log.Emit(t.Context(), id, session.NewEvent("a", nil)))
		if got := sub.Take(); len(got) != 2 || !got[0].Gap || got[1].Entries[0].Seq != 6 {
			t.Fatalf("got %d updates", len(got))
		}
	})
}
