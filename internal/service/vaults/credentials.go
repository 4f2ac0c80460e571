package vaults

import (
	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// maxCredentials is how many active credentials a vault holds.
const maxCredentials = 20

// Credentials stores credentials together with their sealed secrets.
type Credentials struct {
	Secrets *vault.Vault
}

// Create adds a credential to a vault.
func (s *Credentials) Create(tx *store.Tx, vaultID string, in *wire.CreateCredential) (*wire.Credential, error) {
	if _, err := Kind.Active(tx.View, vaultID); err != nil {
		return nil, err
	}
	at := resource.Now()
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
			return nil, refusal.Conflict("this vault has credential %s for %s already; update that one, or archive it first", other.ID, wire.Quote(c.Auth.Key()))
		}
	}
	if len(active) >= maxCredentials {
		return nil, refusal.Invalid("vault %s is at its limit of %d credentials; archive or delete one, or use another vault", vaultID, maxCredentials)
	}
	if err := tx.Announce(c.Announcement(resource.Created)); err != nil {
		return nil, err
	}
	return c, s.Secrets.PutCredential(tx, c, secrets)
}

// Update changes a credential, and replaces any secrets that the update holds.
func (s *Credentials) Update(tx *store.Tx, vaultID, id string, in *wire.UpdateCredential) (*wire.Credential, error) {
	c, err := ActiveCredential(tx.View, vaultID, id)
	if err != nil {
		return nil, err
	}
	secrets, err := in.Apply(c, resource.Now())
	if err != nil {
		return nil, err
	}
	return c, s.Secrets.PutCredential(tx, c, secrets)
}

// GetCredential returns one of a vault's credentials, without its secret.
func GetCredential(v store.View, vaultID, id string) (*wire.Credential, error) {
	if _, err := Kind.Get(v, vaultID); err != nil {
		return nil, err
	}
	c, err := store.Credentials(vaultID).Get(v, id)
	return c, refusal.OrMissing(err, "credential in this vault", id)
}

// ActiveCredential is [GetCredential] for a credential that must not be archived.
func ActiveCredential(v store.View, vaultID, id string) (*wire.Credential, error) {
	c, err := GetCredential(v, vaultID, id)
	if err == nil && c.ArchivedAt != nil {
		return nil, refusal.Invalid("credential %s is archived, and its secret is erased; create another", c.ID)
	}
	return c, err
}

// ArchiveCredential archives a credential and erases its secret.
func ArchiveCredential(tx *store.Tx, vaultID, id string) (*wire.Credential, error) {
	c, err := GetCredential(tx.View, vaultID, id)
	if err != nil {
		return nil, err
	}
	return c, tx.ArchiveCredential(c, resource.Now())
}

// DeleteCredential deletes a credential and erases its secret.
func DeleteCredential(tx *store.Tx, vaultID, id string) error {
	c, err := GetCredential(tx.View, vaultID, id)
	if err != nil {
		return err
	}
	return tx.DeleteCredential(c)
}
