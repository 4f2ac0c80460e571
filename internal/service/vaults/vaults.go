// Package vaults holds the rules for vaults and their credentials.
//
// A vault is a named set of credentials that a session can be given. This
// package decides what may be stored; internal/egress/vault seals the secrets
// and uses them.
package vaults

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// Kind holds the vaults.
var Kind = resource.Kind[wire.Vault]{
	Table:         store.Vaults,
	IDPrefix:      "vlt",
	Dates:         func(v *wire.Vault) *wire.Dates { return &v.Dates },
	SilentUpdates: true,
	OnArchive:     archiveCredentials,
	Remove:        (*store.Tx).DeleteVault,
}

// Create stores a new, empty vault.
func Create(tx *store.Tx, in *wire.CreateVault) (*wire.Vault, error) {
	return Kind.Create(tx, in.Vault)
}

// Update changes a vault's name and metadata.
func Update(tx *store.Tx, id string, in *wire.UpdateVault) (*wire.Vault, error) {
	return Kind.Update(tx, id, in.Apply)
}

func archiveCredentials(tx *store.Tx, v *wire.Vault) error {
	active, err := tx.ActiveCredentials(v.ID)
	if err != nil {
		return err
	}
	for _, c := range active {
		if err := tx.ArchiveCredential(c.Credential, *v.ArchivedAt); err != nil {
			return err
		}
	}
	return nil
}

// inLockOrder sorts a copy of the ids. Reading a vault in a transaction locks it,
// and a fixed order prevents deadlocks.
func inLockOrder(vaultIDs []string) []string { return slices.Sorted(slices.Values(vaultIDs)) }

// KeepActive returns the ids without those of vaults that are archived or deleted.
func KeepActive(v store.View, vaultIDs []string) ([]string, error) {
	active := append([]string{}, vaultIDs...)
	for _, id := range inLockOrder(vaultIDs) {
		found, err := store.Vaults.Get(v, id)
		if errors.Is(err, store.ErrNotFound) || err == nil && found.ArchivedAt != nil {
			active = slices.DeleteFunc(active, func(other string) bool { return other == id })
		} else if err != nil {
			return nil, err
		}
	}
	return active, nil
}

// Check refuses vaults that a new session may not use. It returns a warning event for
// each credential that is meant for a host which the environment does not allow.
func Check(v store.View, vaultIDs []string, servers []session.MCPServer, networking wire.Networking) (warnings []session.Entry, err error) {
	for _, id := range inLockOrder(vaultIDs) {
		found, err := Kind.Get(v, id)
		if err != nil {
			return nil, err
		}
		if found.ArchivedAt != nil {
			return nil, wire.Unusable("vault_archived", "vault_ids", "%s is archived and cannot be given to new sessions", id)
		}
	}
	// The hosts that package managers use are not known yet, so no host can be ruled out.
	if !networking.Limited() || *networking.AllowPackageManagers || len(vaultIDs) == 0 {
		return nil, nil
	}
	policy := egress.Policy{Limited: true, Hosts: networking.AllowedHosts}
	for _, server := range servers {
		if u, err := url.Parse(server.URL); err == nil && *networking.AllowMCPServers {
			policy.Hosts = append(policy.Hosts, u.Host)
		}
	}
	active, err := v.ActiveCredentials(vaultIDs...)
	for _, c := range active {
		if c.Auth.Networking == nil {
			continue
		}
		if unreachable := slices.DeleteFunc(c.Auth.Networking.AllowedHosts, policy.Overlaps); len(unreachable) > 0 {
			warnings = append(warnings, session.Warning(session.ErrorDetail{
				Type: "credential_host_unreachable_error", VaultID: c.VaultID, CredentialID: c.ID,
				Message: fmt.Sprintf("%s is meant for %s, which the environment's allowed_hosts leaves out.", c.Auth.SecretName, strings.Join(unreachable, ", ")),
			}))
		}
	}
	return warnings, err
}
