package api

import (
	"errors"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

func (a *api) createEnvironment(tx *store.Tx, _ string, in *wire.CreateEnvironment) (*wire.Environment, error) {
	at := now()
	env, err := in.Environment(ids.At("env", at.Time), at)
	if err != nil {
		return nil, err
	}
	return env, a.saveEnvironment(tx, env, "created")
}

func (a *api) saveEnvironment(tx *store.Tx, env *wire.Environment, happened string) error {
	if _, err := a.recipe(tx, env); err != nil {
		return err
	}
	return put(tx, store.Environments, env, happened)
}

func (a *api) updateEnvironment(tx *store.Tx, id string, in *wire.UpdateEnvironment) (*wire.Environment, error) {
	env, err := get(tx.View, store.Environments, id)
	if err != nil {
		return nil, err
	}
	if env.ArchivedAt != nil {
		return nil, invalid("environment %s is archived and cannot be changed", id)
	}
	if err := in.Apply(env); err != nil {
		return nil, err
	}
	env.UpdatedAt = now()
	return env, a.saveEnvironment(tx, env, "updated")
}

func archiveEnvironment(tx *store.Tx, id string, _ *noBody) (*wire.Environment, error) {
	env, err := get(tx.View, store.Environments, id)
	if err != nil || env.ArchivedAt != nil {
		return env, err
	}
	env.Archive(now())
	return env, put(tx, store.Environments, env, "archived")
}

func deleteEnvironment(tx *store.Tx, id string, _ *noBody) (map[string]string, error) {
	if _, err := get(tx.View, store.Environments, id); err != nil {
		return nil, err
	}
	user, err := tx.SessionIn(id)
	if err == nil {
		return nil, invalid("environment %s is used by session %s; archive or delete its sessions first, or archive the environment", id, user)
	}
	if !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	return map[string]string{"type": "environment_deleted", "id": id, "environment_id": id}, store.Environments.Delete(tx, id)
}

func getEnvironment(r *request, q *query) (*wire.Environment, error) {
	if err := q.done(); err != nil {
		return nil, err
	}
	return get(r.view(), store.Environments, r.id())
}

func listEnvironments(r *request, q *query) (wire.Page[*wire.Environment], error) {
	return list(r, q, store.Environments, store.Range{IncludeArchived: q.includeArchived()}, 1000)
}
