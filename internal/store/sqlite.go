package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/wakeful/wakeful/internal/quota/disk"
)

const (
	databaseFile = "wakeful.db"
	maxReaders   = 8
	busyTimeout  = "busy_timeout(10000)"
)

// sqlite is the embedded engine: a pool of readers, and one writer.
type sqlite struct {
	*statements
	*writer
	pool     *sql.DB
	dir      string
	round    round
	scrubber *scrubber

	spare     *disk.Spare
	releasing sync.Mutex
	releases  atomic.Int64 // of the spare's slices
}

func openSQLite(ctx context.Context, dir string, scrubber *scrubber, spare *disk.Spare) (engine, error) {
	path := filepath.Join(dir, databaseFile)
	// SQLite would make the file readable by all. Its journals copy the mode.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	file.Close()

	pool, err := openFile(path, "rw")
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(maxReaders + 1)
	pool.SetMaxIdleConns(maxReaders + 1)
	e := &sqlite{statements: &statements{on: pool}, pool: pool, dir: dir, scrubber: scrubber, spare: spare}
	if scrubber.done, err = prepareFile(ctx, pool); err == nil {
		scrubber.noted.Store(scrubber.done)
		e.writer, err = startWriter(ctx, pool)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), pool.Close())
	}
	return e, nil
}

// openFile opens an existing database with settings that write nothing to it.
func openFile(path, mode string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	settings := url.Values{"mode": {mode}, "_pragma": {busyTimeout, "synchronous(FULL)", "secure_delete(ON)"}}
	dsn := url.URL{Scheme: "file", Path: path, RawQuery: settings.Encode()}
	return sql.Open("sqlite", dsn.String())
}

// prepareFile makes the settings that are kept in the file, and migrates it.
// It reports whether the file is known to need no scrubbing.
func prepareFile(ctx context.Context, db *sql.DB) (clean bool, err error) {
	m, err := migrator(ctx, db, sqliteDialect)
	if err == nil {
		clean, err = takeMark(ctx, db)
	}
	if err != nil {
		return false, err
	}
	var shrinks bool
	if err := db.QueryRowContext(ctx, `SELECT auto_vacuum <> 0 FROM pragma_auto_vacuum`).Scan(&shrinks); err != nil {
		return false, err
	}
	settings := `PRAGMA journal_mode = WAL`
	if !shrinks {
		settings = `PRAGMA auto_vacuum = INCREMENTAL; VACUUM; ` + settings
	}
	if _, err := db.ExecContext(ctx, settings); err != nil {
		return false, err
	}
	applied, err := m.Up(ctx)
	return clean && len(applied) == 0, err
}

func (e *sqlite) close() error {
	e.stop()
	e.scrubber.mark(e)
	return e.pool.Close()
}

// statements prepares each query once. Queries are built only from constants,
// so their number is bounded.
type statements struct {
	on interface {
		PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	}
	cache sync.Map
}

func (s *statements) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if stmt, ok := s.cache.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := s.on.PrepareContext(ctx, sqliteDialect.macros.Replace(query))
	if err != nil {
		return nil, sqliteFault(err)
	}
	first, lost := s.cache.LoadOrStore(query, stmt)
	if lost {
		stmt.Close()
	}
	return first.(*sql.Stmt), nil
}

func (s *statements) each(ctx context.Context, query string, args []any, fn func(*sql.Rows) error) error {
	stmt, err := s.prepare(ctx, query)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// Watching a context takes two goroutines, which cost more than most queries do.
	rows, err := stmt.QueryContext(context.WithoutCancel(ctx), args...)
	if err == nil {
		err = scanAll(rows, fn)
	}
	return sqliteFault(err)
}

func (s *statements) exec(ctx context.Context, query string, args ...any) (int64, error) {
	stmt, err := s.prepare(ctx, query)
	if err != nil {
		return 0, err
	}
	changed, err := rowsChanged(stmt.ExecContext(ctx, args...))
	return changed, sqliteFault(err)
}

func (s *statements) close() {
	for _, stmt := range s.cache.Range {
		stmt.(*sql.Stmt).Close()
	}
}

// sqliteFault wraps an error in an [Outage] if the statement did not cause it.
func sqliteFault(err error) error {
	e, ok := errors.AsType[*driver.Error](err)
	if !ok {
		return err
	}
	switch e.Code() & 0xff { // the primary code
	case codes.SQLITE_FULL:
		return &Outage{diskFull, err}
	case codes.SQLITE_IOERR, codes.SQLITE_CANTOPEN, codes.SQLITE_READONLY:
		return &Outage{diskFailing, err}
	case codes.SQLITE_BUSY:
		return &Outage{overloaded, err}
	}
	return err
}
