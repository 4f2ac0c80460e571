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
	"github.com/wakeful/wakeful/session"
)

func contents(dir string) (all []byte) {
	for _, path := range must(filepath.Glob(filepath.Join(dir, "wakeful.db*"))) {
		all = append(all, must(os.ReadFile(path))...)
	}
	return all
}

func TestDeletedSessionsLeaveNoBytes(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{"none", "stop", "crash"} {
		t.Run(ending, func(t *testing.T) { deleteAndScrub(t, ending) })
	}
}

func TestOnlyACleanStopWithNothingToScrubIsMarked(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for i, life := range []struct {
		collects, deletes, renews bool
		mark                      int
	}{{}, {collects: true, mark: 1}, {mark: 1}, {deletes: true}, {}, {collects: true, renews: true}, {collects: true, mark: 1}} {
		s := must(store.Config{Dir: dir, Triggers: triggers.All}.Open(t.Context()))
		id := storetest.Session(t, s)
		if life.deletes {
			write(t, s, func(tx *store.Tx) error { return tx.DeleteSession(must(tx.Head(id))) })
		}
		if life.renews {
			write(t, s, func(tx *store.Tx) error { return tx.RenewSecret(store.Secret{Sealed: []byte("new")}) })
		}
		if life.collects {
			must(0, s.Collect(t.Context()))
		}
		must(0, s.Close())
		db, mark := must(sql.Open("sqlite", filepath.Join(dir, "wakeful.db"))), -1
		if err := errors.Join(db.QueryRow(`PRAGMA user_version`).Scan(&mark), db.Close()); err != nil || mark != life.mark {
			t.Errorf("after life %d the mark is %d (%v), want %d", i, mark, err, life.mark)
		}
	}
}

// The sessions' rows share pages, so each delete moves those of the others.
// With this seed, that leaves copies which secure_delete alone does not reach.
func deleteAndScrub(t *testing.T, ending string) {
	dir := t.TempDir()
	s := must(store.Config{Dir: dir, Triggers: triggers.All}.Open(t.Context()))
	must(0, errors.Join(s.Collect(t.Context()), s.Close()))
	s = must(store.Config{Dir: dir, Triggers: triggers.All}.Open(t.Context()))
	defer func() { s.Close() }()
	random := rand.New(rand.NewPCG(5, 1))
	var sessions []string
	for range 12 {
		sessions = append(sessions, storetest.Session(t, s))
	}
	for range 1000 {
		i := random.IntN(len(sessions))
		text := strings.Repeat(fmt.Sprintf("canary-%v ", i > 0), 1+random.IntN(1<<random.IntN(8)))
		must(s.Log(store.DefaultTenant).Emit(t.Context(), sessions[i], session.NewPrivate("note", text)))
	}
	before := len(contents(dir))
	for _, id := range sessions[1:] {
		write(t, s, func(tx *store.Tx) error { return tx.DeleteSession(must(tx.Head(id))) })
	}
	if ending == "crash" {
		left := t.TempDir()
		must(0, os.CopyFS(left, os.DirFS(dir)))
		dir = left
	}
	if ending != "none" {
		must(0, s.Close())
		s = must(store.Config{Dir: dir, Triggers: triggers.All}.Open(t.Context()))
	}
	if err := s.Collect(t.Context()); err != nil {
		t.Fatal(err)
	}
	db := must(sql.Open("sqlite", filepath.Join(dir, "wakeful.db")))
	defer db.Close()
	var verdict string
	if err := db.QueryRow(`PRAGMA integrity_check`).Scan(&verdict); err != nil || verdict != "ok" {
		t.Errorf("the database is damaged: %s, %v", verdict, err)
	}

	after := contents(dir)
	if n := bytes.Count(after, []byte("canary-true")); n > 0 || !bytes.Contains(after, []byte("canary-false")) {
		t.Errorf("the deleted text is there %d times, or the kept text is not", n)
	}
	if len(after) > before/4 {
		t.Errorf("the files went from %d to %d bytes", before, len(after))
	}
}
