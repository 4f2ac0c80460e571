package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"strings"

	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

// oldestFormat is the format of the first release, which the first migration creates.
const oldestFormat = 17

// migrator returns a runner of the migrations that a database lacks. It refuses a
// format that it does not know. Only one migrator may run on a database at a time.
func migrator(ctx context.Context, db *sql.DB, d *dialect) (*goose.Provider, error) {
	names, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return nil, err
	}
	var steps []*goose.Migration
	for _, name := range names {
		version, err := goose.NumericComponent(name)
		if err != nil {
			return nil, err
		}
		steps = append(steps, goose.NewGoMigration(version, &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			script, err := migrations.ReadFile(name)
			if err == nil {
				_, err = tx.ExecContext(ctx, d.expandCounts(strings.ReplaceAll(string(script), " TEXT", " "+d.text)))
			}
			return err
		}}, nil))
	}
	p, err := goose.NewProvider(d.goose, db, nil,
		goose.WithGoMigrations(steps...), goose.WithTableName("migrations"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return nil, err
	}
	found, known, err := p.GetVersions(ctx)
	switch {
	case err != nil:
		return nil, err
	case found > known:
		return nil, fmt.Errorf("its data has format %d and this version of Wakeful knows only up to %d; upgrade Wakeful", found, known)
	case found > 0 && found < oldestFormat:
		return nil, fmt.Errorf("its data has format %d, which no release of Wakeful has had; use another data directory", found)
	}
	return p, nil
}
