package api

import (
	"github.com/wakeful/wakeful/internal/service/dreams"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

func (a *api) dreamRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/dreams":              creating(a.Dreams.Create),
		"GET /v1/dreams":               read(listDreams),
		"GET /v1/dreams/{id}":          getting(dreams.Get),
		"POST /v1/dreams/{id}/cancel":  acting(a.Dreams.Cancel),
		"POST /v1/dreams/{id}/archive": acting(dreams.Archive),
	}
}

func listDreams(r *request, q *query) (wire.Page[*wire.Dream], error) {
	p := pager{q.page("dream", true), q.number("limit", 20, 100)}
	within := store.Range{IncludeArchived: q.includeArchived()}
	within.Since, within.Until = q.created()
	statuses := q.list("statuses", wire.DreamStatuses...)
	return listFrom(q, p, store.Dreams.ID, func(page store.Range) ([]*wire.Dream, bool, error) {
		return dreams.List(r.view(), page, statuses)
	}, within)
}
