package api

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// creator returns the creator to record for a session that this request starts. The client's
// name is stored as a hash, so that its length and bytes need no limits.
func (r *request) creator() store.Creator {
	creator := store.Creator{KeyID: r.caller().ID}
	if name := r.Header.Get(wire.ClientHeader); name != "" {
		sum := sha256.Sum256([]byte(name))
		creator.Client = hex.EncodeToString(sum[:16])
	}
	return creator
}

// listOwnSessions lists the sessions that the caller started, the newest first.
func listOwnSessions(r *request, q *query) (wire.Page[*wire.Session], error) {
	p := pager{q.page("own", true), q.number("limit", 20, 1000)}
	return listFrom(q, p, func(s *wire.Session) string { return s.ID }, func(page store.Range) ([]*wire.Session, bool, error) {
		return r.view().Sessions(page, store.SessionFilter{Creator: r.creator()})
	}, store.Range{})
}
