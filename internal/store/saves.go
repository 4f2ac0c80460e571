package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// A sandbox's checkpoints are numbered upwards, in the column named turn. The log says
// which of them belongs to which event.

// NewestCheckpoint returns a sandbox's newest checkpoint, or the zero root if it has none.
func (v View) NewestCheckpoint(sandboxID string) (blob.Root, error) {
	return v.checkpointUpTo(sandboxID, BorrowedTurn)
}

// NewestCheckpoint is [View.NewestCheckpoint], retried during an outage.
func (s *Store) NewestCheckpoint(ctx context.Context, sandboxID string) (root blob.Root, err error) {
	err = Patiently(ctx, func() error {
		root, err = s.View(ctx, "").NewestCheckpoint(sandboxID)
		return err
	})
	return root, err
}

func (v View) checkpointUpTo(sandboxID string, number int) (root blob.Root, err error) {
	var hash []byte
	err = v.row(`SELECT turn, root FROM checkpoints WHERE sandbox_id = $1 AND turn <= $2 ORDER BY turn DESC LIMIT 1`, sandboxID, number).scan(&root.Turn, &hash)
	if errors.Is(err, ErrNotFound) {
		return blob.Root{}, nil
	}
	root.Hash = toHash(hash)
	return root, err
}

// AddCheckpoint makes a tree of blobs the newest checkpoint of a session's own sandbox,
// and returns its number.
func (s *Store) AddCheckpoint(ctx context.Context, lease Lease, root blob.Hash) (number int, err error) {
	err = s.writeRetrying(ctx, lease.Tenant, func(tx *Tx) error {
		number, err = tx.addCheckpoint(lease, root)
		return err
	})
	return number, err
}

func (tx *Tx) addCheckpoint(lease Lease, root blob.Hash) (number int, err error) {
	if err := tx.lockBlobs(); err != nil {
		return 0, err
	}
	if err := tx.checkLease(lease); err != nil {
		return 0, err
	}
	last, err := tx.checkpointUpTo(lease.Sandbox, BorrowedTurn-1)
	if err != nil {
		return 0, err
	}
	if err := tx.dropCheckpoints(lease.Sandbox, BorrowedTurn); err != nil {
		return 0, err
	}
	if last.Hash == root {
		return last.Turn, nil
	}
	number = last.Turn + 1
	return number, tx.addRoot(lease.Sandbox, blob.Root{Turn: number, Hash: root})
}

// custodyEpoch marks the lease of a [Custody].
const custodyEpoch = -1

// Custody is a node's right to save a sandbox without a brain. It lasts while the sandbox
// is live on that node and its owner exists, archived or not.
type Custody struct {
	// Lease can store blobs, checkpoints, outputs and memories in the owner's name. It cannot
	// be used with [Store.Decide].
	Lease Lease

	Sandbox  Sandbox
	Origin   string // identifies the files that are the sandbox's workdir
	Attached bool   // it is still one of its owner's hands
}

// saveable is for the sandboxes that may have files which are newer than those stored.
const saveable = `live AND origin <> ''`

// Custody returns this node's custody of a sandbox, or [ErrFenced].
func (s *Store) Custody(ctx context.Context, sandboxID string) (c Custody, err error) {
	v := s.View(ctx, "")
	err = v.row(`SELECT origin FROM sandboxes WHERE id = $1 AND node = $2 AND `+saveable, sandboxID, s.node.id).scan(&c.Origin)
	if err == nil {
		c.Sandbox, err = v.sandbox(sandboxID)
	}
	var owner *Head
	if err == nil {
		owner, err = s.View(ctx, c.Sandbox.Tenant).Head(c.Sandbox.Owner)
	}
	if errors.Is(err, ErrNotFound) || errors.Is(err, ErrDetached) {
		return c, ErrFenced
	}
	if err != nil {
		return c, err
	}
	c.Attached = owner.Uses(sandboxID)
	c.Lease = Lease{Tenant: c.Sandbox.Tenant, Session: owner.ID, Sandbox: sandboxID, Epoch: custodyEpoch}
	return c, nil
}

// inCustody returns the head of a custody's session, or [ErrFenced].
func (tx *Tx) inCustody(lease Lease) (*Head, error) {
	head, err := tx.Head(lease.Session)
	if err == nil {
		err = tx.row(`SELECT id FROM sandboxes WHERE id = $1 AND node = $2 AND live {for update}`, lease.Sandbox, tx.store.node.id).scan(new(string))
	}
	if errors.Is(err, ErrNotFound) {
		return nil, ErrFenced
	}
	return head, err
}

// AddBackgroundCheckpoint is [Store.AddCheckpoint] under a [Custody], and logs the checkpoint too.
func (s *Store) AddBackgroundCheckpoint(ctx context.Context, lease Lease, root blob.Hash) error {
	return s.writeRetrying(ctx, lease.Tenant, func(tx *Tx) error {
		number, err := tx.addCheckpoint(lease, root)
		if err != nil {
			return err
		}
		return tx.logCustody(lease, func(_ *Head, hand wire.Hand) []session.Entry {
			saved := wire.CheckpointEntry{Sandbox: hand.Sandbox, Number: number, Root: root.String(), Background: true}
			return []session.Entry{session.NewPrivate(session.CheckpointSaved, saved)}
		})
	})
}

// FailBackgroundCheckpoint logs that a save under a [Custody] has failed. Unless the session
// is archived, the event that warn returns follows.
func (s *Store) FailBackgroundCheckpoint(ctx context.Context, lease Lease, cause string, warn func(wire.Hand) session.Entry) error {
	return s.Write(ctx, lease.Tenant, func(tx *Tx) error {
		return tx.logCustody(lease, func(head *Head, hand wire.Hand) []session.Entry {
			failed := session.NewPrivate(session.CheckpointFailed, wire.CheckpointEntry{Sandbox: hand.Sandbox, Cause: cause, Background: true})
			if head.State.Status == session.Terminated {
				return []session.Entry{failed}
			}
			return []session.Entry{failed, warn(hand)}
		})
	})
}

// logCustody appends to the owner's log, if the sandbox is still one of its hands.
func (tx *Tx) logCustody(lease Lease, entries func(*Head, wire.Hand) []session.Entry) error {
	head, err := tx.inCustody(lease)
	if err != nil || !head.Uses(lease.Sandbox) {
		return err
	}
	_, err = tx.Append(head, entries(head, *head.hand(lease.Sandbox))...)
	return err
}

// TellUsers appends an event to the log of each session that has a sandbox as a hand, and is not archived.
func (s *Store) TellUsers(ctx context.Context, box Sandbox, event func(wire.Hand) session.Entry) error {
	return s.Write(ctx, box.Tenant, func(tx *Tx) error {
		return tx.eachUser(box.ID, func(h *Head, hand wire.Hand) error {
			_, err := tx.Append(h, event(hand))
			return err
		})
	})
}

// ErrNoSaver means that a sandbox may have processes, and no node is there to save it.
var ErrNoSaver = errors.New("the node that has the sandbox is not running")

// SaveSandboxes asks the nodes that run a session's own sandboxes to save them, and returns
// once they have tried. A sandboxID, if given, selects one sandbox. A failed save is
// reported in the session's log.
func (s *Store) SaveSandboxes(ctx context.Context, tenant, sessionID, sandboxID string) error {
	own, err := s.View(ctx, tenant).column(`SELECT b.id FROM hands h JOIN sandboxes b ON b.id = h.sandbox_id
		WHERE h.session_id = $1 AND h.workspace_id = $2 AND b.owner_id = $1 AND $3 IN ('', b.id) AND `+saveable+` ORDER BY b.id`, sessionID, tenant, sandboxID)
	if len(own) == 0 || err != nil {
		return err
	}
	tickets := map[string]int64{}
	err = s.Write(ctx, tenant, func(tx *Tx) error {
		tx.onCommit = append(tx.onCommit, func() { tx.feed.broadcast(Notice{SaveWanted: true}) })
		for _, id := range own {
			var ticket int64
			err := tx.row(`UPDATE sandboxes SET saves_wanted = saves_wanted + 1 WHERE id = $1 RETURNING saves_wanted`, id).scan(&ticket)
			if err != nil && !errors.Is(err, ErrNotFound) {
				return err
			}
			tickets[id] = ticket
		}
		return nil
	})
	if err != nil {
		return err
	}
	for id, ticket := range tickets {
		err = errors.Join(err, s.awaitSave(ctx, id, ticket))
	}
	return err
}

// awaitSave waits for the save with a ticket. It also returns once the sandbox has stopped,
// because a sandbox is saved before it stops.
func (s *Store) awaitSave(ctx context.Context, sandboxID string, ticket int64) error {
	const firstPause, longestPause = 2 * time.Millisecond, 200 * time.Millisecond
	for wait := firstPause; ; wait = min(wait*3/2, longestPause) {
		var node string
		var served bool
		err := s.View(ctx, "").row(`SELECT node, node IN (SELECT id FROM nodes WHERE brains AND `+running+`)
			FROM sandboxes WHERE id = $1 AND live AND saves_served < $2`, sandboxID, ticket).scan(&node, &served)
		if node == s.node.id {
			served = s.node.brains
		}
		switch {
		case errors.Is(err, ErrNotFound):
			return nil
		case err != nil:
			return err
		case !served:
			return ErrNoSaver
		case !pause(ctx, wait):
			return ctx.Err()
		}
	}
}

// WantedSaves returns the latest ticket, by sandbox id, for each of this node's sandboxes
// that a request is waiting to have saved.
func (s *Store) WantedSaves(ctx context.Context) (map[string]int64, error) {
	tickets := map[string]int64{}
	query := `SELECT id, saves_wanted FROM sandboxes WHERE live AND node = $1 AND saves_served < saves_wanted`
	err := s.View(ctx, "").each(query, []any{s.node.id}, func(rows *sql.Rows) error {
		var id string
		var ticket int64
		err := rows.Scan(&id, &ticket)
		tickets[id] = ticket
		return err
	})
	return tickets, err
}

// ServedSave records the end of a save that began after the ticket was given out.
func (s *Store) ServedSave(ctx context.Context, sandboxID string, ticket int64) error {
	return s.exec(ctx, `UPDATE sandboxes SET saves_served = $2 WHERE id = $1 AND saves_served < $2`, sandboxID, ticket)
}
