// Package deployments holds the rules for deployments, and runs them on their schedules.
//
// A deployment is a recipe for sessions. A run starts one session from it, on request or
// at a tick of its schedule, and records the session or why none could be started.
package deployments

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/service/agents"
	"github.com/wakeful/wakeful/internal/service/input"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/service/sessions"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/schedule"
)

// maxDeployments is for one tenant, and leaves out archived ones.
const maxDeployments = 1000

// Kind holds the deployments. Storing one also works out its next tick.
var Kind = resource.Kind[wire.Deployment]{
	Table:    store.Deployments,
	IDPrefix: "depl",
	Dates:    func(d *wire.Deployment) *wire.Dates { return &d.Dates },
	RefuseArchived: func(id string) error {
		return refusal.Invalid("deployment %s is archived, so it can be neither changed nor run", id)
	},
	OnArchive: func(tx *store.Tx, d *wire.Deployment) error {
		d.Pause(nil)
		return tx.DropSecrets(d.ID)
	},
	Put: func(tx *store.Tx, d *wire.Deployment) error {
		if err := tx.PutDeployment(WithUpcoming(d)); err != nil {
			return err
		}
		return tx.Reschedule(d)
	},
}

// WithUpcoming fills in the next times at which a deployment runs, and returns it.
func WithUpcoming(d *wire.Deployment) *wire.Deployment {
	return schedule.WithUpcoming(d, resource.Now())
}

// A Service creates, changes and runs deployments.
type Service struct {
	Sessions *sessions.Service
	Content  *input.Fetcher
	Secrets  *vault.Vault
}

// Check tries a schedule, and the events' content as a run will. It leaves out URLs, which may not be there yet.
func (sv *Service) Check(ctx context.Context, tenant string, in *wire.UpdateDeployment) error {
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
	return sv.Content.ForNewSession(ctx, tenant, "", events)
}

// Create stores a new deployment. Call [Service.Check] first.
func (sv *Service) Create(tx *store.Tx, in *wire.CreateDeployment) (*wire.Deployment, error) {
	return Kind.Create(tx, func(id string, at wire.Time) (*wire.Deployment, error) {
		d, err := in.Deployment(id, at)
		if err != nil {
			return nil, err
		}
		full, err := store.Deployments.Full(tx, maxDeployments)
		if err != nil {
			return nil, err
		}
		if full {
			return nil, refusal.Invalid("the workspace is at its limit of %d deployments; archive one", maxDeployments)
		}
		if err := sv.dryRun(tx, d); err != nil {
			return nil, err
		}
		return d, sv.keepTokens(tx, d)
	})
}

// Update changes a deployment. Call [Service.Check] first.
func (sv *Service) Update(tx *store.Tx, id string, in *wire.UpdateDeployment) (*wire.Deployment, error) {
	return Kind.Update(tx, id, func(d *wire.Deployment) error {
		if err := in.Apply(d); err != nil {
			return err
		}
		// A deployment that cannot run must still be free to change its name or its schedule.
		changesSessions := in.Agent.Set || in.EnvironmentID.Set || in.VaultIDs.Set || in.InitialEvents.Set || in.Resources.Set || in.Budget.Set ||
			in.AsyncTools.Set
		if !changesSessions {
			return nil
		}
		if err := sv.dryRun(tx, d); err != nil || !in.Resources.Set {
			return err
		}
		return sv.keepTokens(tx, d)
	})
}

// SetPaused pauses a deployment, or unpauses it for a nil reason.
func SetPaused(tx *store.Tx, id string, why *wire.PausedReason) (*wire.Deployment, error) {
	d, err := Kind.Active(tx.View, id)
	if err != nil {
		return nil, err
	}
	return WithUpcoming(d), pause(tx, d, why)
}

// pause unpauses for a nil reason. A deployment that is paused already keeps its own.
func pause(tx *store.Tx, d *wire.Deployment, why *wire.PausedReason) error {
	if (why == nil) == (d.PausedReason == nil) {
		return nil
	}
	d.Pause(why)
	d.UpdatedAt = resource.Now()
	if why == nil {
		return Kind.Save(tx, d, "unpaused")
	}
	return Kind.Save(tx, d, "paused")
}

var errDryRun = errors.New("it was only a dry run")

// dryRun pins a deployment's agent, and starts a session only to undo it, so that
// whatever would stop a run is refused now.
func (sv *Service) dryRun(tx *store.Tx, d *wire.Deployment) error {
	events, err := d.Events()
	if err != nil {
		return err
	}
	// This lock must outlast the dry run, or the agent could be archived without this deployment.
	if _, err := agents.Kind.Get(tx.View, d.Agent.ID); err != nil {
		return err
	}
	err = tx.Try(func() error {
		s, err := sv.Sessions.Create(tx, d.Session(), events)
		if err != nil {
			return err
		}
		d.Agent.Version = s.Agent.Version
		return errDryRun
	})
	if errors.Is(err, errDryRun) {
		return nil
	}
	return err
}

func tokenID(d *wire.Deployment, resource int) string { return fmt.Sprint(d.ID, "/", resource) }

// keepTokens replaces the tokens of a deployment's repositories with the ones that it has just been given.
func (sv *Service) keepTokens(tx *store.Tx, d *wire.Deployment) error {
	err := tx.DropSecrets(d.ID)
	for i, r := range d.Resources {
		if err == nil && r.Token != "" {
			err = sv.Secrets.Put(tx, d.ID, tokenID(d, i), r.Token)
		}
	}
	return err
}

// ArchiveAllOf archives an agent's deployments.
func ArchiveAllOf(tx *store.Tx, agentID string) error {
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
			_, err = Kind.Archive(tx, d.ID)
		}
		if err != nil {
			return err
		}
	}
}
