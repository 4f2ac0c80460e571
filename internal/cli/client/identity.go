package client

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"sync"
)

// ClientID identifies this user's installation among others that share an API key. It is empty
// if the user has no configuration folder, and the key alone then identifies the user.
var ClientID = sync.OnceValue(func() string {
	dir, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	path := filepath.Join(dir, "wakeful", "client-id")
	seed, err := os.ReadFile(path)
	if err != nil {
		_ = createOnce(path, rand.Text()+"\n") // another command may be first
		seed, err = os.ReadFile(path)
	}
	if err != nil {
		return ""
	}
	return ShortHash(string(seed))
})

// createOnce creates a file atomically, unless it already exists.
func createOnce(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft := path + "." + rand.Text()
	defer os.Remove(draft)
	if err := os.WriteFile(draft, []byte(content), 0o600); err != nil {
		return err
	}
	return os.Link(draft, path)
}

// ShortHash returns 32 hexadecimal digits that stand for a text.
func ShortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
