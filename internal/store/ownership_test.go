package store_test

import (
	"database/sql"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/service/triggers"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/testing/s3test"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// start opens a store as a server does. It is closed with the test, or by stop.
func start(t *testing.T, config store.Config) (s *store.Store, stop func()) {
	t.Helper()
	s = must(config.Open(t.Context()))
	stop = sync.OnceFunc(func() { is(t, "closing", s.Close(), nil) })
	t.Cleanup(stop)
	is(t, "checking the bucket", s.CheckBucket(t.Context()), nil)
	return s, stop
}

// A storedFile has the same id in a database and in its copies.
type storedFile struct {
	id, text string
	content  store.Content
}

func storeFile(t *testing.T, s *store.Store, text string) storedFile {
	t.Helper()
	upload := s.Upload(t.Context(), store.DefaultTenant)
	defer upload.Close()
	f := storedFile{ids.New("file"), text, must(upload.Add(strings.NewReader(text), int64(len(text))))}
	write(t, s, func(tx *store.Tx) error { return tx.AddFile(&wire.File{ID: f.id}, upload, f.content) })
	return f
}

func (f storedFile) read(t *testing.T, s *store.Store) (string, error) {
	data, err := io.ReadAll(s.View(t.Context(), store.DefaultTenant).Open(f.content))
	return string(data), err
}

func (f storedFile) isWholeIn(t *testing.T, s *store.Store) {
	t.Helper()
	if got, err := f.read(t, s); err != nil || got != f.text {
		t.Errorf("the file %q reads as %q, %v", f.text, got, err)
	}
}

func (f storedFile) deleteFrom(t *testing.T, s *store.Store) {
	t.Helper()
	write(t, s, func(tx *store.Tx) error { return tx.DeleteFile(f.id) })
	is(t, "collecting", s.Collect(t.Context()), nil)
}

func wantObjects(t *testing.T, server *s3test.Bucket, count int) {
	t.Helper()
	if objects := server.Objects(); len(objects) != count {
		t.Errorf("the bucket has %q, want %d objects", objects, count)
	}
}

// A copier is one way to copy a stopped database.
type copier struct {
	postgres bool // the original's engine
	copy     func(t *testing.T, original store.Config) store.Config
}

var copiers = map[string]copier{
	"restore": {copy: func(t *testing.T, c store.Config) store.Config {
		file := filepath.Join(t.TempDir(), "backup")
		is(t, "the backup", store.Backup(t.Context(), c.Dir, file), nil)
		c.Dir = t.TempDir()
		is(t, "the restore", store.Restore(t.Context(), file, c.Dir), nil)
		return c
	}},
	"cp": {copy: func(t *testing.T, c store.Config) store.Config {
		original := os.DirFS(c.Dir)
		c.Dir = t.TempDir()
		is(t, "copying", os.CopyFS(c.Dir, original), nil)
		return c
	}},
	"pg_dump": {postgres: true, copy: func(t *testing.T, c store.Config) store.Config {
		c.Dir = t.TempDir()
		c.Database = storetest.Dump(t, c.Database)
		return c
	}},
	"migrate": {copy: func(t *testing.T, c store.Config) store.Config {
		c.Database = storetest.Postgres(t)
		is(t, "migrating", c.CopyEmbedded(t.Context(), func(string, int) {}), nil)
		c.Dir = t.TempDir()
		return c
	}},
}

// emptyConfig is that of a new database with a new bucket.
func emptyConfig(t *testing.T, postgres bool) (store.Config, *s3test.Bucket) {
	t.Helper()
	server, bucket := newBucket(t)
	config := store.Config{Dir: t.TempDir(), Triggers: triggers.All, Bucket: bucket}
	if postgres {
		config.Database = storetest.Postgres(t)
	}
	return config, server
}

func TestACopyDeletesOnlyItsOwnObjects(t *testing.T) {
	t.Parallel()
	for name, way := range copiers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, server := emptyConfig(t, way.postgres)
			original, stop := start(t, config)
			shared := storeFile(t, original, "from before the copy")
			stop()

			copied, _ := start(t, way.copy(t, config))
			original, _ = start(t, config)
			shared.isWholeIn(t, copied)
			shared.deleteFrom(t, copied)
			shared.isWholeIn(t, original)

			own := storeFile(t, copied, "the copy's own")
			wantObjects(t, server, 2)
			own.deleteFrom(t, copied)
			shared.deleteFrom(t, original)
			wantObjects(t, server, 0)
		})
	}
}

// forgetPlace makes a stopped database one from before places were recorded, whose objects have no owner's name.
func forgetPlace(t *testing.T, c store.Config) {
	t.Helper()
	const forget = `UPDATE ownership SET place = '', owner = '', owns_inherited = FALSE, bucket = ''`
	if c.Database != "" {
		storetest.Exec(t, c.Database, forget)
		return
	}
	db := must(sql.Open("sqlite", filepath.Join(c.Dir, "wakeful.db")))
	defer db.Close()
	must(db.ExecContext(t.Context(), forget))
}

func TestOnlyTheOriginalOwnsObjectsFromBeforeAnUpgrade(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"restore", "cp", "pg_dump"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, server := emptyConfig(t, copiers[name].postgres)
			original, stop := start(t, config)
			is(t, "the first key", original.SetFirstKey(t.Context(), "a key"), nil)
			shared := storeFile(t, original, "from the release")
			stop()
			forgetPlace(t, config)

			// An upgrade is tried on the copy first.
			copied, _ := start(t, copiers[name].copy(t, config))
			shared.deleteFrom(t, copied)
			original, _ = start(t, config)
			shared.isWholeIn(t, original)
			shared.deleteFrom(t, original)
			wantObjects(t, server, 0)
		})
	}
}

func TestAnotherNodeAndARenamedFolderCollect(t *testing.T) {
	t.Parallel()
	for name, postgres := range map[string]bool{"sqlite": false, "postgres": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, server := emptyConfig(t, postgres)
			s, stop := start(t, config)
			file := storeFile(t, s, "garbage soon")
			storetest.Session(t, s)
			elsewhere := filepath.Join(t.TempDir(), "data")
			if !postgres {
				stop()
				is(t, "renaming", os.Rename(config.Dir, elsewhere), nil)
			}
			config.Dir = elsewhere
			s, _ = start(t, config)
			file.deleteFrom(t, s)
			wantObjects(t, server, 0)
		})
	}
}

func TestACopyThatTakesOverDeletesWhatItInherited(t *testing.T) {
	t.Parallel()
	config, server := emptyConfig(t, false)
	original, stop := start(t, config)
	before, after := storeFile(t, original, "deleted before"), storeFile(t, original, "deleted after")
	stop()

	var log strings.Builder
	config.Log = slog.New(slog.NewTextHandler(&log, nil))
	copied, _ := start(t, copiers["restore"].copy(t, config))
	before.deleteFrom(t, copied)
	if !strings.Contains(log.String(), "--take-over-blobs`\" objects=1") {
		t.Errorf("the log does not tell of the object that was spared: %s", &log)
	}
	is(t, "taking over", copied.TakeOverObjects(t.Context()), nil)
	after.deleteFrom(t, copied)
	wantObjects(t, server, 0)
}

func TestWhatACopyUploadsOutlastsItsOriginalsDelete(t *testing.T) {
	t.Parallel()
	config, _ := emptyConfig(t, false)
	original, _ := start(t, config)
	shared := storeFile(t, original, "the same bytes")
	copied, _ := start(t, copiers["restore"].copy(t, config))
	again := storeFile(t, copied, shared.text)
	is(t, "collecting", copied.Collect(t.Context()), nil)
	shared.isWholeIn(t, original)
	shared.deleteFrom(t, original)
	again.isWholeIn(t, copied)
}

func TestAMigrationSharesNoObjectAndOutlastsALostOne(t *testing.T) {
	t.Parallel()
	config, server := emptyConfig(t, false)
	embedded, stop := start(t, config)
	storeFile(t, embedded, "lost")
	server.Lose(server.Objects()[0])
	kept := storeFile(t, embedded, "kept")
	stop()

	migrated, _ := start(t, copiers["migrate"].copy(t, config))
	embedded, _ = start(t, config)
	kept.deleteFrom(t, embedded)
	kept.isWholeIn(t, migrated)
}

func TestOnlyACopyBeyondDoubtIsHeld(t *testing.T) {
	t.Parallel()
	ways := maps.Clone(copiers)
	ways["mv to another disk"] = copier{copy: func(t *testing.T, c store.Config) store.Config {
		moved := copiers["cp"].copy(t, c)
		is(t, "removing", os.RemoveAll(c.Dir), nil)
		return moved
	}}
	ways["restart"] = copier{copy: func(_ *testing.T, c store.Config) store.Config { return c }}
	ways["a new node"] = copier{postgres: true, copy: func(t *testing.T, c store.Config) store.Config {
		c.Dir = t.TempDir()
		return c
	}}
	for name, way := range ways {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := store.Config{Dir: t.TempDir(), Triggers: triggers.All}
			if way.postgres {
				config.Database = storetest.Postgres(t)
			} else {
				storetest.Migrated(t, config.Dir)
			}
			original, stop := start(t, config)
			id := storetest.Session(t, original)
			must(original.Log(store.DefaultTenant).Emit(t.Context(), id, storetest.Message("unfinished")))
			stop()

			s, _ := start(t, way.copy(t, config))
			isCopy := name == "restore" || name == "cp" || name == "pg_dump"
			if scope := must(s.SandboxScope(t.Context())); (scope != "") != isCopy {
				t.Errorf("its sandboxes have the scope %q", scope)
			}
			if isCopy {
				_, err := s.ClaimLazily(t.Context(), id)
				is(t, "taking up a held turn", err, store.ErrNoWork)
				is(t, "resuming", s.Resume(t.Context()), nil)
			}
			must(s.ClaimLazily(t.Context(), id))
		})
	}
}

func TestACopyKeepsItsSandboxesAndIsNotHeldAgain(t *testing.T) {
	t.Parallel()
	for first, next := range map[string]string{"restore": "migrate", "pg_dump": "restart"} {
		t.Run(first+" and "+next, func(t *testing.T) {
			t.Parallel()
			config, _ := emptyConfig(t, copiers[first].postgres)
			_, stop := start(t, config)
			stop()
			config = copiers[first].copy(t, config)
			s, stop := start(t, config)
			scope := must(s.SandboxScope(t.Context()))
			id := storetest.Session(t, s)
			must(s.Log(store.DefaultTenant).Emit(t.Context(), id, storetest.Message("unfinished")))
			stop()

			if next != "restart" {
				config = copiers[next].copy(t, config)
			}
			s, _ = start(t, config)
			if now := must(s.SandboxScope(t.Context())); now != scope {
				t.Errorf("the scope %q has become %q", scope, now)
			}
			must(s.ClaimLazily(t.Context(), id))
		})
	}
}

// A restore of a restored database can repeat the OIDs of all tables but the one that the first has added.
func TestARestoreWithTheSameOIDsIsStillACopy(t *testing.T) {
	t.Parallel()
	config, _ := emptyConfig(t, true)
	_, stop := start(t, config)
	stop()
	config = copiers["pg_dump"].copy(t, config)
	s, stop := start(t, config)
	scope := must(s.SandboxScope(t.Context()))
	stop()

	storetest.Exec(t, config.Database, `DROP TABLE copy_mark`)
	storetest.Exec(t, config.Database, `CREATE TABLE copy_mark ()`)
	s, _ = start(t, config)
	if must(s.SandboxScope(t.Context())) == scope {
		t.Error("it was taken for the same database")
	}
}

func TestAnUploadHealsAMissingObject(t *testing.T) {
	t.Parallel()
	for name, postgres := range map[string]bool{"sqlite": false, "postgres": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, server := emptyConfig(t, postgres)
			s, stop := start(t, config)
			first := storeFile(t, s, "the same bytes")
			server.Lose(server.Objects()[0])
			stop()

			s, _ = start(t, config)
			_, err := first.read(t, s)
			is(t, "reading what is lost", err, blob.ErrMissing)
			storeFile(t, s, first.text).isWholeIn(t, s)
			first.isWholeIn(t, s)
			storeFile(t, s, first.text)
			wantObjects(t, server, 1)
		})
	}
}

func TestACopiedFolderForgetsItsOriginalsContainers(t *testing.T) {
	t.Parallel()
	config := store.Config{Dir: t.TempDir(), Triggers: triggers.All}
	storetest.Migrated(t, config.Dir)
	_, stop := start(t, config)
	stop()
	is(t, "the provider's folder", os.Mkdir(datadir.Docker(config.Dir), 0o700), nil)
	copied := copiers["cp"].copy(t, config)

	start(t, copied)
	_, err := os.Stat(datadir.Docker(copied.Dir))
	is(t, "the copy's mark", err, os.ErrNotExist)
	start(t, config)
	must(os.Stat(datadir.Docker(config.Dir)))
}
