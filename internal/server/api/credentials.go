package api

import (
	"net/http"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// maxCredentials is how many active credentials a vault holds.
const maxCredentials = 20

func (a *api) createCredential(tx *store.Tx, vaultID string, in *wire.CreateCredential) (*wire.Credential, error) {
	if _, err := activeVault(tx.View, vaultID); err != nil {
		return nil, err
	}
	at := now()
	c, secrets, err := in.Credential(ids.At("vcrd", at.Time), vaultID, at)
	if err != nil {
		return nil, err
	}
	active, err := tx.ActiveCredentials(vaultID)
	if err != nil {
		return nil, err
	}
	for _, other := range active {
		if other.Auth.Key() == c.Auth.Key() {
			return nil, refuse(http.StatusConflict, "this vault has credential %s for %s already; update that one, or archive it first", other.ID, wire.Quote(c.Auth.Key()))
		}
	}
	if len(active) >= maxCredentials {
		return nil, invalid("vault %s is at its limit of %d credentials; archive or delete one, or use another vault", vaultID, maxCredentials)
	}
	if err := tx.Announce(c.Announcement("created")); err != nil {
		return nil, err
	}
	return c, a.Vault.PutCredential(tx, c, secrets)
}

// credentialAt returns the credential that a request's path names.
func credentialAt(v store.View, r *request) (*wire.Credential, error) {
	if _, err := get(v, store.Vaults, r.id()); err != nil {
		return nil, err
	}
	id := r.PathValue("credential")
	c, err := store.Credentials(r.id()).Get(v, id)
	return c, orMissing(err, "credential in this vault", id)
}

// activeCredentialAt is [credentialAt] for one that must still have its secret.
func activeCredentialAt(v store.View, r *request) (*wire.Credential, error) {
	c, err := credentialAt(v, r)
	if err == nil && c.ArchivedAt != nil {
		return nil, invalid("credential %s is archived, and its secret is erased; create another", c.ID)
	}
	return c, err
}

func (a *api) updateCredential(tx *store.Tx, r *request, in *wire.UpdateCredential) (*wire.Credential, error) {
	c, err := activeCredentialAt(tx.View, r)
	if err != nil {
		return nil, err
	}
	secrets, err := in.Apply(c, now())
	if err != nil {
		return nil, err
	}
	return c, a.Vault.PutCredential(tx, c, secrets)
}

func archiveCredential(tx *store.Tx, r *request, _ *noBody) (*wire.Credential, error) {
	c, err := credentialAt(tx.View, r)
	if err != nil {
		return nil, err
	}
	return c, tx.ArchiveCredential(c, now())
}

func deleteCredential(tx *store.Tx, r *request, _ *noBody) (map[string]string, error) {
	c, err := credentialAt(tx.View, r)
	if err != nil {
		return nil, err
	}
	return map[string]string{"type": "vault_credential_deleted", "id": c.ID, "vault_credential_id": c.ID}, tx.DeleteCredential(c)
}

func getCredential(r *request, q *query) (*wire.Credential, error) {
	if err := q.done(); err != nil {
		return nil, err
	}
	return credentialAt(r.view(), r)
}

func listCredentials(r *request, q *query) (wire.Page[*wire.Credential], error) {
	if _, err := get(r.view(), store.Vaults, r.id()); err != nil {
		return wire.Page[*wire.Credential]{}, err
	}
	return list(r, q, store.Credentials(r.id()), store.Range{IncludeArchived: q.includeArchived()}, maxVaultPage)
}

// validateCredential waits on other servers, so it runs in no transaction.
func (a *api) validateCredential(w http.ResponseWriter, r *request) error {
	if _, err := decodeBody(w, r, new(noBody)); err != nil {
		return err
	}
	c, err := activeCredentialAt(r.view(), r)
	switch {
	case err != nil:
		return err
	case c.Auth.Type == wire.EnvironmentVariable:
		return invalid("credential %s is an environment variable; only one for an MCP server can be validated", c.ID)
	}
	result, err := a.Validate(r.Context(), r.workspace, c)
	if err == nil {
		writeJSON(w, http.StatusOK, wire.JSON(result))
	}
	return orMissing(err, "active credential", c.ID)
}
