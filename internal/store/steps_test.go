package store

import "context"

// These let a test act between the parts of [Store.Collect].

func (s *Store) CollectTrash(ctx context.Context) error { return s.collectTrash(ctx) }

func (s *Store) ShrinkOnce(ctx context.Context) error {
	_, err := s.engine.(*sqlite).shrink(ctx)
	return err
}

// Exec lets a test leave rows as time, or an earlier version, would have.
func (s *Store) Exec(ctx context.Context, query string) error { return s.exec(ctx, query) }
