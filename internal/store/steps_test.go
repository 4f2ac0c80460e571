package store

import "context"

// These let a test act between the parts of [Store.Collect].

func (s *Store) ReduceTrashOnce(ctx context.Context, id string) error {
	return s.engine.writeUnzeroed(ctx, &write{store: s, tenant: DefaultTenant, fn: func(tx *Tx) error { return tx.reduceTrash(id, true) }})
}

func (s *Store) ShrinkOnce(ctx context.Context) error {
	_, err := s.engine.(*sqlite).shrink(ctx)
	return err
}

// Exec lets a test leave rows as time, or an earlier version, would have.
func (s *Store) Exec(ctx context.Context, query string) error { return s.exec(ctx, query) }

// Migrate runs a script as a migration would.
func (s *Store) Migrate(ctx context.Context, script string) error {
	return s.exec(ctx, s.dialect.expandCounts(script))
}

// CountRows counts those of a table, hidden or not.
func (s *Store) CountRows(ctx context.Context, table string) (count int, err error) {
	err = s.View(ctx, "").row(`SELECT count(*) FROM ` + table).scan(&count)
	return count, err
}

// Column returns the one column of a query's rows.
func (s *Store) Column(ctx context.Context, query string) ([]string, error) {
	return s.View(ctx, "").column(query)
}
