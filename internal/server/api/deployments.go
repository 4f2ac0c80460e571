package api

import (
	"cmp"

	"github.com/wakeful/wakeful/internal/service/deployments"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

func (a *api) deploymentRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/deployments":              changeAfter(a.checkNewDeployment, a.createDeployment),
		"GET /v1/deployments":               read(listDeployments),
		"GET /v1/deployments/{id}":          getting(getDeployment),
		"POST /v1/deployments/{id}":         changeAfter(a.checkDeployment, a.updateDeployment),
		"POST /v1/deployments/{id}/archive": acting(deployments.Kind.Archive),
		"POST /v1/deployments/{id}/pause":   pausing(&wire.PausedReason{Type: "manual"}),
		"POST /v1/deployments/{id}/unpause": pausing(nil),
		"POST /v1/deployments/{id}/run":     changeAfter(a.prepareRun, a.runNow),

		"GET /v1/deployment_runs":      read(listRuns),
		"GET /v1/deployment_runs/{id}": getting(getRun),
	}
}

func (a *api) checkNewDeployment(r *request, in *wire.CreateDeployment) error {
	return a.checkDeployment(r, &in.UpdateDeployment)
}

func (a *api) checkDeployment(r *request, in *wire.UpdateDeployment) error {
	return a.Deployments.Check(r.Context(), r.tenant, in)
}

func (a *api) createDeployment(tx *store.Tx, _ *request, in *wire.CreateDeployment) (*wire.Deployment, error) {
	return a.Deployments.Create(tx, in)
}

func (a *api) updateDeployment(tx *store.Tx, r *request, in *wire.UpdateDeployment) (*wire.Deployment, error) {
	return a.Deployments.Update(tx, r.id(), in)
}

func pausing(why *wire.PausedReason) handler {
	return acting(func(tx *store.Tx, id string) (*wire.Deployment, error) { return deployments.SetPaused(tx, id, why) })
}

func getDeployment(v store.View, id string) (*wire.Deployment, error) {
	d, err := deployments.Kind.Get(v, id)
	if err != nil {
		return nil, err
	}
	return deployments.WithUpcoming(d), nil
}

func listDeployments(r *request, q *query) (wire.Page[*wire.Deployment], error) {
	p := pager{q.page("deployment", true), q.number("limit", 20, 100)}
	within := store.Range{IncludeArchived: q.includeArchived()}
	within.Since, within.Until = q.created()
	agentID := q.text("agent_id")
	status := q.oneOf("status", "active", "paused")
	if status != "" && within.IncludeArchived {
		q.reject("status", "cannot be combined with include_archived")
	}
	page, err := listFrom(q, p, store.Deployments.ID, func(page store.Range) ([]*wire.Deployment, bool, error) {
		return r.view().FindDeployments(page, agentID, status)
	}, within)
	for _, d := range page.Data {
		deployments.WithUpcoming(d)
	}
	return page, err
}

// prepareRun fills in what the transaction needs. The request itself has no body.
func (a *api) prepareRun(r *request, launch *deployments.Launch) error {
	d, err := deployments.Kind.Active(r.view(), r.id())
	if err == nil {
		*launch = a.Deployments.Prepare(r.Context(), r.tenant, d)
	}
	return err
}

func (a *api) runNow(tx *store.Tx, r *request, launch *deployments.Launch) (*wire.Run, error) {
	return a.Deployments.RunNow(tx, r.id(), *launch)
}

func getRun(v store.View, id string) (*wire.Run, error) {
	found, _, err := v.Runs(store.Range{Limit: 1}, store.RunFilter{ID: id})
	if len(found) == 0 {
		return nil, cmp.Or(err, refusal.Missing("deployment run", id))
	}
	return found[0], err
}

func listRuns(r *request, q *query) (wire.Page[*wire.Run], error) {
	p := pager{q.page("run", true), q.number("limit", 20, 1000)}
	var within store.Range
	within.Since, within.Until = q.created()
	filter := store.RunFilter{DeploymentID: q.text("deployment_id"), Trigger: q.oneOf("trigger_type", "schedule", "manual")}
	if failed := q.oneOf("has_error", "true", "false"); failed != "" {
		filter.Failed = new(failed == "true")
	}
	return listFrom(q, p, func(run *wire.Run) string { return run.ID }, func(page store.Range) ([]*wire.Run, bool, error) {
		return r.view().Runs(page, filter)
	}, within)
}
