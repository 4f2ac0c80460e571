package store

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// A place is what a database can learn about where it is stored, which a copy does not carry
// along. A changed place does not prove a copy, because the database may have been moved.
type place struct {
	ID placeID `json:"id"`

	Path     string `json:"path,omitempty"`     // of SQLite's file
	Restored bool   `json:"restored,omitempty"` // recorded by [Restore], in place of all else

	// createdHere says that the database shows no sign of having been copied or moved. It is
	// the only evidence when no place is on record.
	createdHere bool
}

// A placeID stays the same across restarts, and for all nodes.
type placeID struct {
	// SQLite's file. Its device is left out, because a reboot can renumber that.
	Inode uint64 `json:"inode,omitempty"`
	Born  int64  `json:"born,omitempty"` // in microseconds; 0 if the file system does not say

	// PostgreSQL's identifiers. The last two are empty if the server does not show them.
	Tables   string `json:"tables,omitempty"`   // OIDs, which pg_upgrade keeps and pg_restore does not
	Database string `json:"database,omitempty"` // its OID
	Cluster  string `json:"cluster,omitempty"`  // changes with pg_upgrade
	Timeline string `json:"timeline,omitempty"` // changes with a failover, and with recovery from a base backup
}

// isCopyOf reports whether a database that was at last, and is now at p, is certainly a
// copy.
func (p place) isCopyOf(last place) bool {
	switch {
	case last.Restored:
		return true
	case p.Path != "":
		return originalRemains(last, p.Path)
	}
	sameCluster := p.ID.Cluster != "" && p.ID.Cluster == last.ID.Cluster
	return p.ID.Tables != last.ID.Tables || sameCluster && p.ID.Database != last.ID.Database
}

// originalRemains reports whether the file on record is still there, and is not the one at path.
func originalRemains(last place, path string) bool {
	id, err := fileID(last.Path)
	if err != nil || id != last.ID {
		return false
	}
	original, originalErr := os.Stat(last.Path)
	this, thisErr := os.Stat(path)
	return originalErr == nil && thisErr == nil && !os.SameFile(original, this)
}

func (s *Store) locate(ctx context.Context) (place, error) {
	if s.dialect == postgresDialect {
		return s.View(ctx, "").locateSchema()
	}
	return s.View(ctx, "").locateFile(filepath.Join(s.dir, databaseFile))
}

func (v View) locateFile(path string) (p place, err error) {
	if p.Path, err = filepath.Abs(path); err != nil {
		return p, err
	}
	if p.ID, err = fileID(path); err != nil {
		return p, err
	}
	// A file that is younger than a row in it is not the one that the row was written to.
	var oldestRow int64
	err = v.row(`SELECT coalesce(min(created_at), $1) FROM workspaces`, time.Now().UnixMicro()).scan(&oldestRow)
	p.createdHere = p.ID.Born != 0 && p.ID.Born <= oldestRow
	return p, err
}

// tableOIDs must not change with a migration, or every database would take itself for a copy.
const tableOIDs = `concat_ws(' ', 'sessions'::regclass::oid, 'blobs'::regclass::oid, to_regclass('copy_mark')::oid)`

func (v View) locateSchema() (p place, err error) {
	// The migrations create sessions before blobs, and pg_dump goes by the alphabet.
	err = v.row(`SELECT `+tableOIDs+`, 'sessions'::regclass::oid < 'blobs'::regclass::oid,
		(SELECT oid::text FROM pg_database WHERE datname = current_database())`).scan(&p.ID.Tables, &p.createdHere, &p.ID.Database)
	if err != nil {
		return p, err
	}
	if p.ID.Cluster, err = v.queryIfAllowed(`SELECT system_identifier::text FROM pg_control_system()`); err != nil {
		return p, err
	}
	p.ID.Timeline, err = v.queryIfAllowed(`SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)`)
	return p, err
}

// distinguish makes a restored schema differ from any that is restored from it in turn, and
// returns its place. Two restores into new clusters would otherwise get the very same OIDs.
func (tx *Tx) distinguish(here place) (place, error) {
	if tx.store.dialect != postgresDialect {
		return here, nil
	}
	for _, statement := range []string{`DROP TABLE IF EXISTS copy_mark`, `CREATE TABLE copy_mark ()`} {
		if err := tx.exec(statement); err != nil {
			return here, err
		}
	}
	err := tx.row(`SELECT ` + tableOIDs).scan(&here.ID.Tables)
	return here, err
}

// queryIfAllowed returns a query's one value, or "" if the server refuses the query, as a
// hosted server may.
func (v View) queryIfAllowed(query string) (value string, err error) {
	err = v.row(query).scan(&value)
	if sqlState(err) != "" && !errors.Is(err, ErrUnavailable) {
		return "", nil
	}
	return value, err
}
