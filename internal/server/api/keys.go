package api

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/service/workqueue"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

const (
	maxKeys    = 1000 // in one tenant, not counting revoked keys
	hintLength = 4
)

func (a *api) keyRoutes() map[string]handler {
	return map[string]handler{
		"POST /wakeful/v1/keys":             forAdmins(withoutReceipt(a.createKey)),
		"GET /wakeful/v1/keys":              forAdmins(read(listKeys)),
		"GET /wakeful/v1/keys/{id}":         forAdmins(read(getKey)),
		"POST /wakeful/v1/keys/{id}/revoke": forAdmins(withoutReceipt(a.revokeKey)),
		"GET /wakeful/v1/workspaces":        forOperator(read(listWorkspaces)),

		"GET /wakeful/v1/storage":                  read(getStorage),
		"POST /wakeful/v1/workspaces/{id}/storage": forOperator(withoutReceipt(a.setQuota)),
	}
}

// withoutReceipt is [change] for a reply that must not be stored: it may hold a secret, or
// describe a tenant other than the one that would store it.
func withoutReceipt[In, Out any](fn func(r *request, in *In) (Out, error)) handler {
	return func(w http.ResponseWriter, r *request) error {
		if r.Header.Get("Idempotency-Key") != "" {
			return refusal.Invalid("Idempotency-Key: replies about keys and secrets are never stored, so they cannot be replayed; leave it out")
		}
		in := new(In)
		if _, err := decodeBody(w, r, in); err != nil {
			return err
		}
		out, err := fn(r, in)
		if err == nil {
			w.Header().Set("Cache-Control", "no-store")
			writeJSON(w, http.StatusOK, wire.JSON(out))
		}
		return err
	}
}

func (r *request) manages(tenant string) bool {
	return r.caller().Operator || tenant == r.tenant
}

// notManaged returns the same error whether or not the tenant exists.
func notManaged(tenant string) error {
	return refusal.NotFound("there is no workspace %s for this key; only the operator's key makes workspaces and reaches into others", wire.Quote(tenant))
}

func (a *api) createKey(r *request, in *wire.CreateKey) (*wire.CreatedKey, error) {
	caller := r.caller()
	tenant := *cmp.Or(in.Workspace, &r.tenant)
	if !r.manages(tenant) {
		return nil, notManaged(tenant)
	}
	limit := cmp.Or(in.RateLimit, caller.RateLimit)
	if most := a.limitOf(caller); !caller.Operator && most > 0 && limit != nil && *limit > most {
		return nil, refusal.Forbidden("rate_limit: only the operator can give a key more than this one's %d requests a minute", most)
	}

	at := resource.Now()
	secret := datadir.NewKey()
	created := &wire.CreatedKey{Secret: secret, Key: wire.Key{
		Type: "api_key", ID: ids.At("key", at.Time), Name: in.Name, Workspace: tenant, Role: in.Role, EnvironmentID: in.EnvironmentID,
		Harness: in.Harness, Hint: secret[len(secret)-hintLength:], RateLimit: limit, CreatedAt: at,
	}}
	err := a.Store.Write(r.Context(), tenant, func(tx *store.Tx) error {
		if in.Role == wire.Worker {
			if err := workqueue.CheckSelfHosted(tx.View, in.EnvironmentID); err != nil {
				return err
			}
		}
		count, err := tx.CountKeys()
		if err != nil {
			return err
		}
		if count >= maxKeys {
			return refusal.Invalid("the workspace has reached the limit of %d keys; revoke one first", maxKeys)
		}
		if created.WorkspaceCreated, err = tx.EnsureTenant(at.Time); err != nil {
			return err
		}
		return tx.AddKey(&created.Key, secret)
	})
	if err == nil {
		a.Log.Info("created a key", "key", created.ID, "workspace", tenant, "role", in.Role, "by", caller.ID)
	}
	return created, err
}

func (a *api) revokeKey(r *request, _ *noBody) (*wire.Key, error) {
	key, err := managedKey(r)
	if err != nil {
		return nil, err
	}
	if key.Operator {
		return nil, refusal.Forbidden("the operator's key cannot be revoked; to replace it, restart the server with another WAKEFUL_API_KEY")
	}
	if key.RevokedAt == nil {
		key.RevokedAt = new(resource.Now())
		err := a.Store.Write(r.Context(), key.Workspace, func(tx *store.Tx) error { return tx.RevokeKey(key.ID, key.RevokedAt.Time) })
		if err != nil {
			return nil, err
		}
		a.Log.Info("revoked a key", "key", key.ID, "workspace", key.Workspace, "by", r.caller().ID)
	}
	a.active.end(key.ID)
	return key, nil
}

// managedKey returns the key that the path names. Its error does not repeat the
// id, which may be a secret given by mistake.
func managedKey(r *request) (*wire.Key, error) {
	key, err := r.store.Key(r.Context(), r.id())
	if errors.Is(err, store.ErrNotFound) || err == nil && !r.manages(key.Workspace) {
		return nil, refusal.NotFound("there is no key with that id; `wakeful keys list` shows the ids")
	}
	return key, err
}

func getKey(r *request, q *query) (*wire.Key, error) {
	if err := q.done(); err != nil {
		return nil, err
	}
	return managedKey(r)
}

func listKeys(r *request, q *query) (page wire.Page[*wire.Key], err error) {
	p := pager{q.page("key", true), q.number("limit", 20, 1000)}
	tenant := q.text("workspace")
	if err := q.done(); err != nil {
		return page, err
	}
	if !r.caller().Operator {
		tenant = cmp.Or(tenant, r.tenant)
	}
	if !r.manages(tenant) {
		return page, notManaged(tenant)
	}
	found, more, err := r.store.Keys(r.Context(), tenant, p.rangeFrom(store.Range{}))
	// Keys are never deleted, so every tenant has one.
	if err == nil && len(found) == 0 && p.ID == "" {
		return page, refusal.NotFound("there is no workspace %s", wire.Quote(tenant))
	}
	page, _ = paginate(p, found, more, func(k *wire.Key) string { return k.ID })
	return page, err
}

func listWorkspaces(r *request, q *query) (page wire.Page[*wire.Workspace], err error) {
	p := pager{q.page("workspace", false), q.number("limit", 20, 1000)}
	if err := q.done(); err != nil {
		return page, err
	}
	found, more, err := r.store.Tenants(r.Context(), p.rangeFrom(store.Range{}))
	page, _ = paginate(p, found, more, func(w *wire.Workspace) string { return w.ID })
	return page, err
}
