package api

import (
	"net/http"

	"github.com/wakeful/wakeful/internal/service/fork"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

func (a *api) forkRoutes() map[string]handler {
	return map[string]handler{
		"POST /wakeful/v1/sessions/{id}/fork":  a.forkSession,
		"GET /wakeful/v1/sessions/{id}/export": a.exportSession,
		"POST /wakeful/v1/sessions/import":     a.importSession,
	}
}

func (a *api) forkSession(w http.ResponseWriter, r *request) error {
	var in wire.ForkSession
	body, err := decodeBody(w, r, &in)
	if err != nil {
		return err
	}
	key, hash, err := idempotency(r, body, &in)
	if err != nil {
		return err
	}
	if seen, err := hasReceipt(r, key); err != nil {
		return err
	} else if seen {
		return publish[any](w, r, key, hash, nil)
	}
	parent, source, err := a.Forks.OpenSession(r.Context(), r.tenant, r.id(), in.EventID)
	if err != nil {
		return err
	}
	c, err := fork.Begin(r.Context(), r.store, r.tenant, fork.LabelsOf(parent))
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.Fill(source); err != nil {
		return err
	}
	return publish(w, r, key, hash, func(tx *store.Tx) (*copiedSession, error) {
		s, err := a.Forks.Fork(tx, c, parent, &in)
		return showCopy(s, c), err
	})
}

// A copiedSession is the reply to a fork or an import.
type copiedSession struct {
	*wire.Session

	// FilesWarning is set if the copy's files are not exactly those of its last event.
	FilesWarning string `json:"files_warning,omitempty"`
}

func showCopy(s *wire.Session, c *fork.Copy) *copiedSession {
	shown := &copiedSession{Session: s}
	if c.Caveat != "" {
		shown.FilesWarning = "The copy's " + c.Caveat
	}
	return shown
}
