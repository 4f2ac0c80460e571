package store

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"slices"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
)

const credentialKind = "credential/"

// Credentials returns the table of one vault's credentials. Whoever changes it
// locks the vault first.
func Credentials(vaultID string) Table[wire.Credential] {
	return Table[wire.Credential]{credentialKind + vaultID, func(c *wire.Credential) (string, wire.Dates) {
		return c.ID, c.Dates
	}}
}

// An ActiveCredential is a credential with its secret, both read at the same moment.
type ActiveCredential struct {
	*wire.Credential
	Secret Secret

	Refreshing bool // somebody's claim on its refresh has yet to expire
	Resting    bool // the pause after a failed refresh has yet to end
}

// ActiveCredentials returns the credentials that are not archived, in the
// order of their vaults and then of their creation.
func (v View) ActiveCredentials(vaultIDs ...string) (list []ActiveCredential, err error) {
	if len(vaultIDs) == 0 {
		return nil, nil
	}
	var c clause
	c.and("s.workspace_id = ?", v.tenant)
	c.andIn("s.owner", vaultIDs)
	c.and("o.workspace_id = s.workspace_id AND o.kind = '" + credentialKind + "' || s.owner AND o.id = s.id")
	// CROSS has SQLite start from the secrets, which archived credentials lack.
	query := `SELECT ` + secretColumns + `, o.doc, s.claimant <> '', s.held_until > {now} FROM secrets s CROSS JOIN objects o`
	err = v.each(query+c.tail("s.owner", false, 0), c.args, func(rows *sql.Rows) error {
		var a ActiveCredential
		var doc []byte
		var claimed, held bool
		if err := rows.Scan(append(a.Secret.columns(), &doc, &claimed, &held)...); err != nil {
			return err
		}
		a.Refreshing = held && claimed
		a.Resting = held && !claimed
		list = append(list, a)
		return json.Unmarshal(doc, &list[len(list)-1].Credential)
	})
	slices.SortFunc(list, func(a, b ActiveCredential) int {
		return cmp.Or(slices.Index(vaultIDs, a.VaultID)-slices.Index(vaultIDs, b.VaultID), cmp.Compare(a.ID, b.ID))
	})
	return list, err
}

// ClaimRefresh gives a credential's refresh to a claimant for a term, by the
// database's clock. The caller has seen, under the vault's lock, that it is free.
func (tx *Tx) ClaimRefresh(id, claimant string, term time.Duration) error {
	return tx.exec(`UPDATE secrets SET claimant = $3, held_until = {now} + $4 WHERE workspace_id = $1 AND id = $2`,
		tx.tenant, id, claimant, term.Microseconds())
}

// ReleaseRefresh ends a claim, unless another has replaced it, and delays the next refresh
// by rest. With no claimant, it changes a delay that is under way.
func (tx *Tx) ReleaseRefresh(id, claimant string, rest time.Duration) error {
	until := `0`
	args := []any{tx.tenant, id, claimant}
	if rest > 0 {
		until = `{now} + $4`
		args = append(args, rest.Microseconds())
	}
	return tx.exec(`UPDATE secrets SET claimant = '', held_until = `+until+` WHERE workspace_id = $1 AND id = $2 AND claimant = $3`, args...)
}

// ArchiveCredential archives a credential and erases its secret.
func (tx *Tx) ArchiveCredential(c *wire.Credential, now wire.Time) error {
	if c.ArchivedAt != nil {
		return nil
	}
	c.Archive(now)
	if err := Credentials(c.VaultID).Put(tx, c); err != nil {
		return err
	}
	if err := tx.Announce(c.Announcement("archived")); err != nil {
		return err
	}
	return tx.DropSecret(c.ID)
}

// DeleteCredential removes a credential and its secret.
func (tx *Tx) DeleteCredential(c *wire.Credential) error {
	if err := Credentials(c.VaultID).Delete(tx, c.ID); err != nil {
		return err
	}
	if err := tx.Announce(c.Announcement("deleted")); err != nil {
		return err
	}
	// The stored replies that hold a copy of it are filed under its vault.
	err := tx.exec(`DELETE FROM receipts WHERE workspace_id = $1 AND subject_id = $2 AND reply LIKE $3`, tx.tenant, c.VaultID, "%"+c.ID+"%")
	if err != nil {
		return err
	}
	return tx.DropSecret(c.ID)
}

// DeleteVault removes a vault, its credentials and their secrets.
func (tx *Tx) DeleteVault(id string) error {
	if err := Vaults.Delete(tx, id); err != nil {
		return err
	}
	deleted, err := tx.column(`DELETE FROM objects WHERE workspace_id = $1 AND kind = $2 RETURNING id`, tx.tenant, Credentials(id).Kind)
	if err != nil {
		return err
	}
	for _, credential := range deleted {
		if err := tx.Announce((&wire.Credential{ID: credential, VaultID: id}).Announcement("deleted")); err != nil {
			return err
		}
	}
	return tx.DropSecrets(id)
}
