package vault

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
)

// errWrongKey means that users have secrets which no available key opens.
var errWrongKey = errors.New("the vault key is not the one that sealed the secrets in the database")

// errPeers keeps a node from changing the key while other nodes use it.
var errPeers = errors.New("other nodes are running with another vault key; give this one theirs in WAKEFUL_VAULT_KEY, or stop them all to replace it")

// Check returns an error if [Open] would find no key for the stored secrets. It changes nothing.
func Check(ctx context.Context, cfg Config) error {
	file := datadir.VaultKey(cfg.Dir)
	var keys [3]*key
	var errs [3]error
	if cfg.Key != "" {
		keys[0], errs[0] = parseKey(cfg.Key, "WAKEFUL_VAULT_KEY")
	} else {
		keys[0], errs[0] = readKey(file)
		keys[1], errs[1] = readKey(file.Next())
	}
	if cfg.OldKey != "" {
		keys[2], errs[2] = parseKey(cfg.OldKey, "WAKEFUL_OLD_VAULT_KEY")
	}
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	_, err := sealingKey(cfg.Store.View(ctx, ""), keys[:]...)
	if errors.Is(err, errWrongKey) && keys == [3]*key{} {
		return errors.New("the database holds secrets, and their vault key is missing")
	}
	return err
}

// masterKey returns the given key or else the generated key, after resealing the database's
// secrets under it.
func masterKey(ctx context.Context, cfg Config) (k *key, err error) {
	var old *key
	if cfg.OldKey != "" {
		if old, err = parseKey(cfg.OldKey, "WAKEFUL_OLD_VAULT_KEY"); err != nil {
			return nil, err
		}
	}
	if cfg.Key == "" {
		return generatedKey(ctx, cfg.Store, datadir.VaultKey(cfg.Dir), old)
	}
	if k, err = parseKey(cfg.Key, "WAKEFUL_VAULT_KEY"); err != nil {
		return nil, err
	}
	if err = resealUnder(ctx, cfg.Store, k, old); errors.Is(err, errWrongKey) {
		err = fmt.Errorf("%w; put that one in WAKEFUL_VAULT_KEY, or in WAKEFUL_OLD_VAULT_KEY to move them to the new key. If it was generated, it is in %s",
			err, datadir.VaultKey(cfg.Dir))
	}
	return k, err
}

func generatedKey(ctx context.Context, db *store.Store, file datadir.VaultKeyFile, old *key) (*key, error) {
	k, err := readKey(file)
	if err != nil {
		return nil, err
	}
	next, err := readKey(file.Next())
	switch {
	case err != nil:
		return nil, err
	case next != nil:
		// A rotation was cut short. It is always completed and never rolled back, since its
		// commit may have succeeded without being acknowledged.
		if err = resealUnder(ctx, db, next, k, old); err == nil {
			return next, file.Advance()
		}
	case k != nil:
		err = resealUnder(ctx, db, k, old)
	default:
		return firstKey(ctx, db, file, old)
	}
	if errors.Is(err, errWrongKey) {
		err = fmt.Errorf("%w; put that one in %s, or in WAKEFUL_VAULT_KEY", err, file)
	}
	return k, err
}

// firstKey generates a key, unless that would hide the loss of another.
func firstKey(ctx context.Context, db *store.Store, file datadir.VaultKeyFile, old *key) (*key, error) {
	if db.Peers() > 0 {
		return nil, errPeers
	}
	if _, err := sealingKey(db.View(ctx, ""), old); errors.Is(err, errWrongKey) {
		return nil, fmt.Errorf("the database holds secrets, and their vault key is missing; copy it to %s, or put it in WAKEFUL_VAULT_KEY", file)
	} else if err != nil {
		return nil, err
	}
	if err := file.Write(generateKey()); err != nil {
		return nil, fmt.Errorf("storing the vault key: %w", err)
	}
	return generatedKey(ctx, db, file, old)
}

// readKey returns nil if there is no file.
func readKey(file datadir.VaultKeyFile) (*key, error) {
	text, found, err := file.Read()
	if err != nil {
		return nil, fmt.Errorf("reading the vault key: %w", err)
	}
	if !found {
		return nil, nil
	}
	return parseKey(text, string(file))
}

// sealingKey returns which of the keys the secrets are sealed under. If none is, it returns nil,
// with [errWrongKey] if the database holds users' secrets.
func sealingKey(view store.View, keys ...*key) (*key, error) {
	sample, err := view.AllSecrets(store.Secret{})
	if err != nil {
		return nil, err
	}
	for _, k := range keys {
		if k.opensAny(sample) {
			return k, nil
		}
	}
	hasUserSecrets, err := view.HasUserSecrets()
	if hasUserSecrets {
		return nil, errWrongKey
	}
	return nil, err
}

// resealUnder reseals every secret under k, in one transaction.
func resealUnder(ctx context.Context, db *store.Store, k *key, earlier ...*key) error {
	return db.Write(ctx, "", func(tx *store.Tx) error {
		present, err := sealingKey(tx.View, append([]*key{k}, earlier...)...)
		switch {
		case present != k && db.Peers() > 0 && (err == nil || errors.Is(err, errWrongKey)):
			return errPeers
		case err != nil || present == k:
			return err
		}
		if err := tx.DismissOthers(); err != nil {
			return err
		}
		if present == nil {
			return tx.DropServerSecrets()
		}
		return tx.ResealSecrets(func(row store.Secret) store.Secret {
			value, err := present.open(row)
			if err != nil {
				return row // a damaged row must not keep the others under a leaked key
			}
			return k.seal(row, value)
		})
	})
}

// Rotate replaces the generated key of a data directory that the caller owns.
// The new key is on disk before anything is sealed under it, so [Open] can
// complete a rotation that stops at any point.
func Rotate(ctx context.Context, db *store.Store, dir string) error {
	if db.Peers() > 0 {
		return errors.New("other nodes are using the database; stop them all first")
	}
	file := datadir.VaultKey(dir)
	_, cutShort, _ := file.Next().Read() // an error comes again below
	// Finishing one rotation and beginning another would overwrite the key that backups need.
	if _, err := generatedKey(ctx, db, file, nil); err != nil || cutShort {
		return err
	}
	old, _, err := file.Read()
	if err == nil {
		err = file.Old().Write(old) // backups need it
	}
	if err != nil {
		return fmt.Errorf("keeping the old vault key: %w", err)
	}
	if err := file.Next().Write(generateKey()); err != nil {
		return fmt.Errorf("storing the new vault key: %w", err)
	}
	if _, err := generatedKey(ctx, db, file, nil); err != nil {
		return fmt.Errorf("%w; keep %s, with which the server's next start completes the rotation", err, file.Next())
	}
	return nil
}
