package store

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// Put stores blobs in order. A blob may link only to blobs that were put in this draft, so
// that knowing a hash grants no access. Any other link fails with [blob.ErrMissing].
func (d *Draft) Put(list []blob.Blob) error { return d.blobs().Put(d.view.ctx, list) }

func (d *Draft) put(batch []packed) error { return d.blobs().put(d.view.ctx, batch) }

func (d *Draft) blobs() blobs {
	return blobs{d.view.store, d.view.tenant, func(tx *Tx, batch []packed) error {
		if err := tx.lockDraft(d); err != nil {
			return err
		}
		for _, p := range batch {
			if err := tx.pin(d.head.ID, p); err != nil {
				return err
			}
		}
		return nil
	}}
}

func (tx *Tx) pin(draftID string, p packed) error {
	added, err := tx.changes(`INSERT INTO draft_blobs (draft_id, hash) VALUES ($1, $2) ON CONFLICT DO NOTHING`, draftID, p.hash[:])
	if err != nil {
		return err
	} else if added == 0 {
		return tx.keepOrAbandon(p)
	}
	for _, link := range p.links {
		if err := tx.pinned(draftID, link); err != nil {
			return err
		}
	}
	if err := tx.putBlob(p, ""); err != nil {
		return err
	}
	return tx.link(p.hash[:], +1)
}

func (v View) pinned(draftID string, h blob.Hash) error {
	err := v.row(`SELECT 1 FROM draft_blobs WHERE draft_id = $1 AND hash = $2`, draftID, h[:]).scan(new(int))
	if errors.Is(err, ErrNotFound) {
		return fmt.Errorf("%w: %s", blob.ErrMissing, h)
	}
	return err
}

// Blob returns a blob that was put in the draft, or [blob.ErrMissing].
func (d *Draft) Blob(h blob.Hash) (blob.Blob, error) {
	if err := d.view.pinned(d.head.ID, h); err != nil {
		return blob.Blob{}, err
	}
	return d.view.Blob(h)
}

// Checkpoints adds checkpoints to the draft, each for a different turn. The caller must have
// checked that the draft may have them. It returns [blob.ErrMissing] if a tree has been
// collected.
func (d *Draft) Checkpoints(roots []blob.Root) error {
	for batch := range slices.Chunk(roots, rowsPerWrite) {
		if err := d.write(func(tx *Tx) error { return tx.addRoots(d.head.sandboxID, batch) }); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) addRoots(sandboxID string, roots []blob.Root) error {
	if err := tx.lockBlobs(); err != nil {
		return err
	}
	for _, root := range roots {
		if err := tx.addRoot(sandboxID, root); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) addRoot(sandboxID string, root blob.Root) error {
	if err := tx.link(root.Hash[:], +1); err != nil {
		return err
	}
	return tx.exec(`INSERT INTO checkpoints (workspace_id, sandbox_id, turn, root) VALUES ($1, $2, $3, $4)`,
		tx.tenant, sandboxID, root.Turn, root.Hash[:])
}

// Checkpoints returns a session's checkpoints up to a turn's, the oldest first.
func (v View) Checkpoints(h *Head, lastTurn int) (roots []blob.Root, err error) {
	query := `SELECT turn, root FROM checkpoints WHERE sandbox_id = $1 AND turn <= $2 ORDER BY turn`
	err = v.each(query, []any{SandboxID(h.ID), min(lastTurn, BorrowedTurn-1)}, func(rows *sql.Rows) error {
		var turn int
		var hash []byte
		err := rows.Scan(&turn, &hash)
		roots = append(roots, blob.Root{Turn: turn, Hash: toHash(hash)})
		return err
	})
	return roots, err
}

func dropPins(tx *Tx, h *Head) (int64, error) {
	return tx.unlink(`DELETE FROM draft_blobs WHERE draft_id = $1
		AND hash IN (SELECT hash FROM draft_blobs WHERE draft_id = $1 LIMIT $2) RETURNING hash`, h.ID, rowsPerWrite)
}

func dropRoots(tx *Tx, h *Head) (int64, error) {
	return tx.unlink(`DELETE FROM checkpoints WHERE sandbox_id = $1
		AND turn IN (SELECT turn FROM checkpoints WHERE sandbox_id = $1 LIMIT $2) RETURNING root`, h.sandboxID, rowsPerWrite)
}

// unlink counts one reference fewer for each hash that a statement returns.
func (tx *Tx) unlink(statement string, args ...any) (int64, error) {
	if err := tx.lockBlobs(); err != nil {
		return 0, err
	}
	hashes, err := tx.column(statement, args...)
	for _, hash := range hashes {
		if err == nil {
			err = tx.link([]byte(hash), -1)
		}
	}
	return int64(len(hashes)), err
}
