package api

import (
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

const maxVaultPage = 100

func (a *api) vaultRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/vaults":              change(createVault),
		"GET /v1/vaults":               read(listVaults),
		"GET /v1/vaults/{id}":          read(getVault),
		"POST /v1/vaults/{id}":         change(updateVault),
		"DELETE /v1/vaults/{id}":       change(deleteVault),
		"POST /v1/vaults/{id}/archive": change(archiveVault),

		"POST /v1/vaults/{id}/credentials":                                 change(a.createCredential),
		"GET /v1/vaults/{id}/credentials":                                  read(listCredentials),
		"GET /v1/vaults/{id}/credentials/{credential}":                     read(getCredential),
		"POST /v1/vaults/{id}/credentials/{credential}":                    changeAt(a.updateCredential),
		"DELETE /v1/vaults/{id}/credentials/{credential}":                  changeAt(deleteCredential),
		"POST /v1/vaults/{id}/credentials/{credential}/archive":            changeAt(archiveCredential),
		"POST /v1/vaults/{id}/credentials/{credential}/mcp_oauth_validate": a.validateCredential,
	}
}

func createVault(tx *store.Tx, _ string, in *wire.CreateVault) (*wire.Vault, error) {
	at := now()
	vault, err := in.Vault(ids.At("vlt", at.Time), at)
	if err != nil {
		return nil, err
	}
	return vault, put(tx, store.Vaults, vault, "created")
}

// activeVault returns a vault that can still be changed.
func activeVault(v store.View, id string) (*wire.Vault, error) {
	vault, err := get(v, store.Vaults, id)
	if err == nil && vault.ArchivedAt != nil {
		return nil, invalid("vault %s is archived and cannot be changed", id)
	}
	return vault, err
}

func updateVault(tx *store.Tx, id string, in *wire.UpdateVault) (*wire.Vault, error) {
	vault, err := activeVault(tx.View, id)
	if err != nil {
		return nil, err
	}
	if err := in.Apply(vault); err != nil {
		return nil, err
	}
	vault.UpdatedAt = now()
	return vault, store.Vaults.Put(tx, vault)
}

func archiveVault(tx *store.Tx, id string, _ *noBody) (*wire.Vault, error) {
	vault, err := get(tx.View, store.Vaults, id)
	if err != nil || vault.ArchivedAt != nil {
		return vault, err
	}
	active, err := tx.ActiveCredentials(id)
	if err != nil {
		return nil, err
	}
	at := now()
	for _, c := range active {
		if err := tx.ArchiveCredential(c.Credential, at); err != nil {
			return nil, err
		}
	}
	vault.Archive(at)
	return vault, put(tx, store.Vaults, vault, "archived")
}

func deleteVault(tx *store.Tx, id string, _ *noBody) (map[string]string, error) {
	if _, err := get(tx.View, store.Vaults, id); err != nil {
		return nil, err
	}
	return map[string]string{"type": "vault_deleted", "id": id, "vault_id": id}, tx.DeleteVault(id)
}

func getVault(r *request, q *query) (*wire.Vault, error) {
	if err := q.done(); err != nil {
		return nil, err
	}
	return get(r.view(), store.Vaults, r.id())
}

func listVaults(r *request, q *query) (wire.Page[*wire.Vault], error) {
	return list(r, q, store.Vaults, store.Range{IncludeArchived: q.includeArchived()}, maxVaultPage)
}
