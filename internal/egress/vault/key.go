package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/store"
)

const keySize = 32

// A key seals with AES-256-GCM and random nonces.
type key struct{ aead cipher.AEAD }

func generateKey() string {
	raw := make([]byte, keySize)
	rand.Read(raw)
	return base64.StdEncoding.EncodeToString(raw)
}

var standardAlphabet = strings.NewReplacer("-", "+", "_", "/", "=", "")

// parseKey reads either alphabet of base64, with or without padding.
func parseKey(text, source string) (*key, error) {
	raw, err := base64.RawStdEncoding.DecodeString(standardAlphabet.Replace(strings.TrimSpace(text)))
	if err != nil || len(raw) != keySize {
		return nil, fmt.Errorf("%s does not hold a vault key, which is %d bytes in base64, as `openssl rand -base64 %[2]d` prints them", source, keySize)
	}
	block, err := aes.NewCipher(raw)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &key{aead}, err
}

// binding is the associated data of a row, and part of the data format.
func binding(row store.Secret) []byte {
	return []byte("wakeful secret 1\x00" + row.Tenant + "\x00" + row.Owner + "\x00" + row.ID)
}

func (k *key) seal(row store.Secret, value []byte) store.Secret {
	row.Sealed = k.aead.Seal(nil, nil, value, binding(row))
	return row
}

func (k *key) open(row store.Secret) ([]byte, error) {
	value, err := k.aead.Open(nil, nil, row.Sealed, binding(row))
	if err != nil {
		return nil, fmt.Errorf("the secret of %s is damaged, or was moved from another row of the database; delete it and create it again", row.ID)
	}
	return value, nil
}

// opensAny reports whether k sealed the rows, even if some are damaged.
func (k *key) opensAny(rows []store.Secret) bool {
	return k != nil && slices.ContainsFunc(rows, func(row store.Secret) bool {
		_, err := k.open(row)
		return err == nil
	})
}
