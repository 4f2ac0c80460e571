package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// A VaultKeyFile is the path of a generated master key.
type VaultKeyFile string

// VaultKey returns the file of the key that seals the secrets.
func VaultKey(dir string) VaultKeyFile { return VaultKeyFile(filepath.Join(dir, "vault-key")) }

// Next returns the file that holds f's successor until a rotation is over.
func (f VaultKeyFile) Next() VaultKeyFile { return f + ".next" }

// Old returns the file that holds the key which the last rotation replaced.
func (f VaultKeyFile) Old() VaultKeyFile { return f + ".old" }

// Read returns the key, if the file exists. A dangling symlink is an error, so that an
// unmounted volume is never mistaken for a first start.
func (f VaultKeyFile) Read() (key string, found bool, err error) {
	if _, err := os.Lstat(string(f)); errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	}
	key, err = read(string(f))
	return key, true, err
}

// Write stores the key, and returns once it would survive a power cut.
func (f VaultKeyFile) Write(key string) error {
	if err := write(string(f), key); err != nil {
		return err
	}
	return f.syncFolder()
}

// Advance puts the next key in f's place.
func (f VaultKeyFile) Advance() error {
	if err := os.Rename(string(f.Next()), string(f)); err != nil {
		return err
	}
	return f.syncFolder()
}

func (f VaultKeyFile) syncFolder() error {
	folder, err := os.Open(filepath.Dir(string(f)))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
