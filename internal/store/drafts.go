package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// rowsPerWrite bounds a draft's transactions, so that it holds up no session.
const rowsPerWrite = 256

// A Draft is a session that one request writes in many small transactions. It is invisible
// until [Tx.Publish]. If an error or a crash keeps it from being published, [Store.Collect]
// removes all of it.
type Draft struct {
	view    View
	head    Head
	pending []session.Entry
	size    int // the bytes in pending
}

// Draft begins a draft of the session with this id. The caller must always call Close.
func (s *Store) Draft(ctx context.Context, tenant, sessionID string) (*Draft, error) {
	d := &Draft{view: s.View(ctx, tenant), head: Head{ID: sessionID, sandboxID: SandboxID(sessionID)}}
	s.drafting.Store(sessionID, nil)
	if err := s.exec(ctx, `INSERT INTO drafts (id, workspace_id, life) VALUES ($1, $2, $3)`, sessionID, tenant, s.node.life); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close gives the draft up, unless it has been published.
func (d *Draft) Close() { d.view.store.drafting.Delete(d.head.ID) }

func (d *Draft) write(fn func(*Tx) error) error {
	if err := d.view.ctx.Err(); err != nil {
		return err
	}
	return d.view.store.Write(d.view.ctx, d.view.tenant, func(tx *Tx) error {
		if err := tx.lockDraft(d); err != nil {
			return err
		}
		return fn(tx)
	})
}

var errDraftLost = errors.New("this node was taken for dead while it served the request; repeat it")

// lockDraft checks that this node still owns a draft, and locks it until the transaction
// ends. So it also waits for a [Tx.Publish] whose commit is in doubt.
func (tx *Tx) lockDraft(d *Draft) error {
	err := tx.row(`SELECT id FROM drafts WHERE id = $1 AND life = $2 {for update}`, d.head.ID, tx.store.node.life).scan(new(string))
	if errors.Is(err, ErrNotFound) {
		return errDraftLost
	}
	return err
}

// State returns the fold of the entries so far.
func (d *Draft) State() *projection.State { return &d.head.State }

// Add appends an entry. An entry that already has a time keeps its time and its id.
func (d *Draft) Add(e session.Entry) error {
	if e.Time.IsZero() {
		e = Stamp(e, d.head.Seq, d.head.State.Updated)
	}
	e.Seq = d.head.Seq + 1
	e.Time = e.Time.UTC().Truncate(time.Microsecond)
	if err := checkEntry(e); err != nil {
		return fmt.Errorf("%w: %w", ErrBadEntry, err)
	}
	if e.Time.Before(d.head.State.Updated) {
		return fmt.Errorf("%w: %s is older than the entry before it", ErrBadEntry, e.ID)
	}
	d.head.Seq = e.Seq
	d.head.State.Apply(e)
	d.pending = append(d.pending, e)
	d.size += len(e.Body) + len(e.Private)
	if len(d.pending) < rowsPerWrite && d.size < bytesPerWrite {
		return nil
	}
	return d.flush()
}

func (d *Draft) flush() error {
	if err := d.view.Admit(Need{Size: Bulk}); err != nil {
		return err
	}
	batch := d.pending
	d.pending = nil
	d.size = 0
	return d.write(func(tx *Tx) error {
		for _, e := range batch {
			if err := tx.insert(d.head.ID, e); err != nil {
				return err
			}
		}
		return nil
	})
}

// Finish writes the pending entries, and releases the blobs that no checkpoint refers to.
// Only [Tx.Publish] may follow.
func (d *Draft) Finish() error {
	if err := d.flush(); err != nil {
		return err
	}
	return d.drain(dropPins)
}

// Publish makes a finished draft a session, with no work for a brain.
func (tx *Tx) Publish(d *Draft, s *wire.Session) (*Head, error) {
	if err := tx.lockDraft(d); err != nil {
		return nil, err
	}
	if err := tx.insertSession(s); err != nil {
		return nil, err
	}
	if err := tx.exec(`DELETE FROM drafts WHERE id = $1`, s.ID); err != nil {
		return nil, err
	}
	head := d.head
	return &head, tx.append(&head, nil)
}

// collectDrafts removes the drafts of dead processes, and this process's closed drafts.
func (s *Store) collectDrafts(ctx context.Context) error {
	const abandoned = `(life = $2 OR life NOT IN ` + lives + `)`
	var drafts []*Draft
	err := s.View(ctx, "").each(`SELECT id, workspace_id FROM drafts WHERE `+abandoned, []any{s.node.id, s.node.life}, func(rows *sql.Rows) error {
		var id, tenant string
		err := rows.Scan(&id, &tenant)
		if _, open := s.drafting.Load(id); !open {
			drafts = append(drafts, &Draft{view: s.View(ctx, tenant), head: Head{ID: id, sandboxID: SandboxID(id)}})
		}
		return err
	})
	for _, d := range drafts {
		if err == nil {
			err = s.exec(ctx, `UPDATE drafts SET life = $2 WHERE id = $3 AND `+abandoned, s.node.id, s.node.life, d.head.ID)
		}
		if err == nil {
			err = d.drain(dropRoots, dropHiddenFiles, dropPins, dropLog)
		}
	}
	return err
}

// A step removes a bounded number of a draft's rows, and returns how many.
type step func(*Tx, *Head) (int64, error)

// drain repeats each step until it removes nothing. It stops early if the draft is gone.
func (d *Draft) drain(steps ...step) error {
	for len(steps) > 0 {
		var removed int64
		err := d.write(func(tx *Tx) (err error) {
			removed, err = steps[0](tx, &d.head)
			return err
		})
		if errors.Is(err, errDraftLost) {
			return nil
		}
		if err != nil {
			return err
		}
		if removed == 0 {
			steps = steps[1:]
		}
	}
	return nil
}

// dropLog moves a draft's entries to the trash, and deletes the draft.
func dropLog(tx *Tx, h *Head) (int64, error) {
	if err := tx.trash(h.ID); err != nil {
		return 0, err
	}
	return dropDraft(tx, h)
}

func dropDraft(tx *Tx, h *Head) (int64, error) {
	return tx.changes(`DELETE FROM drafts WHERE id = $1`, h.ID)
}
