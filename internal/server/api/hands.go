package api

import (
	"github.com/wakeful/wakeful/internal/service/sessions"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

func (a *api) handRoutes() map[string]handler {
	return map[string]handler{
		"POST /wakeful/v1/sessions/{id}/hands":                change(a.Hands.Attach),
		"GET /wakeful/v1/sessions/{id}/hands":                 read(listHands),
		"DELETE /wakeful/v1/sessions/{id}/hands/{name}":       changeAfter(saveBeforeDetach, a.detachHand),
		"POST /wakeful/v1/sessions/{id}/hands/{name}/execute": a.execute,
		"GET /wakeful/v1/sessions/{id}/executions":            read(listExecutions),
	}
}

func listHands(r *request, q *query) (page wire.Page[*wire.SessionHand], err error) {
	if err := q.done(); err != nil {
		return page, err
	}
	head, err := r.head()
	if err != nil {
		return page, err
	}
	for _, hand := range head.State.Hands {
		shown, err := sessions.ShowHand(r.view(), head, hand)
		if err != nil {
			return page, err
		}
		page.Data = append(page.Data, shown)
	}
	return page, nil
}

func saveBeforeDetach(r *request, _ *noBody) error {
	sessions.SaveBeforeDetach(r.Context(), r.sessionRef(), r.PathValue("name"))
	return nil
}

func (a *api) detachHand(tx *store.Tx, r *request, _ *noBody) (map[string]string, error) {
	name := r.PathValue("name")
	return map[string]string{"type": "hand_detached", "name": name}, a.Hands.Detach(tx, r.id(), name)
}
