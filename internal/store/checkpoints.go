package store

import (
	"context"
	"math"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// BorrowedTurn is the turn of a checkpoint that a session takes of a borrowed sandbox. That
// checkpoint is the newest until the owner takes one, and forks never copy it.
const BorrowedTurn = math.MaxInt32

// Checkpoint makes a tree of blobs the checkpoint of a turn, in place of any
// that the turn had.
func (s *Store) Checkpoint(ctx context.Context, lease Lease, turn int, root blob.Hash) error {
	return s.writeRetrying(ctx, lease.Tenant, func(tx *Tx) error {
		if err := tx.lockBlobs(); err != nil {
			return err
		}
		if err := tx.checkLease(lease); err != nil {
			return err
		}
		if err := tx.dropCheckpoints(lease.Sandbox, turn); err != nil {
			return err
		}
		return tx.addRoot(lease.Sandbox, blob.Root{Turn: turn, Hash: root})
	})
}

// dropCheckpoints removes a sandbox's checkpoints from a turn on, and releases the blobs
// that the sandbox stored but never linked.
func (tx *Tx) dropCheckpoints(sandboxID string, fromTurn int) error {
	roots, err := tx.column(`DELETE FROM checkpoints WHERE sandbox_id = $1 AND turn >= $2 RETURNING root`, sandboxID, fromTurn)
	if err != nil {
		return err
	}
	for _, root := range roots {
		if err := tx.link([]byte(root), -1); err != nil {
			return err
		}
	}
	return tx.dropHolds(sandboxID)
}

func (tx *Tx) dropHolds(sandboxID string) error {
	return tx.exec(`UPDATE blobs SET holder = '' WHERE refs = 0 AND holder = $1`, sandboxID)
}

// AbandonCheckpoint releases the blobs of a save that has failed.
func (s *Store) AbandonCheckpoint(ctx context.Context, lease Lease) error {
	return s.Write(ctx, lease.Tenant, func(tx *Tx) error {
		if err := tx.lockBlobs(); err != nil {
			return err
		}
		if err := tx.checkLease(lease); err != nil {
			return err
		}
		return tx.dropHolds(lease.Sandbox)
	})
}

// LastCheckpoint returns the root of a sandbox's newest checkpoint, or the
// zero hash if it has none.
func (s *Store) LastCheckpoint(ctx context.Context, sandboxID string) (blob.Hash, error) {
	root, err := s.NewestCheckpoint(ctx, sandboxID)
	return root.Hash, err
}
