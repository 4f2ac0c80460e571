package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// ErrChanged means that the data to replace has changed since its writer read it.
var ErrChanged = errors.New("another writer has changed it")

const (
	unexpired = `(o.expires_at = 0 OR o.expires_at > {now})`
	// expire hides files at once and leaves their blobs to the collector, because the lock on
	// blobs must not be taken after the lock on a session's head.
	expire = `UPDATE files SET expires_at = 1, output = '' WHERE `
)

// AddFile stores a file with one of an upload's contents.
func (tx *Tx) AddFile(f *wire.File, u *Upload, c Content) error {
	output := c.Path
	scope := cmp.Or(f.Scope, &wire.FileScope{}).ID
	var expires int64
	if f.ExpiresAt != nil {
		expires = f.ExpiresAt.UnixMicro()
	}
	c.Path = ""
	f.Type = "file"
	f.Size = c.Size
	if err := tx.keepContents(u, f.ID, c); err != nil {
		return err
	}
	return tx.exec(`INSERT INTO files (workspace_id, id, scope_id, output, size, expires_at, doc) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		tx.tenant, f.ID, scope, output, f.Size, expires, string(wire.JSON(f)))
}

// MountFile gives a session a copy of a file under a new id, or returns [ErrNotFound].
// The two share their bytes. It must come before the session's head is read.
func (tx *Tx) MountFile(sessionID, fromID, toID string) error {
	if err := tx.lockBlobs(); err != nil {
		return err
	}
	f, content, err := tx.File(fromID)
	if err != nil {
		return err
	}
	f.ID = toID
	f.CreatedAt = wire.Time{Time: ids.Now()}
	f.ExpiresAt = nil
	f.Scope = &wire.FileScope{Type: "session", ID: sessionID}
	f.Downloadable = false
	return tx.AddFile(f, nil, content)
}

// File returns a file and its content, or [ErrNotFound].
func (v View) File(id string) (*wire.File, Content, error) {
	files, _, err := v.Files(Range{Limit: 1}, "", id)
	if len(files) == 0 {
		return nil, Content{}, cmp.Or(err, ErrNotFound)
	}
	contents, err := v.Contents(id)
	if len(contents) == 0 {
		return nil, Content{}, cmp.Or(err, ErrNotFound)
	}
	return files[0], contents[0], err
}

// Files returns the files in a range, and whether there are more. A sessionID or fileIDs, if
// given, narrow the list.
func (v View) Files(r Range, sessionID string, fileIDs ...string) (list []*wire.File, more bool, err error) {
	var c clause
	c.and("o.workspace_id = ? AND "+unexpired, v.tenant)
	c.and(notTrashed("o.scope_id"))
	r.bound(&c)
	c.andIf(sessionID != "", "o.scope_id = ?", sessionID)
	c.andIn("o.id", fileIDs)
	return decoded[wire.File](v, `SELECT doc FROM files o`, &c, r)
}

// DeleteFile removes a file and, if it is an output, its earlier versions.
func (tx *Tx) DeleteFile(id string) error {
	if err := tx.dropReceipts(id); err != nil {
		return err
	}
	if err := tx.dropPastOutputs(id); err != nil {
		return err
	}
	return tx.exec(expire+`workspace_id = $1 AND id = $2`, tx.tenant, id)
}

const outputs = `files o JOIN contents c ON c.workspace_id = o.workspace_id AND c.owner_id = o.id WHERE o.workspace_id = $1 AND o.scope_id = $2 AND o.output <> ''`

// Outputs returns what lies in a session's outputs folder.
func (v View) Outputs(sessionID string) ([]Content, error) {
	return v.contents(`o.output`, outputs, sessionID)
}

// OutputsStamp returns a value that changes whenever the result of [View.Outputs] does. It
// is empty if there are no outputs.
func (v View) OutputsStamp(sessionID string) (string, error) {
	var count int
	var newest sql.NullString
	err := v.row(`SELECT count(*), max(id) FROM files WHERE scope_id = $1 AND output <> ''`, sessionID).scan(&count, &newest)
	if count == 0 {
		return "", err
	}
	return fmt.Sprint(count, newest.String), err
}

// An Output is a change in a session's outputs folder.
type Output struct {
	Was     string     // the hash of what is replaced, or empty for nothing
	File    *wire.File // nil to remove only
	Upload  *Upload
	Content Content // with the path

	MaxFiles, MaxBytes int64 // of the folder
}

// SwapOutput changes an output of the session that owns a lease's sandbox. It fails with
// [ErrChanged], or with a [wire.FieldError] if the folder is full.
func (s *Store) SwapOutput(ctx context.Context, lease Lease, o Output) error {
	return s.writeRetrying(ctx, lease.Tenant, func(tx *Tx) error {
		if err := tx.lockBlobs(); err != nil {
			return err
		}
		if err := tx.checkLease(lease); err != nil {
			return err
		}
		box, err := tx.sandbox(lease.Sandbox)
		if err != nil {
			return err
		}
		var present string
		err = tx.row(`SELECT c.sha256 FROM `+outputs+` AND o.output = $3`, tx.tenant, box.Owner, o.Content.Path).scan(&present)
		switch {
		case err != nil && !errors.Is(err, ErrNotFound):
			return err
		case present == o.Content.SHA256:
			return nil
		case present != o.Was:
			return ErrChanged
		}
		now, err := tx.logTime(box.Owner)
		if err != nil {
			return err
		}
		if err := tx.replaceOutput(box.Owner, o.Content.Path, now); err != nil || o.File == nil {
			return err
		}
		var files, bytes int64
		err = tx.row(`SELECT count(*), CAST(coalesce(sum(size), 0) AS BIGINT) FROM files WHERE scope_id = $1 AND output <> ''`, box.Owner).scan(&files, &bytes)
		if err != nil {
			return err
		} else if files >= o.MaxFiles || bytes+o.Content.Size > o.MaxBytes {
			return wire.Invalid("", "the outputs are at their limit of %d files or %d MiB", o.MaxFiles, o.MaxBytes>>20)
		}
		o.File.Scope = &wire.FileScope{Type: "session", ID: box.Owner}
		if err := tx.AddFile(o.File, o.Upload, o.Content); err != nil {
			return err
		}
		return tx.exec(`UPDATE files SET written_after = $3 WHERE workspace_id = $1 AND id = $2`, tx.tenant, o.File.ID, now)
	})
}

func (s *Store) collectFiles(ctx context.Context) error {
	const expired = `SELECT workspace_id, id FROM files WHERE expires_at > 0 AND expires_at <= {now} LIMIT $1`
	return s.collectEach(ctx, expired, filesPerStep, (*Tx).dropFiles)
}

func (tx *Tx) dropFiles(ids []string) error {
	for _, id := range ids {
		if err := tx.dropContents(id); err != nil {
			return err
		}
		if err := tx.exec(`DELETE FROM files WHERE workspace_id = $1 AND id = $2`, tx.tenant, id); err != nil {
			return err
		}
	}
	return nil
}
