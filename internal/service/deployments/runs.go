package deployments

import (
	"cmp"
	"context"
	"errors"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// A Launch is what a run needs from before its transaction.
type Launch struct {
	of     *wire.Deployment
	events []wire.Input
	err    error // why they could not be prepared
}

// Prepare fetches the content of a deployment's events, which is too slow for a transaction.
func (sv *Service) Prepare(ctx context.Context, tenant string, d *wire.Deployment) Launch {
	events, err := d.Events()
	if err == nil {
		err = sv.Content.ForNewSession(ctx, tenant, d.EnvironmentID, events)
	}
	return Launch{d, events, cmp.Or(ctx.Err(), err)}
}

// RunNow starts a run on request.
func (sv *Service) RunNow(tx *store.Tx, id string, l Launch) (*wire.Run, error) {
	d, err := Kind.Active(tx.View, id)
	if err != nil {
		return nil, err
	}
	return sv.run(tx, d, l, wire.Trigger{Type: "manual"})
}

var errOutdated = refusal.Conflict("the deployment was changed just now; try again")

// run starts a session of a deployment that is locked, and records that or the refusal.
func (sv *Service) run(tx *store.Tx, d *wire.Deployment, l Launch, trigger wire.Trigger) (*wire.Run, error) {
	if d.EnvironmentID != l.of.EnvironmentID || !wire.Same(d.InitialEvents, l.of.InitialEvents) {
		return nil, errOutdated
	}
	at := resource.Now()
	run := &wire.Run{Type: "deployment_run", ID: ids.At("drun", at.Time), DeploymentID: d.ID, Trigger: trigger, Agent: d.Agent, CreatedAt: at}
	err := tx.Try(func() error {
		if l.err != nil {
			return l.err
		}
		in, err := sv.sessionOf(tx.View, d)
		if err != nil {
			return err
		}
		if err := tx.Admit(store.Need{}); err != nil {
			return err
		}
		s, err := sv.Sessions.Create(tx, in, l.events)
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

func (sv *Service) sessionOf(v store.View, d *wire.Deployment) (_ *wire.CreateSession, err error) {
	in := d.Session()
	for i := range in.Resources {
		r := &in.Resources[i]
		if r.Type != wire.RepositoryResource {
			continue
		}
		r.Token, err = sv.Secrets.Get(v, tokenID(d, i))
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return in, nil
}

// rejected is the type of a failed run that has no closer one, as when a URL was out of reach.
const rejected = "session_creation_rejected_error"

// causeOfMissing has a run's failure for each kind of object that may be missing.
var causeOfMissing = map[string]string{
	"environment": "environment_not_found", "vault": "vault_not_found", "file": "file_not_found", "memory store": "session_resource_not_found",
	"custom skill": "skill_not_found", "skill": "skill_not_found", "skill version": "skill_not_found",
}

// runError is nil for an error that is the server's own.
func runError(err error) *wire.RunError {
	var cause string
	if r, ok := errors.AsType[*refusal.Error](err); ok {
		err = r
		cause = causeOfMissing[r.Missing]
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
