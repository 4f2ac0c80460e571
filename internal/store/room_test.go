package store_test

import (
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/service/triggers"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
)

func randomText(size int) string {
	data := make([]byte, size)
	rand.Read(data)
	return string(data)
}

func TestWorkUnderWayMayGoALittlePastTheQuota(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		must(0, s.SetFirstKey(t.Context(), "key"))
		must(0, s.SetQuota(t.Context(), store.DefaultTenant, new(int64(500_000))))
		is(t, "a quota for no workspace", s.SetQuota(t.Context(), "none", nil), store.ErrNotFound)
		admits := func(tenant string, fresh, underWay bool) {
			t.Helper()
			for need, want := range map[store.Need]bool{{}: fresh, {UnderWay: true}: underWay} {
				err := s.View(t.Context(), tenant).Admit(need)
				refusal, refused := errors.AsType[*store.NoRoomError](err)
				if want && err != nil || !want && (!refused || !refusal.OverQuota) {
					t.Errorf("with %d bytes used, %+v got %v", usedBytes(t, s), need, err)
				}
			}
		}
		lease := newLease(t, s)
		admits(store.DefaultTenant, true, true)
		must(0, save(t, s, lease, 1, randomText(600_000)))
		admits(store.DefaultTenant, false, true)
		must(0, save(t, s, lease, 2, randomText(1_000_000)))
		admits(store.DefaultTenant, false, false)
		admits("another", true, true)

		last := must(s.LastCheckpoint(t.Context(), lease.Sandbox))
		if err := save(t, s, lease, 3, "more"); err == nil || !strings.Contains(err.Error(), "storage quota of 488 KiB") {
			t.Errorf("a further checkpoint got %v", err)
		}
		if must(s.LastCheckpoint(t.Context(), lease.Sandbox)) != last {
			t.Error("the last checkpoint does not stand")
		}
		must(0, s.SetQuota(t.Context(), store.DefaultTenant, nil))
		admits(store.DefaultTenant, true, true)
	})
}

func TestUsageFollowsRowsThatAreReplacedOrExpire(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		named := func(name string) int64 {
			mustWrite(t, s, func(tx *store.Tx) error { return store.Environments.Put(tx, &wire.Environment{ID: "env", Name: name}) })
			return usedBytes(t, s)
		}
		short := named("a")
		if long := named("a" + strings.Repeat("é", 500)); long != short+1000 || named("b") != short {
			t.Errorf("1000 bytes more made %d of %d", long, short)
		}
		mustWrite(t, s, func(tx *store.Tx) error { return tx.PutReceipt("key", store.Receipt{Reply: []byte("reply")}) })
		must(0, s.Collect(t.Context()))
		if usedBytes(t, s) <= short {
			t.Error("a fresh receipt is not counted, or has gone")
		}
		must(0, s.Exec(t.Context(), `UPDATE receipts SET created_at = 1`))
		// On PostgreSQL, this is how a connection that has ended leaves its count.
		must(0, s.Exec(t.Context(), `UPDATE storage_used SET shard = -shard`))
		must(0, s.Collect(t.Context()))
		if got := usedBytes(t, s); got != short {
			t.Errorf("%d bytes are used after the receipt's expiry, want %d", got, short)
		}
	})
}

func TestObjectsInABucketAreCountedAlsoIfTheyCameWithNoSize(t *testing.T) {
	t.Parallel()
	_, bucket := newBucket(t)
	dir := t.TempDir()
	storetest.Migrated(t, dir)
	s := must(store.Config{Dir: dir, Triggers: triggers.All, Bucket: bucket}.Open(t.Context()))
	defer s.Close()
	addFile(t, s, randomText(50_000))
	counted := usedBytes(t, s)
	must(0, s.Exec(t.Context(), `UPDATE blob_contents SET object_size = 0`))
	unmeasured := usedBytes(t, s)
	must(0, s.Collect(t.Context()))
	if measured := usedBytes(t, s); counted < unmeasured+50_000 || measured != counted {
		t.Errorf("%d bytes were counted, %d with no sizes, and %d when measured", counted, unmeasured, measured)
	}
}

func TestACopyToPostgresCountsTheSame(t *testing.T) {
	t.Parallel()
	config := store.Config{Dir: t.TempDir(), Triggers: triggers.All, Database: storetest.Postgres(t)}
	storetest.Migrated(t, config.Dir)
	s := must(store.Config{Dir: config.Dir, Triggers: triggers.All}.Open(t.Context()))
	addFile(t, s, randomText(5000))
	addNotes(t, s, storetest.Session(t, s), "ünïcode", 5)
	addMemoryStore(t, s, "text", 2)
	want := usedBytes(t, s)
	must(0, s.Close())
	for range 2 {
		must(0, config.CopyEmbedded(t.Context(), func(string, int) {}))
	}
	s = must(config.Open(t.Context()))
	defer s.Close()
	if got := usedBytes(t, s); got != want {
		t.Errorf("the copy counts %d bytes, and its original %d", got, want)
	}
}

func TestAMigrationCountsTheRowsThatAreThere(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		must(0, s.Migrate(t.Context(), `CREATE TABLE notes (workspace_id TEXT, note TEXT);
			INSERT INTO notes VALUES ('default', 'één'), ('default', 'two'), ('another', 'three');
			{count notes: octet_length(r.note)}`))
		counted := usedBytes(t, s)
		must(0, s.Exec(t.Context(), `DELETE FROM notes`))
		if left := usedBytes(t, s); counted != 2*200+5+3 || left != 0 {
			t.Errorf("%d bytes were counted, and %d are left with no rows", counted, left)
		}
	})
}
