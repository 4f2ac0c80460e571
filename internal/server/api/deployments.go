package api

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/internal/wire/schedule"
)

// maxDeployments is for one workspace, and leaves out archived ones.
const maxDeployments = 1000

func (a *api) deploymentRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/deployments":              changeAfter(a.prepareNewDeployment, a.createDeployment),
		"GET /v1/deployments":               read(listDeployments),
		"GET /v1/deployments/{id}":          read(getDeployment),
		"POST /v1/deployments/{id}":         changeAfter(a.prepareDeployment, a.updateDeployment),
		"POST /v1/deployments/{id}/archive": change(archiveDeployment),
		"POST /v1/deployments/{id}/pause":   change(pausing(&wire.PausedReason{Type: "manual"})),
		"POST /v1/deployments/{id}/unpause": change(pausing(nil)),
		"POST /v1/deployments/{id}/run":     changeAfter(a.prepareRun, a.runNow),

		"GET /v1/deployment_runs":      read(listRuns),
		"GET /v1/deployment_runs/{id}": read(getRun),
	}
}

func (a *api) prepareNewDeployment(r *request, in *wire.CreateDeployment) error {
	return a.prepareDeployment(r, &in.UpdateDeployment)
}

// prepareDeployment tries the events' content as a run will, but for URLs, which may not be there yet.
func (a *api) prepareDeployment(r *request, in *wire.UpdateDeployment) error {
	if err := schedule.Check(in.Schedule.Value); err != nil {
		return err
	}
	events, err := (&wire.Deployment{InitialEvents: in.InitialEvents.Value}).Events()
	if err != nil {
		return err
	}
	for _, event := range events {
		for i, block := range event.Content {
			if block.Source.URL != "" {
				event.Content[i] = wire.InputBlock{}
			}
		}
	}
	return a.prepareInitial(r.Context(), r.workspace, "", events)
}

func (a *api) createDeployment(tx *store.Tx, _ *request, in *wire.CreateDeployment) (*wire.Deployment, error) {
	at := now()
	d, err := in.Deployment(ids.At("depl", at.Time), at)
	if err != nil {
		return nil, err
	}
	if full, err := store.Deployments.Full(tx, maxDeployments); err != nil || full {
		return nil, cmp.Or(err, invalid("the workspace is at its limit of %d deployments; archive one", maxDeployments))
	}
	if err := a.rehearse(tx, d); err != nil {
		return nil, err
	}
	if err := a.keepTokens(tx, d); err != nil {
		return nil, err
	}
	return d, saveDeployment(tx, d, "created")
}

// activeDeployment returns one that can still be changed and run.
func activeDeployment(v store.View, id string) (*wire.Deployment, error) {
	d, err := get(v, store.Deployments, id)
	if err == nil && d.ArchivedAt != nil {
		return nil, invalid("deployment %s is archived, so it can be neither changed nor run", id)
	}
	return d, err
}

func (a *api) updateDeployment(tx *store.Tx, r *request, in *wire.UpdateDeployment) (*wire.Deployment, error) {
	d, err := activeDeployment(tx.View, r.id())
	if err != nil {
		return nil, err
	}
	err = in.Apply(d)
	// One that cannot run must still be free to change its name or its schedule.
	if err == nil && (in.Agent.Set || in.EnvironmentID.Set || in.VaultIDs.Set || in.InitialEvents.Set || in.Resources.Set || in.Budget.Set) {
		err = a.rehearse(tx, d)
	}
	if err == nil && in.Resources.Set {
		err = a.keepTokens(tx, d)
	}
	if err != nil {
		return nil, err
	}
	d.UpdatedAt = now()
	return d, saveDeployment(tx, d, "updated")
}

var errRehearsed = errors.New("it was only a rehearsal")

// rehearse pins a deployment's agent, and starts a session only to undo it, so that
// whatever would stop a run is refused now.
func (a *api) rehearse(tx *store.Tx, d *wire.Deployment) error {
	events, err := d.Events()
	if err != nil {
		return err
	}
	// This lock must outlast the rehearsal, or the agent could be archived without this deployment.
	if _, err := get(tx.View, store.Agents, d.Agent.ID); err != nil {
		return err
	}
	err = tx.Try(func() error {
		s, err := a.startSession(tx, d.Session(), events)
		if err != nil {
			return err
		}
		d.Agent.Version = s.Agent.Version
		return errRehearsed
	})
	if errors.Is(err, errRehearsed) {
		return nil
	}
	return err
}

func tokenID(d *wire.Deployment, resource int) string { return fmt.Sprint(d.ID, "/", resource) }

// keepTokens replaces those of a deployment's repositories with the ones that it has just been given.
func (a *api) keepTokens(tx *store.Tx, d *wire.Deployment) error {
	err := tx.DropSecrets(d.ID)
	for i, r := range d.Resources {
		if err == nil && r.Token != "" {
			err = a.Vault.Put(tx, d.ID, tokenID(d, i), r.Token)
		}
	}
	return err
}

func saveDeployment(tx *store.Tx, d *wire.Deployment, happened string) error {
	err := tx.PutDeployment(schedule.WithUpcoming(d, now()))
	if err == nil {
		err = tx.Reschedule(d)
	}
	if err != nil {
		return err
	}
	return tx.Announce(store.Deployments.Announcement(d.ID, happened))
}

func pausing(why *wire.PausedReason) func(*store.Tx, string, *noBody) (*wire.Deployment, error) {
	return func(tx *store.Tx, id string, _ *noBody) (*wire.Deployment, error) {
		d, err := activeDeployment(tx.View, id)
		if err != nil {
			return nil, err
		}
		return schedule.WithUpcoming(d, now()), pause(tx, d, why)
	}
}

// pause unpauses for a nil reason. A deployment that is paused already keeps its own.
func pause(tx *store.Tx, d *wire.Deployment, why *wire.PausedReason) error {
	if (why == nil) == (d.PausedReason == nil) {
		return nil
	}
	d.Pause(why)
	d.UpdatedAt = now()
	if why == nil {
		return saveDeployment(tx, d, "unpaused")
	}
	return saveDeployment(tx, d, "paused")
}

func archiveDeployment(tx *store.Tx, id string, _ *noBody) (*wire.Deployment, error) {
	d, err := get(tx.View, store.Deployments, id)
	if err != nil || d.ArchivedAt != nil {
		return d, err
	}
	d.Archive(now())
	d.Pause(nil)
	if err := tx.DropSecrets(id); err != nil {
		return nil, err
	}
	return d, saveDeployment(tx, d, "archived")
}

func archiveDeploymentsOf(tx *store.Tx, agentID string) error {
	for {
		found, _, err := tx.FindDeployments(store.Range{Limit: 1}, agentID, "")
		if len(found) == 0 {
			return err
		}
		if err := tx.Lock(found[0].ID); err != nil {
			return err
		}
		// With the lock, it may turn out to have been given another agent.
		d, err := store.Deployments.Get(tx.View, found[0].ID)
		if err == nil && d.Agent.ID == agentID {
			_, err = archiveDeployment(tx, d.ID, nil)
		}
		if err != nil {
			return err
		}
	}
}

func getDeployment(r *request, q *query) (*wire.Deployment, error) {
	d, err := get(r.view(), store.Deployments, r.id())
	if err = cmp.Or(q.done(), err); err != nil {
		return nil, err
	}
	return schedule.WithUpcoming(d, now()), nil
}

func listDeployments(r *request, q *query) (wire.Page[*wire.Deployment], error) {
	p, within := pager{q.page("deployment", true), q.number("limit", 20, 100)}, store.Range{IncludeArchived: q.includeArchived()}
	within.Since, within.Until = q.created()
	agentID, status := q.text("agent_id"), q.oneOf("status", "active", "paused")
	if status != "" && within.IncludeArchived {
		q.reject("status", "cannot be combined with include_archived")
	}
	page, err := listFrom(q, p, store.Deployments.ID, func(page store.Range) ([]*wire.Deployment, bool, error) {
		return r.view().FindDeployments(page, agentID, status)
	}, within)
	for _, d := range page.Data {
		schedule.WithUpcoming(d, now())
	}
	return page, err
}
