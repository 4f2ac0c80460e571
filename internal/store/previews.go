package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
)

// A PortPreview is the stored record of a preview.
type PortPreview struct {
	wire.PortPreview
	Tenant string

	tokenHash string
}

// Accepts reports whether token is the preview's. Comparing hashes reveals nothing by its timing.
func (p *PortPreview) Accepts(token string) bool { return hashKey(token) == p.tokenHash }

// AddPreview stores a preview with only a hash of its token. It also removes the session's
// previews that no longer work, so those need no collector.
func (tx *Tx) AddPreview(p *wire.PortPreview, token string) error {
	err := tx.exec(`DELETE FROM previews WHERE session_id = $1 AND NOT (`+previewWorks+`)`, p.SessionID, time.Now().UnixMicro())
	if err != nil {
		return err
	}
	return tx.exec(`INSERT INTO previews (id, workspace_id, session_id, hand, port, token_hash, key_id, created_at, expires_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		p.ID, tx.tenant, p.SessionID, p.Hand, p.Port, hashKey(token), p.KeyID, p.CreatedAt.UnixMicro(), p.ExpiresAt.UnixMicro())
}

// previewWorks is a condition whose $2 is the time.
const previewWorks = `expires_at > $2 AND EXISTS (SELECT 1 FROM api_keys k WHERE k.id = previews.key_id AND k.revoked_at IS NULL)`

// Previews returns a session's previews that still work, the newest first.
func (v View) Previews(sessionID string) ([]*PortPreview, error) {
	return v.previews(`session_id = $1 AND workspace_id = $3`, sessionID, time.Now().UnixMicro(), v.tenant)
}

// PortPreview returns a preview of any tenant, or [ErrNotFound] if it does not work any more.
func (s *Store) PortPreview(ctx context.Context, id string) (*PortPreview, error) {
	found, err := s.View(ctx, "").previews(`id = $1`, id, time.Now().UnixMicro())
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, ErrNotFound
	}
	return found[0], nil
}

func (v View) previews(condition string, args ...any) (found []*PortPreview, err error) {
	query := `SELECT id, workspace_id, session_id, hand, port, token_hash, key_id, created_at, expires_at
		FROM previews WHERE ` + condition + ` AND ` + previewWorks + ` ORDER BY id DESC`
	err = v.each(query, args, func(rows *sql.Rows) error {
		p := &PortPreview{PortPreview: wire.PortPreview{Type: "preview"}}
		var created, expires int64
		err := rows.Scan(&p.ID, &p.Tenant, &p.SessionID, &p.Hand, &p.Port, &p.tokenHash, &p.KeyID, &created, &expires)
		p.CreatedAt.Time = time.UnixMicro(created)
		p.ExpiresAt.Time = time.UnixMicro(expires)
		found = append(found, p)
		return err
	})
	return found, err
}

// RevokePreview deletes one of a session's previews, or returns [ErrNotFound].
func (tx *Tx) RevokePreview(sessionID, id string) error {
	revoked, err := tx.revokePreviews(sessionID, `id = $3`, id)
	if err == nil && revoked == 0 {
		return ErrNotFound
	}
	return err
}

// revokePreviews deletes those of a session's previews that meet a condition on $3, and
// tells every node.
func (tx *Tx) revokePreviews(sessionID, condition, arg string) (revoked int, err error) {
	ids, err := tx.column(`DELETE FROM previews WHERE session_id = $1 AND workspace_id = $2 AND `+condition+` RETURNING id`, sessionID, tx.tenant, arg)
	for _, id := range ids {
		tx.onCommit = append(tx.onCommit, func() { tx.feed.broadcast(Notice{Revoked: id}) })
	}
	return len(ids), err
}

// revokeHandPreviews revokes the previews of one of a session's hands, or with no name of all.
func (tx *Tx) revokeHandPreviews(sessionID, handName string) error {
	_, err := tx.revokePreviews(sessionID, `$3 IN ('', hand)`, handName)
	return err
}
