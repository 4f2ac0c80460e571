package api

import (
	"slices"

	"github.com/wakeful/wakeful/internal/service/sessions"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

func (a *api) resourceRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/sessions/{id}/resources":              change(a.Resources.Add),
		"GET /v1/sessions/{id}/resources":               read(listResources),
		"GET /v1/sessions/{id}/resources/{resource}":    read(getResource),
		"POST /v1/sessions/{id}/resources/{resource}":   changeAt(a.updateResource),
		"DELETE /v1/sessions/{id}/resources/{resource}": changeAt(a.deleteResource),
	}
}

func listResources(r *request, q *query) (page wire.Page[wire.Resource], err error) {
	place := q.page("resource"+r.id(), false)
	limit := q.number("limit", 1000, 1000)
	s, err := getSession(r, q)
	if err != nil {
		return page, err
	}
	next := 1 + slices.IndexFunc(s.Resources, func(resource wire.Resource) bool { return resource.Key() == place.ID })
	page.Data = s.Resources[next:]
	if next == 0 && place.ID != "" {
		// The last one shown has been deleted. Ids grow along the list, so its place is known.
		page.Data = s.Resources[1+lastBefore(s.Resources, place.ID):]
	}
	if len(page.Data) > limit {
		page.Data = page.Data[:limit]
		place.ID = page.Data[limit-1].Key()
		page.NextPage = place.token()
	}
	return page, nil
}

func lastBefore(resources []wire.Resource, id string) int {
	for i, r := range slices.Backward(resources) {
		if r.ID != "" && r.ID < id {
			return i
		}
	}
	return -1
}

func getResource(r *request, q *query) (*wire.Resource, error) {
	s, err := getSession(r, q)
	if err != nil {
		return nil, err
	}
	return sessions.FindResource(s, r.PathValue("resource"))
}

func (a *api) updateResource(tx *store.Tx, r *request, in *wire.UpdateResource) (*wire.Resource, error) {
	return a.Resources.Update(tx, r.id(), r.PathValue("resource"), in)
}

func (a *api) deleteResource(tx *store.Tx, r *request, _ *noBody) (map[string]string, error) {
	id, err := a.Resources.Delete(tx, r.id(), r.PathValue("resource"))
	return deleted("session_resource", id, "session_resource_id"), err
}
