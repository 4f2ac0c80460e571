package api

import (
	"context"
	"math"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/sessions"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

func (a *api) sessionRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/sessions":              changeAfter(a.prepareSession, a.createSession),
		"GET /v1/sessions":               read(listSessions),
		"GET /v1/sessions/{id}":          read(getSession),
		"POST /v1/sessions/{id}":         change(a.Sessions.Update),
		"DELETE /v1/sessions/{id}":       changeAfter(saveFirst(sessions.SaveBeforeDelete), deleteSession),
		"POST /v1/sessions/{id}/archive": changeAfter(saveFirst(sessions.SaveBeforeArchive), archiveSession),

		"POST /v1/sessions/{id}/events":       changeAfter(a.prepareEvents, a.sendEvents),
		"GET /v1/sessions/{id}/events":        read(listEvents),
		"GET /v1/sessions/{id}/events/stream": a.streamEvents,
	}
}

func (a *api) prepareSession(r *request, in *wire.CreateSession) error {
	return a.Content.ForNewSession(r.Context(), r.tenant, in.EnvironmentID, in.Events())
}

func (a *api) createSession(tx *store.Tx, _ *request, in *wire.CreateSession) (*wire.Session, error) {
	return a.Sessions.Create(tx, in, in.Events())
}

func (r *request) sessionRef() sessions.Ref {
	return sessions.Ref{Store: r.store, Tenant: r.tenant, ID: r.id()}
}

func saveFirst(save func(context.Context, sessions.Ref)) func(*request, *noBody) error {
	return func(r *request, _ *noBody) error {
		save(r.Context(), r.sessionRef())
		return nil
	}
}

func archiveSession(tx *store.Tx, r *request, _ *noBody) (*wire.Session, error) {
	return sessions.Archive(tx, r.id())
}

func deleteSession(tx *store.Tx, r *request, _ *noBody) (map[string]string, error) {
	return deleted("session", r.id()), sessions.Delete(tx, r.id())
}

func getSession(r *request, q *query) (*wire.Session, error) {
	if err := q.done(); err != nil {
		return nil, err
	}
	s, err := r.view().Session(r.id())
	if err == nil && r.hasEnvironmentKey() {
		err = numberSkills(r.view(), &s.Agent)
	}
	return s, refusal.OrMissing(err, "session", r.id())
}

type sessionPage struct {
	wire.Page[*wire.Session]
	PrevPage *string `json:"prev_page"`
}

func listSessions(r *request, q *query) (page sessionPage, err error) {
	p := pager{q.page("session", q.oneOf("order", "asc", "desc") != "asc"), q.number("limit", 20, 1000)}
	within := store.Range{IncludeArchived: q.includeArchived()}
	within.Since, within.Until = q.created()
	filter := store.SessionFilter{
		AgentID:       q.text("agent_id"),
		DeploymentID:  q.text("deployment_id"),
		MemoryStoreID: q.text("memory_store_id"),
		AgentVersion:  q.number("agent_version", 0, math.MaxInt32),
		Statuses:      q.list("statuses", "rescheduling", "running", "idle", "terminated"),
	}
	if filter.AgentID == "" {
		filter.AgentVersion = 0 // as the API defines it
	}
	if err := q.done(); err != nil {
		return page, err
	}
	found, more, err := r.view().Sessions(p.rangeFrom(within), filter)
	page.Page, page.PrevPage = paginate(p, found, more, func(s *wire.Session) string { return s.ID })
	return page, err
}
