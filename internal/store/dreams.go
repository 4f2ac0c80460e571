package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
)

// Dreams is for reading; [Tx.AddDream] and [Tx.PutDream] store one.
var Dreams = Table[wire.Dream]{"dream", func(d *wire.Dream) (string, wire.Dates) {
	return d.ID, wire.Dates{CreatedAt: d.CreatedAt, ArchivedAt: d.ArchivedAt}
}}

// A DreamJob is a dream, with what clients do not see of it.
type DreamJob struct {
	*wire.Dream
	Progress DreamProgress
	Active   bool // it has not ended, or its session has not stopped

	// These are only read.
	Age          time.Duration // since it was created or resumed, by the database's clock
	DeletedInput string        // the id of an input session that has been deleted, if any
}

// DreamProgress says how much of a dream's preparation is done.
type DreamProgress struct {
	SessionID   string `json:"session_id,omitempty"` // chosen ahead, since copied memories name it as their author
	Revision    int64  `json:"revision,omitempty"`   // of the input store, as it is copied
	Copied      int64  `json:"copied,omitempty"`     // the revision up to which the copy is whole
	Transcripts int    `json:"transcripts,omitempty"`
}

// AddDream stores a new dream. The caller must have locked the heads of its input sessions.
func (tx *Tx) AddDream(d *wire.Dream) error {
	if err := Dreams.Put(tx, d); err != nil {
		return err
	}
	for _, sessionID := range d.InputSessionIDs() {
		err := tx.exec(`INSERT INTO dream_inputs (workspace_id, dream_id, session_id, deleted) VALUES ($1, $2, $3, FALSE)`, tx.tenant, d.ID, sessionID)
		if err != nil {
			return err
		}
	}
	tx.NotifyDreams()
	return tx.exec(`INSERT INTO dreams (id, workspace_id, status, active, held_store, clock_start, progress) VALUES ($1, $2, $3, TRUE, $4, {now}, '{}')`,
		d.ID, tx.tenant, d.Status, d.OutputBehavior.StoreID)
}

// NotifyDreams has this node look at its dreams once the transaction has committed.
func (tx *Tx) NotifyDreams() {
	tx.onCommit = append(tx.onCommit, func() { tx.feed.notify(Notice{Dream: true}) })
}

// PutDream stores a changed dream.
func (tx *Tx) PutDream(job *DreamJob) error {
	if err := Dreams.Put(tx, job.Dream); err != nil {
		return err
	}
	if job.Ended() {
		if err := tx.DropHold(job.ID); err != nil {
			return err
		}
	}
	return tx.exec(`UPDATE dreams SET status = $2, active = $3, progress = $4 WHERE id = $1`, job.ID, job.Status, job.Active, string(wire.JSON(job.Progress)))
}

// DreamJob returns a dream, or [ErrNotFound]. Outside a transaction, its parts may be of different moments.
func (v View) DreamJob(id string) (*DreamJob, error) {
	d, err := Dreams.Get(v, id)
	if err != nil {
		return nil, err
	}
	job := &DreamJob{Dream: d}
	var progress []byte
	var micros int64
	err = v.row(`SELECT active, progress, {now} - clock_start,
			coalesce((SELECT min(session_id) FROM dream_inputs WHERE dream_id = $1 AND deleted), '')
		FROM dreams WHERE id = $1`, id).scan(&job.Active, &progress, &micros, &job.DeletedInput)
	if err != nil {
		return nil, err
	}
	job.Age = time.Duration(micros) * time.Microsecond
	return job, json.Unmarshal(progress, &job.Progress)
}

// FindDreams returns the dreams in a range that have one of the statuses, or any if none is given.
func (v View) FindDreams(r Range, statuses []string) (list []*wire.Dream, more bool, err error) {
	c := r.clause(v, Dreams.Kind)
	c.andIn("d.status", statuses)
	return decoded[wire.Dream](v, `SELECT o.doc FROM objects o JOIN dreams d ON d.id = o.id`, c, r)
}

// ActiveDreams returns how many of the tenant's dreams are active, and the id of the one
// that holds a store, if any. Other callers wait for this transaction.
func (tx *Tx) ActiveDreams(storeID string) (count int, holder string, err error) {
	if err := tx.Lock(Dreams.Kind); err != nil {
		return 0, "", err
	}
	err = tx.row(`SELECT count(*), coalesce(min(id) FILTER (WHERE held_store = $2), '') FROM dreams WHERE active AND workspace_id = $1`,
		tx.tenant, storeID).scan(&count, &holder)
	return count, holder, err
}

// A DreamRef names a dream of a tenant.
type DreamRef struct{ Tenant, ID string }

// DueDreams returns the dreams of every tenant that may have a step to take, the oldest first.
func (s *Store) DueDreams(ctx context.Context) (due []DreamRef, err error) {
	const query = `SELECT workspace_id, id FROM dreams WHERE active AND id NOT IN ` + onHold + `
		UNION SELECT workspace_id, dream_id FROM dream_inputs WHERE deleted ORDER BY 2`
	err = s.View(ctx, "").each(query, nil, func(rows *sql.Rows) error {
		var ref DreamRef
		err := rows.Scan(&ref.Tenant, &ref.ID)
		due = append(due, ref)
		return err
	})
	return due, err
}

// markInputDeleted tells the dreams that have read a session of its deletion.
func (tx *Tx) markInputDeleted(sessionID string) error {
	marked, err := tx.changes(`UPDATE dream_inputs SET deleted = TRUE WHERE session_id = $1`, sessionID)
	if marked > 0 {
		tx.NotifyDreams()
	}
	return err
}

// ForgetDreamInputs records that nothing of a dream quotes its input sessions any more.
func (tx *Tx) ForgetDreamInputs(dreamID string) error {
	return tx.exec(`DELETE FROM dream_inputs WHERE dream_id = $1`, dreamID)
}

// AddTranscript keeps an upload's content under a file's id. A session can mount that id,
// but it is no file of the tenant's, so no route lists or serves it.
func (tx *Tx) AddTranscript(fileID string, u *Upload, c Content) error {
	return tx.keepContents(u, fileID, c)
}

// DropTranscript undoes [Tx.AddTranscript]. It must come before any session's head is read.
func (tx *Tx) DropTranscript(fileID string) error { return tx.dropContents(fileID) }

// A PastMemory is the version that a memory had at some revision of its store.
type PastMemory struct {
	VersionID string
	Revision  int64 // that the version made
	Size      int64
}

// MemoriesAt returns the memories that a store had at a revision, the least recently changed first.
func (v View) MemoriesAt(storeID string, revision int64) (list []PastMemory, err error) {
	const query = `SELECT id, seq, coalesce(octet_length(content), 0) FROM memory_versions
		WHERE workspace_id = $1 AND store_id = $2 AND operation <> $4
			AND seq IN (SELECT max(seq) FROM memory_versions WHERE store_id = $2 AND seq <= $3 GROUP BY memory_id)
		ORDER BY seq`
	err = v.each(query, []any{v.tenant, storeID, revision, wire.MemoryDeleted}, func(rows *sql.Rows) error {
		var m PastMemory
		err := rows.Scan(&m.VersionID, &m.Revision, &m.Size)
		list = append(list, m)
		return err
	})
	return list, err
}
