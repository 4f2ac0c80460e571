package api

import (
	"crypto/rand"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/wakeful/wakeful/internal/format/framed"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/server/previews"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/service/sessions"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

const (
	maxPreviews        = 32 // of one session, that still work
	defaultPreviewLife = 8 * time.Hour
)

// portRoutes are the ways to a server inside a sandbox.
func (a *api) portRoutes() map[string]handler {
	return map[string]handler{
		"POST /wakeful/v1/sessions/{id}/hands/{name}/previews":    withoutReceipt(a.createPreview),
		"GET /wakeful/v1/sessions/{id}/previews":                  read(listPreviews),
		"DELETE /wakeful/v1/sessions/{id}/previews/{preview}":     changeAt(revokePreview),
		"GET /wakeful/v1/sessions/{id}/hands/{name}/ports/{port}": forCommandKeys(a.forwardPort),
	}
}

// createPreview starts no sandbox. The first visit does.
func (a *api) createPreview(r *request, in *wire.CreatePortPreview) (*wire.CreatedPortPreview, error) {
	domain, ok := a.PreviewDomain.For(r.Request)
	if !ok {
		return nil, refusal.Invalid("previews need a domain when the server is reached from another machine; " +
			"start it with --preview-domain, or use `wakeful sessions forward`")
	}
	life := defaultPreviewLife
	if in.ExpiresIn != nil {
		life = time.Duration(*in.ExpiresIn) * time.Second
	}
	now := resource.Now()
	token := rand.Text()
	preview := wire.PortPreview{
		Type:      "preview",
		ID:        ids.At(previews.IDPrefix, now.Time),
		SessionID: r.id(),
		Hand:      r.PathValue("name"),
		Port:      in.Port,
		KeyID:     r.caller().ID,
		CreatedAt: now,
		ExpiresAt: wire.Time{Time: now.Add(life)},
	}
	err := a.Store.Write(r.Context(), r.tenant, func(tx *store.Tx) error {
		if _, err := sessions.ReachableSandbox(tx.View, preview.SessionID, preview.Hand); err != nil {
			return err
		}
		others, err := tx.Previews(preview.SessionID)
		if err != nil {
			return err
		}
		if len(others) >= maxPreviews {
			return refusal.Invalid("session %s is at its limit of %d previews; revoke one first", preview.SessionID, maxPreviews)
		}
		return tx.AddPreview(&preview, token)
	})
	if err != nil {
		return nil, err
	}
	a.Log.Info("created a preview", "preview", preview.ID, "session", preview.SessionID, "port", preview.Port, "by", preview.KeyID)
	return &wire.CreatedPortPreview{PortPreview: preview, URL: domain.URL(preview.ID, token)}, nil
}

func listPreviews(r *request, q *query) (page wire.Page[wire.PortPreview], err error) {
	if err := q.done(); err != nil {
		return page, err
	}
	if _, err := r.head(); err != nil {
		return page, err
	}
	found, err := r.view().Previews(r.id())
	page.Data = []wire.PortPreview{}
	for _, preview := range found {
		page.Data = append(page.Data, preview.PortPreview)
	}
	return page, err
}

func revokePreview(tx *store.Tx, r *request, _ *noBody) (map[string]string, error) {
	if _, err := sessions.Head(tx.View, r.id()); err != nil {
		return nil, err
	}
	id := r.PathValue("preview")
	err := tx.RevokePreview(r.id(), id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, refusal.Missing("preview", id)
	}
	return map[string]string{"type": "preview_deleted", "id": id}, err
}

// forwardPort serves one TCP connection as a WebSocket.
func (a *api) forwardPort(w http.ResponseWriter, r *request) error {
	port, err := strconv.ParseUint(r.PathValue("port"), 10, 16)
	if err != nil || port == 0 {
		return refusal.Invalid("%s is not a port; give a number from 1 to 65535", wire.Quote(r.PathValue("port")))
	}
	if err := parseQuery(r).done(); err != nil {
		return err
	}
	if _, err := sessions.ReachableSandbox(r.view(), r.id(), r.PathValue("name")); err != nil {
		return err
	}
	if err := checkUpgrade(r); err != nil {
		return err
	}
	stream, err := a.openGuestStream(r, guest.ServicePort, guest.PortParams{Port: uint16(port)})
	if err != nil {
		return err
	}
	defer stream.Close()
	a.serveSocket(w, r, framed.Over(stream))
	return nil
}
