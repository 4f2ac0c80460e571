package store

import (
	"database/sql"
	"errors"
	"strings"
)

// A Secret is a row that only the vault can open.
type Secret struct {
	Tenant, ID string
	Owner      string // it is dropped with this object; empty for the server's own
	Sealed     []byte
}

const secretColumns = `s.workspace_id, s.id, s.owner, s.sealed`

func (s *Secret) columns() []any { return []any{&s.Tenant, &s.ID, &s.Owner, &s.Sealed} }

// NewSecret returns a row of this tenant that is yet to be sealed.
func (v View) NewSecret(owner, id string) Secret {
	return Secret{Tenant: v.tenant, ID: id, Owner: owner}
}

// Secret returns a secret, or [ErrNotFound].
func (v View) Secret(id string) (s Secret, err error) {
	err = v.row(`SELECT `+secretColumns+` FROM secrets s WHERE workspace_id = $1 AND id = $2`, v.tenant, id).scan(s.columns()...)
	return s, err
}

// PutSecret creates a secret, or replaces one and erases what it was.
func (tx *Tx) PutSecret(s Secret) error {
	if err := tx.Lock(s.ID); err != nil {
		return err
	}
	replaced, err := tx.changes(`UPDATE secrets SET owner = $3, sealed = $4 WHERE workspace_id = $1 AND id = $2`,
		s.Tenant, s.ID, s.Owner, s.Sealed)
	if err != nil || replaced > 0 {
		tx.erase()
		return err
	}
	return tx.exec(`INSERT INTO secrets (workspace_id, id, owner, sealed) VALUES ($1, $2, $3, $4)`, s.Tenant, s.ID, s.Owner, s.Sealed)
}

// RenewSecret replaces a secret and leaves scrubbing the old value to the next start.
// Scrubbing reads the whole file, which is too much for each OAuth refresh.
func (tx *Tx) RenewSecret(s Secret) error {
	tx.store.scrubber.deferred.Store(true)
	return tx.exec(`UPDATE secrets SET sealed = $3 WHERE workspace_id = $1 AND id = $2`, s.Tenant, s.ID, s.Sealed)
}

// DropSecret erases a secret, if there is one.
func (tx *Tx) DropSecret(id string) error {
	return tx.dropSecrets(`workspace_id = $1 AND id = $2`, tx.tenant, id)
}

// DropSecrets erases an object's secrets.
func (tx *Tx) DropSecrets(owner string) error {
	return tx.dropSecrets(`workspace_id = $1 AND owner = $2`, tx.tenant, owner)
}

// DropServerSecrets erases the server's own secrets, in every tenant.
func (tx *Tx) DropServerSecrets() error { return tx.dropSecrets(`owner = ''`) }

func (tx *Tx) dropSecrets(where string, args ...any) error {
	dropped, err := tx.changes(`DELETE FROM secrets WHERE `+where, args...)
	if dropped > 0 {
		tx.erase()
	}
	return err
}

// HasUserSecrets reports whether any tenant holds a secret that is not the
// server's own.
func (v View) HasUserSecrets() (bool, error) {
	err := v.row(`SELECT id FROM secrets WHERE owner <> '' LIMIT 1`).scan(new(string))
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// AllSecrets returns the secrets of every tenant, a page at a time. The
// first page comes after the zero Secret.
func (v View) AllSecrets(after Secret) (page []Secret, err error) {
	err = v.each(`SELECT `+secretColumns+` FROM secrets s WHERE (workspace_id, id) > ($1, $2) ORDER BY workspace_id, id LIMIT 256`,
		[]any{after.Tenant, after.ID}, func(rows *sql.Rows) error {
			page = append(page, Secret{})
			return rows.Scan(page[len(page)-1].columns()...)
		})
	return page, err
}

// ResealSecrets passes the secrets of every tenant through fn, and erases
// what they were. Nothing else may write secrets meanwhile.
func (tx *Tx) ResealSecrets(fn func(Secret) Secret) error {
	tx.erase()
	for last := (Secret{}); ; {
		page, err := tx.AllSecrets(last)
		if err != nil || len(page) == 0 {
			return err
		}
		// One statement a page, since a transaction has a limit on its time.
		var c clause
		var rows []string
		for _, last = range page {
			rows = append(rows, "("+c.bind(last.Tenant)+", "+c.bind(last.ID)+", '', "+c.bind(fn(last).Sealed)+")")
		}
		err = tx.exec(`INSERT INTO secrets (workspace_id, id, owner, sealed) VALUES `+strings.Join(rows, ", ")+`
			ON CONFLICT (workspace_id, id) DO UPDATE SET sealed = excluded.sealed`, c.args...)
		if err != nil {
			return err
		}
	}
}
