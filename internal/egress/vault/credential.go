package vault

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// contents are what is sealed for a credential. The names in their JSON are
// part of the data format.
type contents struct {
	wire.CredentialSecrets

	Refreshes int           `json:"refreshes,omitempty"` // how many have succeeded
	Life      time.Duration `json:"life,omitempty"`      // the lifetime of the token from the last refresh
	Failures  int           `json:"failures,omitempty"`  // failed refreshes since the last success
	Failure   *RefreshError `json:"failure,omitempty"`   // the latest failure
}

func (v *Vault) unseal(row store.Secret) (c contents, err error) {
	data, err := v.key.open(row)
	if err == nil && json.Unmarshal(data, &c) != nil {
		err = errors.New("the secret of " + row.ID + " is not a credential's")
	}
	return c, err
}

// PutCredential stores a credential, and those of its secrets that are not
// empty. The caller has locked its vault.
func (v *Vault) PutCredential(tx *store.Tx, c *wire.Credential, secrets wire.CredentialSecrets) error {
	if err := store.Credentials(c.VaultID).Put(tx, c); err != nil {
		return err
	}
	// End any backoff: the change may be what a refused refresh needed.
	if err := tx.ReleaseRefresh(c.ID, "", 0); err != nil || secrets == (wire.CredentialSecrets{}) {
		return err
	}
	var was contents
	row, err := tx.Secret(c.ID)
	if err == nil && c.Auth.Refresh != nil {
		was, err = v.unseal(row)
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return v.Put(tx, c.VaultID, c.ID, string(wire.JSON(contents{
		Refreshes: was.Refreshes,
		CredentialSecrets: wire.CredentialSecrets{
			Value:        cmp.Or(secrets.Value, was.Value),
			RefreshToken: cmp.Or(secrets.RefreshToken, was.RefreshToken),
			ClientSecret: cmp.Or(secrets.ClientSecret, was.ClientSecret),
		},
	})))
}

// A Variable is an environment_variable credential, with its secret.
type Variable struct {
	Credential *wire.Credential
	Value      string
}

// Variables returns the active variables of some vaults, in one query. If two have the same
// name, the one in the earlier vault wins.
func (v *Vault) Variables(view store.View, vaultIDs []string) ([]Variable, error) {
	active, err := view.ActiveCredentials(vaultIDs...)
	if err != nil {
		return nil, err
	}
	var variables []Variable
	seen := map[string]bool{}
	for _, c := range active {
		if c.Auth.Type != wire.EnvironmentVariable || seen[c.Auth.SecretName] {
			continue
		}
		secrets, err := v.unseal(c.Secret)
		if err != nil {
			return nil, err
		}
		seen[c.Auth.SecretName] = true
		variables = append(variables, Variable{c.Credential, secrets.Value})
	}
	return variables, nil
}
