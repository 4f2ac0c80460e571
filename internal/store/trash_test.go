package store_test

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/service/triggers"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/testing/testsize"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

func usedBytes(t testing.TB, s *store.Store) int64 {
	return must(s.View(t.Context(), store.DefaultTenant).Storage()).UsedBytes
}

func mustWrite(t testing.TB, s *store.Store, fn func(*store.Tx) error) {
	t.Helper()
	if err := s.Write(t.Context(), store.DefaultTenant, fn); err != nil {
		t.Fatal(err)
	}
}

// addNotes appends entries that each hold a text.
func addNotes(t testing.TB, s *store.Store, sessionID, text string, count int) {
	notes := make([]session.Entry, count)
	for i := range notes {
		notes[i] = session.NewPrivate("note", text)
	}
	mustWrite(t, s, func(tx *store.Tx) error {
		_, err := tx.Append(must(tx.Head(sessionID)), notes...)
		return err
	})
}

func deleteSession(t testing.TB, s *store.Store, id string) {
	mustWrite(t, s, func(tx *store.Tx) error { return tx.DeleteSession(must(tx.Head(id))) })
}

// addMemoryStore returns the id of a store with memories that each hold a text.
func addMemoryStore(t testing.TB, s *store.Store, text string, count int) string {
	id := ids.New("memstore")
	mustWrite(t, s, func(tx *store.Tx) error {
		err := store.MemoryStores.Put(tx, &wire.MemoryStore{ID: id})
		for i := range count {
			err = errors.Join(err, tx.WriteMemory(&wire.Memory{StoreID: id}, fmt.Sprint("/", i), text, wire.Actor{}))
		}
		return err
	})
	return id
}

func TestWhatIsDeletedIsHiddenAtOnceAndRemovedLater(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		v := s.View(t.Context(), store.DefaultTenant)
		kept := storetest.Session(t, s)
		addNotes(t, s, kept, "kept", 3)
		keptStore := addMemoryStore(t, s, "kept", 3)
		before := usedBytes(t, s)

		id := storetest.Session(t, s)
		addNotes(t, s, id, "small", 300)
		addNotes(t, s, id, strings.Repeat("x", 2<<20), 1)
		storeID := addMemoryStore(t, s, strings.Repeat("y", 50_000), 30)
		memory := must(v.Memories(storeID, "/", "", 1))[0]
		upload := s.Upload(t.Context(), store.DefaultTenant)
		defer upload.Close()
		content := must(upload.Add(strings.NewReader("an output"), 100))
		mustWrite(t, s, func(tx *store.Tx) error {
			err := tx.PutReceipt("sent", store.Receipt{SubjectID: id, Reply: []byte("a copy of the message")})
			for range 70 {
				err = errors.Join(err, tx.AddFile(&wire.File{ID: ids.New("file"), Scope: &wire.FileScope{ID: id}}, upload, content))
			}
			return errors.Join(err, tx.RecordEgress(wire.EgressRecord{SessionID: id}))
		})
		full := usedBytes(t, s)

		deleteSession(t, s, id)
		mustWrite(t, s, func(tx *store.Tx) error { return tx.DeleteMemoryStore(storeID) })
		if removed := full - usedBytes(t, s); removed > 10_000 {
			t.Errorf("the deletes themselves removed %d bytes", removed)
		}
		files, _, filesErr := v.Files(store.Range{Limit: 10}, "")
		versions, _, versionsErr := v.MemoryVersions(storeID, store.Range{Limit: 10}, store.VersionFilter{})
		must(0, errors.Join(filesErr, versionsErr))
		visible := len(files) + len(versions) + len(must(v.Entries(id, session.Query{}))) + len(must(v.Memories(storeID, "/", "", 0)))
		if visible > 0 {
			t.Errorf("%d rows can still be read", visible)
		}
		_, err := v.Receipt("sent")
		is(t, "the receipt", err, store.ErrNotFound)
		_, err = v.MemoryText(storeID, memory.VersionID)
		is(t, "a memory's text", err, store.ErrNotFound)

		must(0, s.Collect(t.Context()))
		if after := usedBytes(t, s); after != before {
			t.Errorf("the workspace stores %d bytes, and stored %d before", after, before)
		}
		if len(must(v.Entries(kept, session.Query{}))) != 4 || len(must(v.Memories(keptStore, "/", "", 0))) != 3 {
			t.Error("something else has lost rows")
		}
	})
}

func TestTheReceiptOfADeleteOutlastsWhatItDeleted(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		id := storetest.Session(t, s)
		mustWrite(t, s, func(tx *store.Tx) error {
			return errors.Join(tx.PutReceipt("key", store.Receipt{SubjectID: id, Reply: []byte("created")}),
				tx.DeleteSession(must(tx.Head(id))),
				tx.PutReceipt("key", store.Receipt{SubjectID: id, Reply: []byte("deleted")}))
		})
		must(0, s.Collect(t.Context()))
		if got := must(s.View(t.Context(), store.DefaultTenant).Receipt("key")); string(got.Reply) != "deleted" {
			t.Errorf("the receipt is %q", got.Reply)
		}
	})
}

// The pages of an oversized row are not zeroed, and others' rows take them before the
// file has shrunk. Each of those rows ends in a page that it fills only in part.
func TestAnOversizedRowLeavesNoBytesInPagesThatAreUsedAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	storetest.Migrated(t, dir)
	s := must(store.Config{Dir: dir, Triggers: triggers.All}.Open(t.Context()))
	defer func() { s.Close() }()
	random := rand.New(rand.NewPCG(3, 1))
	kept := storetest.Session(t, s)
	for range testsize.Pick(1, 10) {
		id := storetest.Session(t, s)
		addNotes(t, s, id, strings.Repeat("canary! ", (5<<20)/8), 1)
		deleteSession(t, s, id)
		must(0, s.ReduceTrashOnce(t.Context(), id))
		for round := range 9 {
			addNotes(t, s, kept, strings.Repeat("k", 4100+random.IntN(100)), 100)
			if round == 3 {
				must(0, s.ShrinkOnce(t.Context()))
			}
		}
	}

	crashed := t.TempDir()
	for _, name := range []string{"wakeful.db", "wakeful.db-wal"} {
		must(0, os.WriteFile(filepath.Join(crashed, name), must(os.ReadFile(filepath.Join(dir, name))), 0o600))
	}
	must(0, s.Close())
	s = must(store.Config{Dir: crashed, Triggers: triggers.All}.Open(t.Context()))
	must(0, s.Collect(t.Context()))
	if n := bytes.Count(contents(crashed), []byte("canary!")); n > 0 {
		t.Errorf("the deleted text is there %d times", n)
	}
	db := must(sql.Open("sqlite", filepath.Join(crashed, "wakeful.db")))
	defer db.Close()
	var verdict string
	if err := db.QueryRow(`PRAGMA integrity_check`).Scan(&verdict); err != nil || verdict != "ok" {
		t.Errorf("the database is damaged: %s, %v", verdict, err)
	}
}

func TestADeletedSessionsWorkItemsGoInSteps(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		v := s.View(t.Context(), store.DefaultTenant)
		id := storetest.Session(t, s)
		must(0, s.Exec(t.Context(), `
			WITH RECURSIVE turns (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM turns WHERE n < 300)
			INSERT INTO work (id, workspace_id, environment_id, session_id, state, offered_at, expires_at, key_id, token_hash, doc)
			SELECT 'work_' || n, 'default', 'env', '`+id+`', CASE WHEN n = 300 THEN 'queued' ELSE 'stopped' END, 0, 0, '', '', '{}' FROM turns`))
		rowsLeft := func() int { return must(s.CountRows(t.Context(), "work")) }

		deleteSession(t, s, id)
		listed, _, listErr := v.Works("env", store.Range{Limit: 10})
		queued, _, queueErr := v.QueuedWork("env")
		must(0, errors.Join(listErr, queueErr))
		if len(listed) > 0 || queued > 0 || rowsLeft() != 299 {
			t.Errorf("%d items are listed, %d are queued, and %d rows are left", len(listed), queued, rowsLeft())
		}
		_, err := v.Work("env", "work_1")
		is(t, "a stopped item", err, store.ErrNotFound)

		must(0, s.ReduceTrashOnce(t.Context(), id))
		if left := rowsLeft(); left == 0 || left == 299 {
			t.Errorf("one step has left %d rows", left)
		}
		must(0, s.Collect(t.Context()))
		if left := rowsLeft(); left > 0 {
			t.Errorf("%d rows are left for good", left)
		}
	})
}
