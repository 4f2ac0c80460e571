package api

import (
	"github.com/wakeful/wakeful/internal/service/webhook"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// webhookRoutes are for admins, since an endpoint outlives the key that made it and its URL may hold a token.
func (a *api) webhookRoutes() map[string]handler {
	routes := map[string]handler{
		"POST /v1/organizations/webhooks":                                withoutReceipt(a.createEndpoint),
		"GET /v1/organizations/webhooks":                                 read(listEndpoints),
		"GET /v1/organizations/webhooks/{id}":                            getting(webhook.Kind.Get),
		"POST /v1/organizations/webhooks/{id}":                           changeAfter(a.checkEndpoint, updateEndpoint),
		"DELETE /v1/organizations/webhooks/{id}":                         deleting(webhook.Kind.Delete, "webhook_endpoint", "webhook_endpoint_id"),
		"POST /v1/organizations/webhooks/{id}/regenerate_signing_secret": withoutReceipt(a.regenerateSecret),

		"GET /wakeful/v1/webhooks/{id}/deliveries":                    read(listDeliveries),
		"POST /wakeful/v1/webhooks/{id}/deliveries/{delivery}/resend": changeAt(resend),
	}
	for pattern, h := range routes {
		routes[pattern] = forAdmins(h)
	}
	return routes
}

func (a *api) createEndpoint(r *request, in *wire.CreateEndpoint) (*wire.NewEndpoint, error) {
	return a.Endpoints.Create(r.Context(), r.tenant, in)
}

func (a *api) checkEndpoint(r *request, in *wire.UpdateEndpoint) error {
	return a.Endpoints.CheckURL(r.Context(), r.tenant, in.URL)
}

func updateEndpoint(tx *store.Tx, r *request, in *wire.UpdateEndpoint) (*wire.Endpoint, error) {
	return webhook.UpdateEndpoint(tx, r.id(), in)
}

func (a *api) regenerateSecret(r *request, _ *noBody) (wire.SigningSecret, error) {
	return a.Endpoints.RegenerateSecret(r.Context(), r.tenant, r.id())
}

func resend(tx *store.Tx, r *request, _ *noBody) (*wire.Delivery, error) {
	return webhook.Resend(tx, r.id(), r.PathValue("delivery"))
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
	if _, err := webhook.Kind.Get(r.view(), r.id()); err != nil {
		return wire.Page[*wire.Delivery]{}, err
	}
	p := pager{q.page("delivery"+r.id(), true), q.number("limit", 20, 1000)}
	state := q.oneOf("state", wire.Pending, wire.Delivered, wire.DeliveryFailed)
	return listFrom(q, p, func(d *wire.Delivery) string { return d.ID }, func(page store.Range) ([]*wire.Delivery, bool, error) {
		return r.view().Deliveries(page, r.id(), state)
	}, store.Range{})
}
