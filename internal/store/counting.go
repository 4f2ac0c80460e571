package store

import (
	"context"
	"errors"
	"regexp"
	"strings"
)

// What a tenant stores is counted by triggers, so the count changes in the same
// transaction as the rows, and no statement can forget it. A migration asks for them with
//
//	{count TABLE: SIZE}
//
// where SIZE gives the bytes of a row r. That counts the rows which are there already, too.
// Stored databases have these triggers, so a change to them needs a migration of its own.
var (
	countDirective = regexp.MustCompile(`\{count (\w+): (.+)\}`)
	columnOfRow    = regexp.MustCompile(`\br\.(\w+)`)
)

// rowOverhead stands for a row's keys, its small columns and its share of the indexes.
const rowOverhead = `200`

const (
	addUsed   = `INSERT INTO storage_used (workspace_id, shard, bytes) `
	orAddToIt = ` ON CONFLICT (workspace_id, shard) DO UPDATE SET bytes = storage_used.bytes + excluded.bytes`

	countPresentRows = addUsed + `SELECT workspace_id, 0, sum({size}) FROM {table} r WHERE TRUE GROUP BY workspace_id` + orAddToIt + `;`
)

// These read the row from its table. To name a column of OLD would load all of the value.
const (
	sqliteAddRow      = addUsed + `SELECT workspace_id, 0, {size} FROM {table} r WHERE r.rowid = NEW.rowid` + orAddToIt
	sqliteSubtractRow = addUsed + `SELECT workspace_id, 0, -({size}) FROM {table} r WHERE r.rowid = OLD.rowid` + orAddToIt

	sqliteCounting = countPresentRows + `
		CREATE TRIGGER {table}_inserted AFTER INSERT ON {table} BEGIN ` + sqliteAddRow + `; END;
		CREATE TRIGGER {table}_deleting BEFORE DELETE ON {table} BEGIN ` + sqliteSubtractRow + `; END;
		CREATE TRIGGER {table}_updating BEFORE UPDATE OF {columns} ON {table} BEGIN ` + sqliteSubtractRow + `; END;
		CREATE TRIGGER {table}_updated AFTER UPDATE OF {columns} ON {table} BEGIN ` + sqliteAddRow + `; END;`
)

const postgresCounting = `SET LOCAL statement_timeout = 0; ` + countPresentRows + `
	CREATE FUNCTION count_{table}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		` + addUsed + `VALUES (coalesce(NEW.workspace_id, OLD.workspace_id), pg_backend_pid(),
			CASE WHEN TG_OP = 'DELETE' THEN 0 ELSE {new size} END - CASE WHEN TG_OP = 'INSERT' THEN 0 ELSE {old size} END)` + orAddToIt + `;
		RETURN NULL;
	END $$;
	CREATE TRIGGER counted AFTER INSERT OR DELETE OR UPDATE OF {columns} ON {table} FOR EACH ROW EXECUTE FUNCTION count_{table}();`

// expandCounts replaces each directive in a migration with the engine's SQL for it.
func (d *dialect) expandCounts(script string) string {
	return countDirective.ReplaceAllStringFunc(script, func(directive string) string {
		parts := countDirective.FindStringSubmatch(directive)
		size := rowOverhead + " + " + parts[2]
		var columns []string
		for _, match := range columnOfRow.FindAllStringSubmatch(size, -1) {
			columns = append(columns, match[1])
		}
		return strings.NewReplacer(
			"{table}", parts[1],
			"{columns}", strings.Join(columns, ", "),
			"{size}", size,
			"{new size}", columnOfRow.ReplaceAllString(size, "NEW.$1"),
			"{old size}", columnOfRow.ReplaceAllString(size, "OLD.$1"),
		).Replace(d.counting)
	})
}

// mergeShards moves the counts of PostgreSQL connections that have ended into shard 0,
// so that a tenant has few rows to add up.
func (s *Store) mergeShards(ctx context.Context) error {
	if s.dialect != postgresDialect {
		return nil
	}
	const ended = `shard <> 0 AND shard NOT IN (SELECT pid FROM pg_stat_activity)`
	tenants, err := s.View(ctx, "").column(`SELECT DISTINCT workspace_id FROM storage_used WHERE `+ended+` LIMIT $1`, rowsPerWrite)
	for _, tenant := range tenants {
		err = errors.Join(err, s.exec(ctx, `WITH merged AS (DELETE FROM storage_used WHERE workspace_id = $1 AND `+ended+` RETURNING workspace_id, bytes) `+
			addUsed+`SELECT workspace_id, 0, sum(bytes) FROM merged GROUP BY workspace_id`+orAddToIt, tenant))
	}
	return err
}

// measureObjects records the size of some objects that have none on record. Objects that
// were uploaded before quotas existed have none.
func (s *Store) measureObjects(ctx context.Context) error {
	if s.bucket == nil {
		return nil
	}
	const unmeasured = `object <> '' AND object_size = 0`
	names, err := s.View(ctx, "").column(`SELECT object FROM blob_contents WHERE `+unmeasured+` LIMIT $1`, blobsPerWrite)
	if err != nil {
		return err
	}
	return inParallel(ctx, names, func(ctx context.Context, name string) error {
		size, err := s.bucket.Size(ctx, name)
		if err := s.noteTransfer(ctx, err); err != nil {
			return err
		}
		// A missing object counts as a byte, so that it is not asked for again.
		return s.exec(ctx, `UPDATE blob_contents SET object_size = $2 WHERE object = $1 AND `+unmeasured, name, max(size, 1))
	})
}
