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

	// write runs w in a transaction, and has it notify once that is durable.
	write(ctx context.Context, w *write) error

	// writeUnzeroed is write for a transaction that deletes a very large row. It may
	// leave the row's bytes to scrub.
	writeUnzeroed(ctx context.Context, w *write) error

	// scrub does a bounded part of removing deleted rows from the engine's files.
	// It starts anew if there have been further deletes. Calls do not overlap.
	scrub(ctx context.Context, anew bool) (done bool, err error)

	// admit returns a [NoRoomError] if the disk cannot take so many more bytes.
	admit(size int64) error

	// settle follows each step of a removal, and fails if the next has to wait for room.
	settle(ctx context.Context) error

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

	// words spells out what queries have in braces.
	words *strings.Replacer

	// These hold a numbered lock until the transaction ends.
	lock, share string

	// deleteRows is the format of a DELETE, from a table and the end of a query with a LIMIT.
	deleteRows string

	counting string // see [dialect.spellCounts]
}

// SQLite has one writer at a time, and so needs no locks.
var sqliteDialect = &dialect{
	goose: goose.DialectSQLite3,
	text:  `TEXT`,
	words: strings.NewReplacer(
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
	words: strings.NewReplacer(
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
