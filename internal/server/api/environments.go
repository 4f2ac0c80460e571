package api

import (
	"github.com/wakeful/wakeful/internal/service/environments"
	"github.com/wakeful/wakeful/internal/store"
)

func (a *api) environmentRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/environments":              creating(a.Environments.Create),
		"GET /v1/environments":               listing(store.Environments, 1000),
		"GET /v1/environments/{id}":          getting(environments.Kind.Get),
		"POST /v1/environments/{id}":         change(a.Environments.Update),
		"DELETE /v1/environments/{id}":       deleting(environments.Kind.Delete, "environment", "environment_id"),
		"POST /v1/environments/{id}/archive": acting(environments.Kind.Archive),
	}
}
