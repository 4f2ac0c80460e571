package store_test

import (
	"errors"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// sessionWithInput returns a session whose log ends at position 2.
func sessionWithInput(t *testing.T, s *store.Store) string {
	id := storetest.Session(t, s)
	must(s.Log(store.DefaultTenant).Emit(t.Context(), id, storetest.Message("hi")))
	return id
}

func decision(after int64, entryType string) store.Decision {
	return store.Decision{After: after, Entries: []session.Entry{store.Stamp(session.NewEvent(entryType, nil), after, time.Time{})}}
}

func TestAStaleHolderCannotAppend(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		id := sessionWithInput(t, s)
		old := must(s.Claim(t.Context(), id))
		if err := s.Decide(t.Context(), old, decision(2, session.StatusRunning)); err != nil {
			t.Fatal(err)
		}

		current := must(s.Claim(t.Context(), id))
		if old.MidTurn || !current.MidTurn {
			t.Errorf("MidTurn was %v and then %v", old.MidTurn, current.MidTurn)
		}
		if err := s.Decide(t.Context(), old, decision(3, "late")); !errors.Is(err, store.ErrFenced) {
			t.Errorf("got %v, want ErrFenced", err)
		}
		if err := s.Decide(t.Context(), current, decision(3, "due")); err != nil {
			t.Error(err)
		}
	})
}

func TestABidIsTheLeaseFromItsFirstDecision(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		id := sessionWithInput(t, s)
		first := must(s.ClaimLazily(t.Context(), id))
		if err := s.Decide(t.Context(), first, decision(1, "early")); !errors.Is(err, store.ErrBehind) {
			t.Fatalf("got %v, want ErrBehind", err)
		}
		for after := int64(2); after < 4; after++ {
			if err := s.Decide(t.Context(), first, decision(after, session.StatusRunning)); err != nil {
				t.Fatal(err)
			}
		}
		if chances := must(s.Claimable(t.Context())); len(chances) != 1 || !chances[0].Held {
			t.Errorf("the lease is not held: %+v", chances)
		}

		second := must(s.ClaimLazily(t.Context(), id))
		if err := s.Decide(t.Context(), first, decision(4, "late")); !errors.Is(err, store.ErrFenced) || !second.MidTurn {
			t.Errorf("got %v and MidTurn %v, want ErrFenced and true", err, second.MidTurn)
		}
		if err := s.Decide(t.Context(), second, store.Decision{After: 4, Done: true}); err != nil {
			t.Fatal(err)
		}
		if _, err := s.ClaimLazily(t.Context(), id); !errors.Is(err, store.ErrNoWork) {
			t.Errorf("bidding for a session with no work: %v", err)
		}

		must(s.Log(store.DefaultTenant).Emit(t.Context(), id, storetest.Message("more")))
		third := must(s.ClaimLazily(t.Context(), id))
		for _, old := range []store.Lease{first, second} {
			if err := s.Decide(t.Context(), old, decision(5, "late")); !errors.Is(err, store.ErrFenced) || third.Epoch <= old.Epoch {
				t.Errorf("epoch %d, before %d: got %v, want ErrFenced", old.Epoch, third.Epoch, err)
			}
		}
	})
}

func TestABidEndsWithTheSandboxThatItNames(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		lender, id := storetest.Session(t, s), sessionWithInput(t, s)
		write(t, s, func(tx *store.Tx) error {
			return tx.Borrow(must(tx.Head(id)), wire.MainHand, must(tx.SandboxOf(must(tx.Head(lender)), wire.Hand{})))
		})
		lease := must(s.ClaimLazily(t.Context(), id))
		write(t, s, func(tx *store.Tx) error { return tx.Doom(must(tx.Head(lender)), store.Destroy) })
		due := decision(must(s.View(t.Context(), store.DefaultTenant).Head(id)).Seq, session.StatusRunning)
		if err := s.Decide(t.Context(), lease, due); !errors.Is(err, store.ErrFenced) {
			t.Errorf("got %v, want ErrFenced", err)
		}
		lease = must(s.ClaimLazily(t.Context(), id))
		if err := s.Decide(t.Context(), lease, due); err != nil || lease.Sandbox != store.SandboxID(id) {
			t.Errorf("the next bid got %v, and the sandbox %s", err, lease.Sandbox)
		}
	})
}

func TestABrainCannotGoIdleOverNewInput(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		log, id := s.Log(store.DefaultTenant), sessionWithInput(t, s)
		lease := must(s.Claim(t.Context(), id))
		must(log.Emit(t.Context(), id, storetest.Message("and this")))

		if err := s.Decide(t.Context(), lease, store.Decision{After: 2, Done: true}); !errors.Is(err, store.ErrBehind) {
			t.Fatalf("got %v, want ErrBehind", err)
		}
		if info := must(log.Get(t.Context(), id)); info.Status != session.Running {
			t.Errorf("a session with input is %s", info.Status)
		}
		if err := s.Decide(t.Context(), lease, store.Decision{After: 3, Done: true}); err != nil {
			t.Fatal(err)
		}
		if _, err := s.Claim(t.Context(), id); !errors.Is(err, store.ErrNoWork) {
			t.Errorf("claiming a session with no work: %v", err)
		}
		if err := s.Decide(t.Context(), lease, decision(3, "late")); !errors.Is(err, store.ErrFenced) {
			t.Errorf("appending after giving the lease up: %v", err)
		}
	})
}

func TestARepeatedDecisionIsNotAppendedTwice(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		lease := must(s.Claim(t.Context(), sessionWithInput(t, s)))
		d := decision(2, "once")
		if first, second := s.Decide(t.Context(), lease, d), s.Decide(t.Context(), lease, d); first != nil || !errors.Is(second, store.ErrBehind) {
			t.Errorf("got %v and %v", first, second)
		}
	})
}
