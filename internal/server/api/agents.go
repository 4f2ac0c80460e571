package api

import (
	"math"

	"github.com/wakeful/wakeful/internal/service/agents"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

func (a *api) agentRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/agents":              creating(a.Agents.Create),
		"GET /v1/agents":               listingByDate(store.Agents, 100),
		"GET /v1/agents/{id}":          read(getAgent),
		"POST /v1/agents/{id}":         change(a.Agents.Update),
		"POST /v1/agents/{id}/archive": acting(a.Agents.Archive),
		"GET /v1/agents/{id}/versions": read(listAgentVersions),
	}
}

func getAgent(r *request, q *query) (*wire.Agent, error) {
	version := q.number("version", 0, math.MaxInt32)
	if err := q.done(); err != nil {
		return nil, err
	}
	return agents.AtVersion(r.view(), r.id(), version)
}

func listAgentVersions(r *request, q *query) (wire.Page[*wire.Agent], error) {
	latest, err := agents.Kind.Get(r.view(), r.id())
	if err != nil {
		return wire.Page[*wire.Agent]{}, err
	}
	within := store.Range{After: store.VersionID(latest.ID, 0), Before: store.VersionID(latest.ID, latest.Version+1)}
	page, err := list(r, q, store.AgentVersions, within, 100)
	for _, version := range page.Data {
		version.ArchivedAt = latest.ArchivedAt
	}
	return page, err
}
