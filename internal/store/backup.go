package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/wire"
)

// Backup writes a data directory's SQLite database, as it is at one moment,
// to a new file. A server may be using the directory meanwhile. The file is
// itself a database, with one more table for the generated API key.
func Backup(ctx context.Context, dir, file string) error {
	source := filepath.Join(dir, databaseFile)
	if _, err := os.Stat(source); err != nil {
		return fmt.Errorf("%w; name the server's data directory with --data, or use pg_dump if it runs on PostgreSQL", err)
	}
	key, err := datadir.Key(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return copyDatabase(ctx, source, file, dir, func(db *sql.DB) error {
		_, err := db.ExecContext(ctx, `CREATE TABLE backup AS SELECT $1 AS api_key`, key)
		return err
	})
}

// Restore creates a data directory from a backup. The directory must be new or empty,
// because existing sandboxes would not match the backup's logs. The first server to open the
// restored database treats it as a copy.
func Restore(ctx context.Context, file, dir string) (err error) {
	removePartials(dir)
	found, _ := os.ReadDir(dir)
	// A restore that was killed has left its lock.
	if slices.ContainsFunc(found, func(e fs.DirEntry) bool { return e.Name() != "lock" }) {
		return fmt.Errorf("%s is not empty; name a new folder with --data", dir)
	}
	if _, err := os.Stat(file); err != nil {
		return err
	}
	lock, err := lockDir(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	defer os.Remove(lock.Name()) // so that a failure leaves the folder empty

	err = copyDatabase(ctx, file, filepath.Join(dir, databaseFile), dir, func(db *sql.DB) error {
		var key string
		if err := db.QueryRowContext(ctx, `SELECT api_key FROM backup`).Scan(&key); err != nil {
			return errors.New("it was not made by `wakeful backup`")
		}
		if err := markRestored(ctx, db); err != nil || key == "" {
			return err
		}
		return os.WriteFile(datadir.KeyFile(dir), []byte(key+"\n"), 0o600)
	})
	if err != nil {
		_ = os.Remove(datadir.KeyFile(dir)) // there may be none yet
	}
	return err
}

// markRestored migrates a backup to the current format and marks it as a copy.
func markRestored(ctx context.Context, db *sql.DB) error {
	if _, err := db.ExecContext(ctx, `DROP TABLE backup`); err != nil {
		return err
	}
	m, err := migrator(ctx, db, sqliteDialect)
	if err != nil {
		return err
	}
	if _, err := m.Up(ctx); err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `UPDATE ownership SET place = $1`, string(wire.JSON(place{Restored: true})))
	return err
}

// copyDatabase copies a database without changing it, and lets amend change the copy. The
// copy appears complete, verified and readable only by its owner, or not at all.
func copyDatabase(ctx context.Context, from, to, dataDir string, amend func(*sql.DB) error) error {
	if err := checkAbsent(to); err != nil {
		return err
	}
	partial, remove, err := newPartial(filepath.Dir(to), dataDir)
	if err != nil {
		return err
	}
	defer remove()
	draft, err := os.OpenFile(filepath.Join(partial, databaseFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer draft.Close()

	err = withFile(from, "ro", func(db *sql.DB) error {
		_, err := db.ExecContext(ctx, `VACUUM INTO $1`, draft.Name())
		return err
	})
	if err == nil {
		err = withFile(draft.Name(), "rw", func(db *sql.DB) error {
			if err := verify(ctx, db); err != nil {
				return err
			}
			return amend(db)
		})
	}
	if err != nil {
		return fmt.Errorf("copying %s: %w", from, err)
	}
	if err := draft.Sync(); err != nil {
		return err
	}
	return publish(draft.Name(), to)
}

func withFile(path, mode string, fn func(*sql.DB) error) error {
	db, err := openFile(path, mode)
	if err != nil {
		return err
	}
	return errors.Join(fn(db), db.Close())
}

// verify checks that a database is sound, and in a format that is known.
func verify(ctx context.Context, db *sql.DB) error {
	var verdict string
	if err := db.QueryRowContext(ctx, `PRAGMA integrity_check(1)`).Scan(&verdict); err != nil {
		return err
	}
	if verdict != "ok" {
		return fmt.Errorf("it is damaged (%s); use an earlier backup", verdict)
	}
	_, err := migrator(ctx, db, sqliteDialect)
	return err
}

func checkAbsent(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists already; choose another name, or remove it first", path)
	}
	return nil
}

// publish durably gives the draft file its final path, which must not exist yet.
func publish(draft, path string) error {
	// Unlike a rename, a hard link never replaces a file, but not every file system has
	// links.
	if os.Link(draft, path) != nil {
		if err := checkAbsent(path); err != nil {
			return err
		}
		if err := os.Rename(draft, path); err != nil {
			return err
		}
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
