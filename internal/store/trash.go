package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// Deleting something large takes two parts. One small transaction removes the object
// and puts its id in the trash, which hides all of its rows. [Store.Collect] then
// removes those in steps, each a transaction of its own, and the id last of all.
// So a crash loses no progress, and neither time nor room depends on the object's size.

// A step's cost is the bytes that it removes, plus bytesPerRow for each row.
const (
	bytesPerStep = 1 << 20
	bytesPerRow  = bytesPerStep / rowsPerWrite

	// oversized is the size from which one row is too much for an ordinary step.
	oversized = 2 * bytesPerStep

	// filesPerStep is lower than rowsPerWrite because each file has rows in several tables.
	filesPerStep = 64

	// stepsPerCollect leaves time for the collector's other jobs, such as giving room back.
	stepsPerCollect = 256
)

// notTrashed is the condition that hides the rows of a deleted object.
func notTrashed(owner string) string {
	return `NOT EXISTS (SELECT 1 FROM trash WHERE trash.id = ` + owner + `)`
}

// trash hides an object's rows and has them removed.
func (tx *Tx) trash(id string) error {
	return tx.exec(`INSERT INTO trash (id, workspace_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, id, tx.tenant)
}

// A rowSet is a set of rows that may be too many for one transaction.
type rowSet struct {
	table string
	rows  string // from WHERE on, with one parameter
	size  string // of one row
}

// trashedRows are the rows that belong to an id in the trash. A log is removed from its end,
// so that a concurrent reader sees it stop and never sees a gap.
var trashedRows = []rowSet{
	{"entries", `WHERE session_id = $1 ORDER BY seq DESC`, `coalesce(octet_length(body), 0) + coalesce(octet_length(private), 0)`},
	{"snapshots", `WHERE session_id = $1`, `octet_length(data)`},
	{"egress", `WHERE session_id = $1 ORDER BY seq DESC`, `octet_length(doc)`},
	{"receipts", `WHERE subject_id = $1`, `octet_length(reply)`},
	{"work", `WHERE session_id = $1`, `octet_length(doc)`},
	{"memories", `WHERE store_id = $1 ORDER BY path`, `octet_length(doc)`},
	{"memory_versions", `WHERE store_id = $1 ORDER BY seq DESC`, `octet_length(doc) + coalesce(octet_length(content), 0)`},
}

var errOversized = errors.New("the row is too large for an ordinary step")

// reduce removes one step's worth of the rows, or a single larger row. It returns the cost,
// which is below bytesPerStep only if no rows are left.
func (h rowSet) reduce(tx *Tx, owner any, anySize bool) (cost int, err error) {
	count := 0
	err = tx.each(`SELECT `+h.size+` FROM `+h.table+` `+h.rows+` LIMIT $2`, []any{owner, rowsPerWrite}, func(rows *sql.Rows) error {
		var size int
		if err := rows.Scan(&size); err != nil {
			return err
		}
		if size >= oversized && !anySize {
			return errOversized
		}
		count++
		cost += size + bytesPerRow
		if cost >= bytesPerStep {
			return errEnough
		}
		return nil
	})
	if err != nil || count == 0 {
		return 0, err
	}
	return cost, tx.exec(fmt.Sprintf(tx.store.dialect.deleteRows, h.table, h.rows+` LIMIT $2`), owner, count)
}

// removeStep runs one step of a removal. If that fails with [errOversized], it is run again
// in a write that can take any size.
func (s *Store) removeStep(ctx context.Context, tenant string, step func(tx *Tx, anySize bool) error) error {
	err := s.Write(ctx, tenant, func(tx *Tx) error { return step(tx, false) })
	if errors.Is(err, errOversized) {
		err = s.health.note(s.engine.writeUnzeroed(ctx, &write{store: s, tenant: tenant, fn: func(tx *Tx) error {
			tx.erase()
			return step(tx, true)
		}}))
	}
	if err != nil {
		return err
	}
	return s.engine.afterRemoval(ctx)
}

// collectTrash takes some steps of removing what is in the trash.
func (s *Store) collectTrash(ctx context.Context) error {
	for range stepsPerCollect {
		var id, tenant string
		err := s.View(ctx, "").row(`SELECT id, workspace_id FROM trash ORDER BY id LIMIT 1`).scan(&id, &tenant)
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		if err == nil {
			err = s.removeStep(ctx, tenant, func(tx *Tx, anySize bool) error { return tx.reduceTrash(id, anySize) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reduceTrash removes some of an object's rows, and its id once there are none.
func (tx *Tx) reduceTrash(id string, anySize bool) error {
	if err := tx.Lock(id); err != nil { // other nodes collect too
		return err
	}
	tx.erase()
	tx.store.scrubber.removedTrash.Store(true)
	for _, reduce := range []func(*Tx, string) (int, error){reduceScopedFiles, reduceContents} {
		if removed, err := reduce(tx, id); err != nil || removed > 0 {
			return err
		}
	}
	total := 0
	for _, h := range trashedRows {
		cost, err := h.reduce(tx, id, anySize)
		total += cost
		if err != nil || total >= bytesPerStep {
			return err
		}
	}
	return tx.exec(`DELETE FROM trash WHERE id = $1`, id)
}

// reduceScopedFiles removes some of a session's files, and returns how many.
func reduceScopedFiles(tx *Tx, sessionID string) (int, error) {
	ids, err := tx.column(`SELECT id FROM files WHERE scope_id = $1 LIMIT $2`, sessionID, filesPerStep)
	if err != nil {
		return 0, err
	}
	return len(ids), tx.dropFiles(ids)
}

// reduceContents removes some of the files of a skill's version, and returns how many.
func reduceContents(tx *Tx, versionID string) (int, error) {
	const some = `FROM contents WHERE workspace_id = $1 AND owner_id = $2`
	paths, err := tx.column(`SELECT path `+some+` ORDER BY path LIMIT $3`, tx.tenant, versionID, filesPerStep)
	if err != nil || len(paths) == 0 {
		return 0, err
	}
	removed, err := tx.unlink(`DELETE `+some+` AND path <= $3 RETURNING root`, tx.tenant, versionID, paths[len(paths)-1])
	return int(removed), err
}

// collectReceipts removes some of the receipts that have expired.
func (s *Store) collectReceipts(ctx context.Context) error {
	expired := rowSet{"receipts", `WHERE created_at <= $1 ORDER BY created_at`, `octet_length(reply)`}
	before := time.Now().Add(-receiptLife).UnixMicro()
	for range stepsPerCollect {
		found, err := s.View(ctx, "").column(`SELECT key FROM receipts `+expired.rows+` LIMIT 1`, before)
		if len(found) == 0 {
			return err
		}
		err = s.removeStep(ctx, "", func(tx *Tx, anySize bool) error {
			_, err := expired.reduce(tx, before, anySize)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
