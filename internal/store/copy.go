package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/wire"
)

// copyMarker is a table that exists while a copy is unfinished, and keeps servers from using
// the database. It lists the objects that earlier attempts knew of, which would otherwise
// stay in the bucket forever.
const copyMarker = "unfinished_copy"

// uncopied are the tables that describe a database itself, and not its data.
var uncopied = []string{"migrations", "nodes", "ownership", "storage_used", copyMarker}

// CopyEmbedded copies the data directory's SQLite database into the PostgreSQL database,
// which must hold no data, and its blobs into the bucket if there is one. It reads
// everything back, and calls report for each part that matches. After a failure, it can be
// called again.
func (c Config) CopyEmbedded(ctx context.Context, report func(what string, count int)) error {
	if _, err := os.Stat(filepath.Join(c.Dir, databaseFile)); err != nil {
		return fmt.Errorf("there is no database to copy: %w; name the data directory with --data", err)
	}
	from, err := Config{Dir: c.Dir, Bucket: c.Bucket}.Open(ctx)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := from.CheckBucket(ctx); err != nil {
		return err
	}
	c.copying = true
	c.Prepare = func(to *Store) error { return to.copyFrom(ctx, from, report) }
	to, err := c.open(ctx)
	if err != nil {
		return err
	}
	return to.Close()
}

func (s *Store) copyFrom(ctx context.Context, from *Store, report func(string, int)) error {
	tables, err := s.tables(ctx, from)
	if err == nil {
		err = s.beginCopy(ctx, tables)
	}
	if err != nil {
		return err
	}
	for _, t := range tables {
		sent, err := t.copy(ctx, from, s)
		var found digest
		if err == nil {
			found, err = t.read(s.View(ctx, ""), func([]any, int) error { return nil })
		}
		if err == nil && (found.rows != sent.rows || found.sum.Cmp(sent.sum) != 0) {
			err = fmt.Errorf("its %d rows are not the %d that were sent", found.rows, sent.rows)
		}
		if err != nil {
			return fmt.Errorf("copying the table %s: %w", t.name, err)
		}
		report(t.name, found.rows)
	}
	sound, lost, err := s.copyBlobs(ctx)
	if err != nil {
		return fmt.Errorf("checking the blobs: %w", err)
	}
	report("blobs that match their hashes", sound)
	if lost > 0 {
		report("blobs whose objects the bucket had lost", lost)
	}
	scope, err := from.SandboxScope(ctx)
	if err != nil {
		return err
	}
	return s.Write(ctx, "", func(tx *Tx) error {
		if err := tx.exec(`UPDATE ownership SET sandbox_scope = $1`, scope); err != nil {
			return err
		}
		// The sandboxes stay in this data directory, running or not.
		if err := tx.exec(`UPDATE sandboxes SET node = $1 WHERE live OR origin <> ''`, s.node.id); err != nil {
			return err
		}
		err := tx.exec(`INSERT INTO loose_objects (name, due) SELECT name, 0 FROM ` + copyMarker + `
			WHERE NOT EXISTS (SELECT FROM blob_contents WHERE object <> '' AND object = name) ON CONFLICT DO NOTHING`)
		if err != nil {
			return err
		}
		return tx.exec(`DROP TABLE ` + copyMarker)
	})
}

// beginCopy removes what an earlier try left, and nothing else.
func (s *Store) beginCopy(ctx context.Context, tables []table) error {
	return s.Write(ctx, "", func(tx *Tx) error {
		var again, used bool
		if err := tx.row(`SELECT `+hasTable(copyMarker)+`, EXISTS (SELECT FROM api_keys)`).scan(&again, &used); err != nil {
			return err
		}
		if !again && used || s.Peers() > 0 {
			return errors.New("a server has used that PostgreSQL database; name an empty one")
		}
		statements := []string{
			`UPDATE ownership SET owns_inherited = FALSE`, // they stay the embedded database's
			`CREATE TABLE IF NOT EXISTS ` + copyMarker + ` (name TEXT NOT NULL)`,
			`INSERT INTO ` + copyMarker + ` SELECT object FROM blob_contents WHERE object <> '' UNION ALL SELECT name FROM loose_objects`,
			`TRUNCATE storage_used`, // the rows are counted as they arrive
		}
		for _, t := range tables {
			statements = append(statements, `TRUNCATE `+t.name)
		}
		for _, statement := range statements {
			if err := tx.exec(statement); err != nil {
				return err
			}
		}
		return nil
	})
}

// A table has its columns' types from PostgreSQL, since SQLite has no booleans.
type table struct {
	name           string
	columns, types []string
}

func (s *Store) tables(ctx context.Context, from *Store) (tables []table, err error) {
	names, err := from.View(ctx, "").column(`SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY name`)
	for _, name := range names {
		if err != nil || slices.Contains(uncopied, name) {
			continue
		}
		t := table{name: name}
		err = s.View(ctx, "").each(`SELECT column_name, data_type FROM information_schema.columns
			WHERE table_schema = current_schema() AND table_name = $1 ORDER BY ordinal_position`, []any{name}, func(rows *sql.Rows) error {
			var column, kind string
			err := rows.Scan(&column, &kind)
			t.columns = append(t.columns, column)
			t.types = append(t.types, kind)
			return err
		})
		tables = append(tables, t)
	}
	return tables, err
}

// A digest is the same for the same rows in any order.
type digest struct {
	rows int
	sum  *big.Int
}

func (t table) read(v View, each func(row []any, size int) error) (d digest, err error) {
	d.sum = new(big.Int)
	err = v.store.queryNoTimeout(v.ctx, `SELECT `+strings.Join(t.columns, ", ")+` FROM `+t.name, func(rows *sql.Rows) error {
		row := make([]any, len(t.types))
		for i, kind := range t.types {
			switch kind {
			case "boolean":
				row[i] = new(sql.NullBool)
			case "bytea":
				row[i] = new(sql.Null[[]byte])
			case "text":
				row[i] = new(sql.NullString)
			default:
				row[i] = new(sql.NullInt64)
			}
		}
		if err := rows.Scan(row...); err != nil {
			return err
		}
		for _, value := range row {
			if data, ok := value.(*sql.Null[[]byte]); ok && data.Valid && data.V == nil {
				data.V = []byte{} // or else it would be written as null
			}
		}
		encoded := wire.JSON(row)
		hash := sha256.Sum256(encoded)
		d.rows++
		d.sum.Add(d.sum, new(big.Int).SetBytes(hash[:]))
		return each(row, len(encoded))
	})
	return d, err
}

func (t table) copy(ctx context.Context, from, to *Store) (digest, error) {
	var c clause
	var rows []string
	pending := 0
	flush := func() (err error) {
		if len(rows) > 0 {
			err = to.exec(ctx, `INSERT INTO `+t.name+` (`+strings.Join(t.columns, ", ")+`) VALUES `+strings.Join(rows, ", "), c.args...)
		}
		c = clause{}
		rows = nil
		pending = 0
		return err
	}
	d, err := t.read(from.View(ctx, ""), func(row []any, size int) error {
		marks := make([]string, len(row))
		for i, value := range row {
			marks[i] = c.bind(value)
		}
		rows = append(rows, "("+strings.Join(marks, ", ")+")")
		pending += size
		if len(rows) < rowsPerWrite && pending < 4*bytesPerWrite {
			return nil
		}
		return flush()
	})
	if err != nil {
		return d, err
	}
	return d, flush()
}

// queryNoTimeout runs a query without the timeouts that keep a server responsive.
func (s *Store) queryNoTimeout(ctx context.Context, query string, fn func(*sql.Rows) error) error {
	e, ok := s.engine.(*postgres)
	if !ok {
		return s.engine.each(ctx, query, nil, fn)
	}
	tx, err := e.pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it has written nothing
	if _, err := tx.ExecContext(ctx, `SET LOCAL statement_timeout = 0`); err != nil {
		return err
	}
	return remote{tx}.each(ctx, query, nil, fn)
}
