package api

import (
	"net/http"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/vaults"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

const maxVaultPage = 100

func (a *api) vaultRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/vaults":              creating(vaults.Create),
		"GET /v1/vaults":               listing(store.Vaults, maxVaultPage),
		"GET /v1/vaults/{id}":          getting(vaults.Kind.Get),
		"POST /v1/vaults/{id}":         change(vaults.Update),
		"DELETE /v1/vaults/{id}":       deleting(vaults.Kind.Delete, "vault", "vault_id"),
		"POST /v1/vaults/{id}/archive": acting(vaults.Kind.Archive),

		"POST /v1/vaults/{id}/credentials":                                 change(a.Credentials.Create),
		"GET /v1/vaults/{id}/credentials":                                  read(listCredentials),
		"GET /v1/vaults/{id}/credentials/{credential}":                     read(getCredential),
		"POST /v1/vaults/{id}/credentials/{credential}":                    changeAt(a.updateCredential),
		"DELETE /v1/vaults/{id}/credentials/{credential}":                  changeAt(deleteCredential),
		"POST /v1/vaults/{id}/credentials/{credential}/archive":            changeAt(archiveCredential),
		"POST /v1/vaults/{id}/credentials/{credential}/mcp_oauth_validate": a.validateCredential,
	}
}

func (a *api) updateCredential(tx *store.Tx, r *request, in *wire.UpdateCredential) (*wire.Credential, error) {
	return a.Credentials.Update(tx, r.id(), r.PathValue("credential"), in)
}

func archiveCredential(tx *store.Tx, r *request, _ *noBody) (*wire.Credential, error) {
	return vaults.ArchiveCredential(tx, r.id(), r.PathValue("credential"))
}

func deleteCredential(tx *store.Tx, r *request, _ *noBody) (map[string]string, error) {
	id := r.PathValue("credential")
	return deleted("vault_credential", id, "vault_credential_id"), vaults.DeleteCredential(tx, r.id(), id)
}

func getCredential(r *request, q *query) (*wire.Credential, error) {
	if err := q.done(); err != nil {
		return nil, err
	}
	return vaults.GetCredential(r.view(), r.id(), r.PathValue("credential"))
}

func listCredentials(r *request, q *query) (wire.Page[*wire.Credential], error) {
	if _, err := vaults.Kind.Get(r.view(), r.id()); err != nil {
		return wire.Page[*wire.Credential]{}, err
	}
	return list(r, q, store.Credentials(r.id()), store.Range{IncludeArchived: q.includeArchived()}, maxVaultPage)
}

// validateCredential waits on other servers, so it runs in no transaction.
func (a *api) validateCredential(w http.ResponseWriter, r *request) error {
	if _, err := decodeBody(w, r, new(noBody)); err != nil {
		return err
	}
	c, err := vaults.ActiveCredential(r.view(), r.id(), r.PathValue("credential"))
	switch {
	case err != nil:
		return err
	case c.Auth.Type == wire.EnvironmentVariable:
		return refusal.Invalid("credential %s is an environment variable; only one for an MCP server can be validated", c.ID)
	}
	result, err := a.Validate(r.Context(), r.tenant, c)
	if err == nil {
		writeJSON(w, http.StatusOK, wire.JSON(result))
	}
	return refusal.OrMissing(err, "active credential", c.ID)
}
