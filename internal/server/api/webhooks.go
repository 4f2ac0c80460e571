package api

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

// maxEndpoints is for one workspace.
const maxEndpoints = 32

// webhookRoutes are for admins, since an endpoint outlives the key that made it and its URL may hold a token.
func (a *api) webhookRoutes() map[string]handler {
	routes := map[string]handler{
		"POST /v1/organizations/webhooks":                                unreceipted(a.createEndpoint),
		"GET /v1/organizations/webhooks":                                 read(listEndpoints),
		"GET /v1/organizations/webhooks/{id}":                            read(getEndpoint),
		"POST /v1/organizations/webhooks/{id}":                           changeAfter(a.prepareEndpoint, updateEndpoint),
		"DELETE /v1/organizations/webhooks/{id}":                         change(deleteEndpoint),
		"POST /v1/organizations/webhooks/{id}/regenerate_signing_secret": unreceipted(a.regenerateSecret),

		"GET /wakeful/v1/webhooks/{id}/deliveries":                    read(listDeliveries),
		"POST /wakeful/v1/webhooks/{id}/deliveries/{delivery}/resend": changeAt(resend),
	}
	for pattern, h := range routes {
		routes[pattern] = forAdmins(h)
	}
	return routes
}

func (a *api) createEndpoint(r *request, in *wire.CreateEndpoint) (*wire.NewEndpoint, error) {
	if err := a.prepareEndpoint(r, &wire.UpdateEndpoint{URL: in.URL}); err != nil {
		return nil, err
	}
	at := now()
	e := &wire.NewEndpoint{Endpoint: in.Endpoint(ids.At("whe", at.Time), at), SigningSecret: newSigningSecret()}
	return e, a.Store.Write(r.Context(), r.workspace, func(tx *store.Tx) error {
		if full, err := store.Endpoints.Full(tx, maxEndpoints); err != nil || full {
			return cmp.Or(err, invalid("the workspace is at its limit of %d webhook endpoints; delete one", maxEndpoints))
		}
		if err := tx.PutEndpoint(e.Endpoint); err != nil {
			return err
		}
		return a.Vault.Put(tx, e.ID, e.ID, e.Secret)
	})
}

func newSigningSecret() wire.SigningSecret {
	key := make([]byte, 32)
	rand.Read(key)
	return wire.SigningSecret{Secret: "whsec_" + base64.StdEncoding.EncodeToString(key)}
}

// prepareEndpoint only spares its owner a wait: the guard judges each delivery anew.
func (a *api) prepareEndpoint(r *request, in *wire.UpdateEndpoint) error {
	if in.URL != "" {
		if err := a.CheckWebhook(r.Context(), r.workspace, in.URL); err != nil {
			return wire.Invalid("url", "%.500v", err)
		}
	}
	return nil
}

func updateEndpoint(tx *store.Tx, r *request, in *wire.UpdateEndpoint) (*wire.Endpoint, error) {
	e, err := get(tx.View, store.Endpoints, r.id())
	if err != nil {
		return nil, err
	}
	in.Apply(e)
	e.UpdatedAt = now()
	return e, tx.PutEndpoint(e)
}

func (a *api) regenerateSecret(r *request, _ *noBody) (wire.SigningSecret, error) {
	fresh := newSigningSecret()
	return fresh, a.Store.Write(r.Context(), r.workspace, func(tx *store.Tx) error {
		if err := tx.Lock(r.id()); err != nil {
			return err
		}
		e, err := get(tx.View, store.Endpoints, r.id())
		if err != nil {
			return err
		}
		return a.Vault.Put(tx, e.ID, e.ID, fresh.Secret)
	})
}

func deleteEndpoint(tx *store.Tx, id string, _ *noBody) (map[string]string, error) {
	if _, err := get(tx.View, store.Endpoints, id); err != nil {
		return nil, err
	}
	return map[string]string{"type": "webhook_endpoint_deleted", "id": id, "webhook_endpoint_id": id}, tx.DeleteEndpoint(id)
}

func getEndpoint(r *request, q *query) (*wire.Endpoint, error) {
	e, err := get(r.view(), store.Endpoints, r.id())
	return e, cmp.Or(q.done(), err)
}

// endpointPage is in the API's older form, whose cursors are ids.
type endpointPage struct {
	Data    []*wire.Endpoint `json:"data"`
	HasMore bool             `json:"has_more"`
	FirstID *string          `json:"first_id"`
	LastID  *string          `json:"last_id"`
}

func listEndpoints(r *request, q *query) (page endpointPage, err error) {
	if q.values.Get("limit") == "0" { // which stands for the default here
		q.take("limit")
	}
	within := store.Range{After: q.text("after_id"), Before: q.text("before_id"), Desc: q.oneOf("order", "asc", "desc") != "asc", Limit: q.number("limit", 20, 100)}
	if within.Desc {
		within.After, within.Before = within.Before, within.After
	}
	if err := q.done(); err != nil {
		return page, err
	}
	found, more, err := store.Endpoints.List(r.view(), within)
	page.Data = append([]*wire.Endpoint{}, found...)
	page.HasMore = more
	if len(found) > 0 {
		page.FirstID = &found[0].ID
		page.LastID = &found[len(found)-1].ID
	}
	return page, err
}

func listDeliveries(r *request, q *query) (wire.Page[*wire.Delivery], error) {
	if _, err := get(r.view(), store.Endpoints, r.id()); err != nil {
		return wire.Page[*wire.Delivery]{}, err
	}
	p, state := pager{q.page("delivery"+r.id(), true), q.number("limit", 20, 1000)}, q.oneOf("state", wire.Pending, wire.Delivered, session.OutcomeFailed)
	return listFrom(q, p, func(d *wire.Delivery) string { return d.ID }, func(page store.Range) ([]*wire.Delivery, bool, error) {
		return r.view().Deliveries(page, r.id(), state)
	}, store.Range{})
}

func resend(tx *store.Tx, r *request, _ *noBody) (*wire.Delivery, error) {
	e, err := get(tx.View, store.Endpoints, r.id())
	if err != nil {
		return nil, err
	}
	if e.State != wire.Enabled {
		return nil, invalid("webhook endpoint %s is disabled; enable it first", e.ID)
	}
	d, err := tx.Resend(e.ID, r.PathValue("delivery"))
	return d, orMissing(err, "delivery to this endpoint", r.PathValue("delivery"))
}
