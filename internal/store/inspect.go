package store

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
)

// Inspect reads all of a data directory's SQLite database for damage, and sees
// that its disk has room. A server may be using the directory meanwhile.
func Inspect(ctx context.Context, dir string) error {
	path := filepath.Join(dir, databaseFile)
	if _, err := os.Stat(path); err != nil {
		return err
	}
	if err := withFile(path, "ro", func(db *sql.DB) error { return verify(ctx, db) }); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return admitOnDisk(dir, Bulk)
}
