package store

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/pressly/goose/v3"
)

// An engine is one kind of database. It reports a fault of the storage as an
// [Outage].
type engine interface {
	reader // of what is committed

	// write runs w in a transaction, and calls w.notify once the commit is durable.
	write(ctx context.Context, w *write) error

	// writeUnzeroed is write for a transaction that deletes a very large row. It may
	// leave the row's bytes to scrub.
	writeUnzeroed(ctx context.Context, w *write) error

	// scrub does a bounded part of the work of erasing deleted rows from the engine's files.
	// The caller sets anew after further deletes, to start over. Calls do not overlap.
	scrub(ctx context.Context, anew bool) (done bool, err error)

	// admit returns a [NoRoomError] if the disk cannot take size more bytes.
	admit(size int64) error

	// afterRemoval follows each step of a removal. It fails if the next step has to wait for
	// disk space.
	afterRemoval(ctx context.Context) error

	close() error
}

type reader interface {
	each(ctx context.Context, query string, args []any, fn func(*sql.Rows) error) error
}

// A transaction is an engine's side of a [Tx].
type transaction interface {
	reader
	exec(ctx context.Context, query string, args ...any) (changed int64, err error)
}

// A dialect holds all the SQL in which the engines differ.
type dialect struct {
	goose goose.Dialect
	text  string // the type of a column that sorts byte by byte

	// macros expands the names that queries have in braces, such as {now}.
	macros *strings.Replacer

	// lock and share take a numbered lock, exclusive or shared, until the transaction ends.
	lock, share string

	// deleteRows is the format of a DELETE, from a table and the end of a query with a LIMIT.
	deleteRows string

	counting string // see [dialect.expandCounts]
}

// SQLite has one writer at a time, and so needs no locks.
var sqliteDialect = &dialect{
	goose: goose.DialectSQLite3,
	text:  `TEXT`,
	macros: strings.NewReplacer(
		"{now}", `CAST(unixepoch('subsec') * 1000000 AS BIGINT)`,
		"{for update}", ``,
	),
	deleteRows: `DELETE FROM %[1]s WHERE rowid IN (SELECT rowid FROM %[1]s %[2]s)`,
	counting:   sqliteCounting,
}

// Advisory locks span a database, so the schema is made part of their number.
var postgresDialect = &dialect{
	goose: goose.DialectPostgres,
	text:  `TEXT COLLATE "C"`,
	macros: strings.NewReplacer(
		"{now}", `CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)`,
		"{for update}", `FOR UPDATE`,
	),
	lock:  `SELECT pg_advisory_xact_lock(hashtextextended(current_schema(), $1))`,
	share: `SELECT pg_advisory_xact_lock_shared(hashtextextended(current_schema(), $1))`,

	deleteRows: `DELETE FROM %[1]s WHERE ctid = ANY (ARRAY(SELECT ctid FROM %[1]s %[2]s))`,
	counting:   postgresCounting,
}

// errEnough, from a row's callback, ends a query early without an error.
var errEnough = errors.New("enough rows")

// scanAll calls fn for every row, and closes them.
func scanAll(rows *sql.Rows, fn func(*sql.Rows) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := fn(rows); errors.Is(err, errEnough) {
			return rows.Close()
		} else if err != nil {
			return err
		}
	}
	return rows.Err()
}

func rowsChanged(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
