package store_test

import (
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
)

func TestADeliveryWaitsForADisabledEndpointHoweverLong(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		endpoint := &wire.Endpoint{ID: "whe_1", State: wire.Enabled, Events: []string{"agent.created"}}
		put := func(tx *store.Tx) error { return tx.PutEndpoint(endpoint) }
		wantAfterExpiry := func(age time.Duration, count int) {
			t.Helper()
			is(t, "expiring", s.ExpireDeliveries(t.Context(), age), nil)
			left, _, err := s.View(t.Context(), store.DefaultTenant).Deliveries(store.Range{Limit: 9}, endpoint.ID, "")
			if err != nil || len(left) != count {
				t.Fatalf("%d deliveries are left, want %d: %v", len(left), count, err)
			}
		}
		write(t, s, put)
		write(t, s, func(tx *store.Tx) error { return tx.Announce(store.Agents.Announcement("agent_1", "created")) })

		const anyAge = -time.Hour
		endpoint.State = "disabled"
		write(t, s, put)
		wantAfterExpiry(anyAge, 1)
		write(t, s, func(tx *store.Tx) error { return tx.DeleteEndpoint(endpoint.ID) })
		wantAfterExpiry(anyAge, 0)
	})
}
