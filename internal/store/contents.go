package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"io"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// ErrTooLarge means that an upload went past its limit.
var ErrTooLarge = errors.New("it is over the size limit")

// A Content is the bytes of one file.
type Content struct {
	Path       string // within its owner, if that has several
	SHA256     string
	Size       int64
	Executable bool

	root blob.Hash // the only chunk, or the top index node above the chunks
}

// An Upload stores contents of any size in constant memory. Contents that no transaction
// keeps are removed, also after an error or a crash.
type Upload struct {
	view    View
	draft   *Draft // holds what did not fit in pending
	pending []packed
	size    int
}

// Upload begins an upload. The caller must always call Close.
func (s *Store) Upload(ctx context.Context, tenant string) *Upload {
	return &Upload{view: s.View(ctx, tenant)}
}

// Add reads r to its end, or fails with [ErrTooLarge].
func (u *Upload) Add(r io.Reader, limit int64) (c Content, err error) {
	index := blob.Indexer{Put: func(_ int, links []blob.Hash) (blob.Hash, error) {
		node := blob.Blob{Links: links}
		h := node.Hash()
		return h, u.put(h, node)
	}}
	splitter := blob.NewSplitter(nil, func(h blob.Hash, chunk []byte) error {
		if err := u.put(h, blob.Blob{Data: chunk}); err != nil {
			return err
		}
		return index.Add(h, h.Rank())
	})
	sum := sha256.New()
	c.Size, err = io.Copy(io.MultiWriter(sum, splitter), io.LimitReader(r, limit+1))
	if err != nil {
		return c, err
	}
	if c.Size > limit {
		return c, ErrTooLarge
	}
	if err := splitter.Flush(); err != nil {
		return c, err
	}
	if c.Size == 0 {
		c.root = blob.Blob{}.Hash()
		err = u.put(c.root, blob.Blob{})
	} else {
		c.root, err = index.Finish()
	}
	if err != nil {
		return c, err
	}
	c.SHA256 = hex.EncodeToString(sum.Sum(nil))
	return c, u.view.store.offload(u.view.ctx, u.view.tenant, u.pending) // the transaction that keeps them must not wait
}

func (u *Upload) put(h blob.Hash, b blob.Blob) (err error) {
	if u.size >= bytesPerWrite || len(u.pending) >= blobsPerWrite || len(b.Links) > 0 && u.size+len(b.Links)*bytesPerLink > bytesPerWrite {
		if u.draft == nil {
			u.draft, err = u.view.store.Draft(u.view.ctx, u.view.tenant, ids.New("upload"))
		}
		if err == nil {
			err = u.draft.put(u.pending)
		}
		u.pending = nil
		u.size = 0
	}
	p := packHashed(h, b)
	u.pending = append(u.pending, p)
	u.size += len(b.Data) + len(b.Links)*bytesPerLink
	return err
}

// Close releases the contents that no transaction has kept.
func (u *Upload) Close() {
	if u.draft != nil {
		u.draft.view.ctx = context.WithoutCancel(u.view.ctx)
		_ = u.draft.drain(dropPins, dropDraft) // or else the collector does it
		u.draft.Close()
	}
}

// keepContents gives contents to an owner. They come from the upload u or, if u is nil, are
// shared with another owner.
func (tx *Tx) keepContents(u *Upload, owner string, contents ...Content) error {
	if err := tx.lockBlobs(); err != nil {
		return err
	}
	if u != nil {
		if err := tx.admitBlobs(); err != nil {
			return err
		}
		for _, p := range u.pending {
			if err := tx.putBlob(p, ""); err != nil {
				return err
			}
		}
	}
	for _, c := range contents {
		if err := tx.link(c.root[:], +1); err != nil {
			return err
		}
		err := tx.exec(`INSERT INTO contents (workspace_id, owner_id, path, root, sha256, size, executable) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
			tx.tenant, owner, c.Path, c.root[:], c.SHA256, c.Size, c.Executable)
		if err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) dropContents(owner string) error {
	if err := tx.lockBlobs(); err != nil {
		return err
	}
	tx.erase()
	roots, err := tx.column(`DELETE FROM contents WHERE workspace_id = $1 AND owner_id = $2 RETURNING root`, tx.tenant, owner)
	for _, root := range roots {
		if err == nil {
			err = tx.link([]byte(root), -1)
		}
	}
	return err
}

// Contents returns the contents of a file or of a skill's version, sorted by path.
func (v View) Contents(owner string) ([]Content, error) {
	return v.contents(`c.path`, `contents c WHERE c.workspace_id = $1 AND c.owner_id = $2 AND `+notTrashed("$2"), owner)
}

func (v View) contents(path, from, owner string) (list []Content, err error) {
	query := `SELECT ` + path + `, c.root, c.sha256, c.size, c.executable FROM ` + from + ` ORDER BY 1`
	err = v.each(query, []any{v.tenant, owner}, func(rows *sql.Rows) error {
		var c Content
		var root []byte
		err := rows.Scan(&c.Path, &root, &c.SHA256, &c.Size, &c.Executable)
		c.root = toHash(root)
		list = append(list, c)
		return err
	})
	return list, err
}
