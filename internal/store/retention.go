package store

import (
	"context"
	"errors"
	"time"
)

// Expire deletes the sessions that are settled and have had no new entry for the retention
// period, except those that lend a sandbox to another session or wait for a remote harness.
// It returns how many.
func (s *Store) Expire(ctx context.Context, retention time.Duration) (deleted int, err error) {
	const expired = `NOT needs_brain AND (SELECT time FROM entries WHERE session_id = sessions.id AND seq = sessions.seq) < {now} - $1
		AND NOT EXISTS (SELECT 1 FROM wakes WHERE session_id = sessions.id AND wanted)
		AND NOT EXISTS (SELECT 1 FROM hands own JOIN sandboxes b ON b.id = own.sandbox_id JOIN hands lent ON lent.sandbox_id = b.id
			WHERE own.session_id = sessions.id AND b.owner_id = sessions.id AND lent.session_id <> sessions.id)`
	for after := ""; ; {
		found, err := s.View(ctx, "").column(`SELECT id FROM sessions WHERE id > $2 AND `+expired+` ORDER BY id LIMIT $3`, retention.Microseconds(), after, rowsPerWrite)
		if len(found) == 0 {
			return deleted, err
		}
		for _, after = range found {
			err := s.Write(ctx, "", func(tx *Tx) error {
				if err := tx.row(`SELECT workspace_id FROM sessions WHERE id = $1`, after).scan(&tx.tenant); err != nil {
					return err
				}
				if err := tx.Lock(after); err != nil {
					return err
				}
				head, err := tx.Head(after)
				if err == nil { // with the head locked, no message can come
					err = tx.row(`SELECT id FROM sessions WHERE id = $2 AND `+expired, retention.Microseconds(), after).scan(new(string))
				}
				if err != nil {
					return err
				}
				return tx.DeleteSession(head)
			})
			if err == nil {
				deleted++
			} else if !errors.Is(err, ErrNotFound) {
				return deleted, err
			}
		}
	}
}
