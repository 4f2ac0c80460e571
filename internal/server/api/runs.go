package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// A launch is what a run needs from before its transaction.
type launch struct {
	of     *wire.Deployment
	events []wire.Input
	err    error // why they could not be prepared
}

func (a *api) prepareLaunch(ctx context.Context, workspace string, d *wire.Deployment) launch {
	events, err := d.Events()
	if err == nil {
		err = a.prepareInitial(ctx, workspace, d.EnvironmentID, events)
	}
	return launch{d, events, cmp.Or(ctx.Err(), err)}
}

func (a *api) prepareRun(r *request, l *launch) error {
	d, err := activeDeployment(r.view(), r.id())
	if err == nil {
		*l = a.prepareLaunch(r.Context(), r.workspace, d)
	}
	return err
}

func (a *api) runNow(tx *store.Tx, r *request, l *launch) (*wire.Run, error) {
	d, err := activeDeployment(tx.View, r.id())
	if err != nil {
		return nil, err
	}
	return a.run(tx, d, *l, wire.Trigger{Type: "manual"})
}

var errOutdated = refuse(http.StatusConflict, "the deployment was changed just now; try again")

// run starts a session of a deployment that is locked, and records that or the refusal.
func (a *api) run(tx *store.Tx, d *wire.Deployment, l launch, trigger wire.Trigger) (*wire.Run, error) {
	if d.EnvironmentID != l.of.EnvironmentID || !wire.Same(d.InitialEvents, l.of.InitialEvents) {
		return nil, errOutdated
	}
	at := now()
	run := &wire.Run{Type: "deployment_run", ID: ids.At("drun", at.Time), DeploymentID: d.ID, Trigger: trigger, Agent: d.Agent, CreatedAt: at}
	err := tx.Try(func() error {
		in, err := a.sessionOf(tx.View, d)
		if err = cmp.Or(l.err, err); err != nil {
			return err
		}
		if err := tx.Admit(store.Need{}); err != nil {
			return err
		}
		s, err := a.startSession(tx, in, l.events)
		if err == nil {
			run.SessionID = &s.ID
		}
		return err
	})
	run.Error = runError(err)
	if err != nil && run.Error == nil {
		return nil, err
	}
	return run, tx.AddRun(run)
}

func (a *api) sessionOf(v store.View, d *wire.Deployment) (_ *wire.CreateSession, err error) {
	in := d.Session()
	for i := range in.Resources {
		if r := &in.Resources[i]; r.Type == wire.RepositoryResource {
			if r.Token, err = a.Vault.Get(v, tokenID(d, i)); err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, err
			}
		}
	}
	return in, nil
}

// rejected is the type of a failed run that has no closer one, as when a URL was out of reach.
const rejected = "session_creation_rejected_error"

// lacking has a run's failure for each kind of object that may be missing.
var lacking = map[string]string{
	"environment": "environment_not_found", "vault": "vault_not_found", "file": "file_not_found", "memory store": "session_resource_not_found",
	"custom skill": "skill_not_found", "skill": "skill_not_found", "version of this skill": "skill_not_found",
}

// runError is nil for an error that is the server's own.
func runError(err error) *wire.RunError {
	var cause string
	if r, ok := errors.AsType[*refusal](err); ok {
		err = r
		cause = lacking[r.missing]
	} else if field, ok := errors.AsType[*wire.FieldError](err); ok {
		err = field
		cause = field.Cause
	} else {
		return nil
	}
	if cause == "" {
		return &wire.RunError{Type: rejected, Message: err.Error()}
	}
	return &wire.RunError{Type: cause + "_error", Message: err.Error()}
}

func getRun(r *request, q *query) (*wire.Run, error) {
	found, _, err := r.view().Runs(store.Range{Limit: 1}, store.RunFilter{ID: r.id()})
	if err = cmp.Or(q.done(), err); err != nil || len(found) == 0 {
		return nil, orMissing(cmp.Or(err, store.ErrNotFound), "deployment run", r.id())
	}
	return found[0], nil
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
