//go:build extended

package dreams

import (
	"testing"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
)

// It writes 64 MiB.
func TestAStoreCanBeTooLarge(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, db *store.Store) {
		wantFailure(t, db, pending(t, db, maxStoreSize/wire.MaxMemorySize+1), storeTooLarge)
	})
}
