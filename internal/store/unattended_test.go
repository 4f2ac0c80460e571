package store_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
)

func TestADeliveryStandsOrFallsWithItsCause(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		var notices atomic.Int32
		s.Listen(func(n store.Notice) {
			if n.Deliver {
				notices.Add(1)
			}
		})
		write(t, s, func(tx *store.Tx) error {
			return tx.PutEndpoint(&wire.Endpoint{ID: "whe_1", State: wire.Enabled, Events: []string{"agent.created"}})
		})
		refused := errors.New("refused")
		announce := func(tx *store.Tx, id string, then error) error {
			return errors.Join(tx.Announce(store.Agents.Announcement(id, "created")), then)
		}
		if err := s.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) error { return announce(tx, "failed", refused) }); !errors.Is(err, refused) {
			t.Fatal(err)
		}
		write(t, s, func(tx *store.Tx) error {
			if err := tx.Try(func() error { return announce(tx, "tried", refused) }); !errors.Is(err, refused) {
				t.Errorf("the try gave %v", err)
			}
			return announce(tx, "kept", nil)
		})
		queued, _, err := s.View(t.Context(), store.DefaultTenant).Deliveries(store.Range{Limit: 9}, "whe_1", "")
		if err != nil || len(queued) != 1 || notices.Load() != 1 {
			t.Fatalf("%d notices, and the deliveries %s: %v", notices.Load(), wire.JSON(queued), err)
		}
	})
}

func TestANewScheduleKeepsATickThatIsDueIfItHasIt(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		for expression, due := range map[string]int{"0 0,12 29 2 *": 1, "0 12 29 2 *": 0} {
			d := &wire.Deployment{ID: "depl_1", Schedule: &wire.Schedule{Cron: wire.Cron{Expression: "0 0 29 2 *", Timezone: "UTC"}}}
			write(t, s, func(tx *store.Tx) error {
				return errors.Join(tx.PutDeployment(d), tx.Fired(d, time.Date(2020, 2, 29, 0, 0, 0, 0, time.UTC)))
			})
			d.Schedule.Expression = expression
			write(t, s, func(tx *store.Tx) error { return tx.Reschedule(d) })
			if ticks, err := s.DueTicks(t.Context()); err != nil || len(ticks) != due {
				t.Errorf("%s: %v are due: %v", expression, ticks, err)
			}
		}
	})
}
