// Package vault keeps secrets. Each is sealed under the master key and bound
// to its row, so a copy of the database reveals none, and a secret moved to
// another row or tenant does not open. No error holds a secret.
package vault

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"sync"

	"github.com/wakeful/wakeful/internal/store"
)

// Config holds a vault's parts.
type Config struct {
	Store *store.Store
	Dir   string // the data directory, where a generated key is kept

	// Key is the master key, and OldKey the one that it replaces. Each is 32
	// bytes in base64.
	Key, OldKey string
}

// A Vault seals and opens the secrets of every tenant.
type Vault struct {
	store   *store.Store
	key     *key
	hashKey []byte

	// refreshes holds a channel for each refresh that this process has under way, by the
	// credential's id. The channel is closed when the refresh ends.
	refreshes sync.Map
}

// Open returns the vault of a store, with every secret sealed under the
// present key. It fails, and changes nothing, if no key that it has opens them.
func Open(ctx context.Context, cfg Config) (*Vault, error) {
	key, err := masterKey(ctx, cfg)
	if err != nil {
		return nil, err
	}
	v := &Vault{store: cfg.Store, key: key}
	hashKey, err := v.Keep(ctx, "", "fingerprints", func() (string, error) { return rand.Text(), nil })
	if err != nil {
		return nil, err
	}
	v.hashKey = []byte(hashKey)
	return v, nil
}

// Put stores a secret under an id, until that secret or all of its owner's secrets are
// dropped.
func (v *Vault) Put(tx *store.Tx, owner, id, value string) error {
	return tx.PutSecret(v.key.seal(tx.NewSecret(owner, id), []byte(value)))
}

// Get returns the secret under an id, or [store.ErrNotFound].
func (v *Vault) Get(view store.View, id string) (string, error) {
	row, err := view.Secret(id)
	if err != nil {
		return "", err
	}
	value, err := v.key.open(row)
	return string(value), err
}

// Keep returns one of the server's own secrets. If there is none by that name, it stores what
// create returns. Callers that race all get the same value. Unlike a user's secret, it is
// created again if the master key is lost.
func (v *Vault) Keep(ctx context.Context, tenant, name string, create func() (string, error)) (string, error) {
	id := "server/" + name
	value, err := v.Get(v.store.View(ctx, tenant), id)
	if !errors.Is(err, store.ErrNotFound) {
		return value, err
	}
	made, err := create()
	if err != nil {
		return "", err
	}
	err = v.store.Write(ctx, tenant, func(tx *store.Tx) (err error) {
		if err := tx.Lock(id); err != nil {
			return err
		}
		if value, err = v.Get(tx.View, id); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		value = made
		return v.Put(tx, "", id, made)
	})
	return value, err
}

// Fingerprint returns a hash of data that cannot be used to check a guess without the master
// key. A rotation does not change it.
func (v *Vault) Fingerprint(data []byte) []byte {
	mac := hmac.New(sha256.New, v.hashKey)
	mac.Write(data)
	return mac.Sum(nil)
}
