package store

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := (Config{Dir: dir}).Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestOneServerOwnsADirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a ?#% dir")
	first := open(t, dir)
	if _, err := (Config{Dir: dir}).Open(t.Context()); !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), dir) {
		t.Errorf("got %v", err)
	}
	files, _ := filepath.Glob(filepath.Join(filepath.Dir(dir), "*", "wakeful.db*"))
	for _, path := range files {
		if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
	if len(files) != 3 {
		t.Errorf("want the database and its two journals, got %v", files)
	}
	first.Close()
	open(t, dir).Close()
}

func TestCommitsAreSynced(t *testing.T) {
	s := open(t, t.TempDir())
	defer s.Close()
	var mode, sync string
	err := s.Write(t.Context(), "", func(tx *Tx) error {
		return errors.Join(tx.row(`PRAGMA journal_mode`).scan(&mode), tx.row(`PRAGMA synchronous`).scan(&sync))
	})
	if err != nil || mode != "wal" || sync != "2" {
		t.Errorf("journal_mode %q, synchronous %q: %v", mode, sync, err)
	}
}

func TestWaitingWritesShareACommit(t *testing.T) {
	s := open(t, t.TempDir())
	defer s.Close()
	// Only the writer's goroutine touches these.
	uncommitted, largest := 0, 0
	var wg sync.WaitGroup
	for range 64 {
		wg.Go(func() {
			for range 20 {
				err := s.Write(t.Context(), "", func(tx *Tx) error {
					uncommitted++
					largest = max(largest, uncommitted)
					tx.onCommit = append(tx.onCommit, func() { uncommitted-- })
					return tx.exec(`UPDATE api_keys SET hash = hash`)
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	if largest < 2 {
		t.Error("every write had a commit of its own")
	}
}

func TestAPanicFailsOnlyItsWrite(t *testing.T) {
	s := open(t, t.TempDir())
	defer s.Close()
	if err := s.Write(t.Context(), "", func(*Tx) error { panic("oops") }); err == nil || !strings.Contains(err.Error(), "oops") {
		t.Errorf("got %v", err)
	}
	if err := s.SetFirstKey(t.Context(), "k"); err != nil {
		t.Error(err)
	}
}

func TestAnUnknownFormatIsRefused(t *testing.T) {
	for format, statement := range map[string]string{
		"format 999": `INSERT INTO migrations (version_id, is_applied) VALUES (999, TRUE)`,
		"format 16":  `UPDATE migrations SET version_id = 16 WHERE version_id > 0`,
	} {
		dir := t.TempDir()
		s := open(t, dir)
		if err := s.exec(t.Context(), statement); err != nil {
			t.Fatal(err)
		}
		s.Close()
		before, _ := os.ReadFile(filepath.Join(dir, "wakeful.db"))
		if _, err := (Config{Dir: dir}).Open(t.Context()); err == nil || !strings.Contains(err.Error(), format) {
			t.Errorf("%s: got %v", format, err)
		}
		if after, _ := os.ReadFile(filepath.Join(dir, "wakeful.db")); string(before) != string(after) {
			t.Errorf("%s: the database was changed", format)
		}
	}
}

func TestAFullDatabaseIsUnhealthyUntilItHasRoom(t *testing.T) {
	s := open(t, t.TempDir())
	defer s.Close()
	limit := func(pages string) {
		if err := s.exec(t.Context(), `PRAGMA max_page_count = `+pages); err != nil {
			t.Fatal(err)
		}
	}
	limit("1") // SQLite takes that for the present size
	failed := s.Write(t.Context(), "", func(tx *Tx) error { return tx.PutReceipt("k", Receipt{Reply: make([]byte, 1<<20)}) })
	for _, err := range []error{failed, s.Ping(t.Context())} {
		if outage, ok := errors.AsType[*Outage](err); !ok || outage.Cause != diskFull {
			t.Errorf("got %v", err)
		}
	}
	limit("1000000")
	if err := s.Ping(t.Context()); err != nil {
		t.Error(err)
	}
}
