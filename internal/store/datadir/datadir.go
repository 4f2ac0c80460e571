// Package datadir owns the small files through which a server's commands find
// it: the key that it generated, and the address that it listens on.
package datadir

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// KeyPrefix begins every generated key, so that it is never mistaken for a
// model service's.
const KeyPrefix = "wakeful-"

// NewKey returns a fresh API key.
func NewKey() string { return KeyPrefix + strings.ToLower(rand.Text()+rand.Text()) }

// KeyFile returns the path of the generated key.
func KeyFile(dir string) string { return filepath.Join(dir, "api-key") }

func addressFile(dir string) string { return filepath.Join(dir, "address") }

// Key returns the generated key.
func Key(dir string) (string, error) { return read(KeyFile(dir)) }

// FirstKey returns the chosen key, or else the generated one, which it makes
// if need be. The caller must own the directory.
func FirstKey(dir, chosen string) (string, error) {
	if chosen != "" {
		if strings.ContainsFunc(chosen, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return "", errors.New("the API key (WAKEFUL_API_KEY) must be printable ASCII with no spaces")
		}
		return chosen, nil
	}
	key, err := Key(dir)
	if key != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	key = NewKey()
	return key, write(KeyFile(dir), key)
}

// An Address says where the directory's owner listens.
type Address struct {
	URL      string
	Embedded bool   // the server lasts only as long as one command
	Pin      []byte // for HTTPS, the one certificate to trust, in DER
}

// The words that may follow the URL in the file.
const (
	embedded = "embedded"
	pin      = "pin="
)

// ReadAddress returns the owner's address. It may be stale after a crash.
func ReadAddress(dir string) (a Address, err error) {
	line, err := read(addressFile(dir))
	a.URL, line, _ = strings.Cut(line, " ")
	for word := range strings.FieldsSeq(line) {
		if text, ok := strings.CutPrefix(word, pin); ok {
			a.Pin, err = base64.StdEncoding.DecodeString(text)
		}
		a.Embedded = a.Embedded || word == embedded
	}
	return a, err
}

// SetAddress publishes the owner's address.
func SetAddress(dir string, a Address) error {
	line := a.URL
	if a.Embedded {
		line += " " + embedded
	}
	if a.Pin != nil {
		line += " " + pin + base64.StdEncoding.EncodeToString(a.Pin)
	}
	return write(addressFile(dir), line)
}

// ClearAddress removes the published URL, so that no key is sent to the next process that
// listens on the port.
func ClearAddress(dir string) { _ = os.Remove(addressFile(dir)) }

func read(path string) (string, error) {
	data, err := os.ReadFile(path)
	return strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF")), err
}

// write atomically replaces a file, and makes it readable only by its owner.
func write(path, line string) error {
	file, err := os.OpenFile(path+".new", os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, line)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Docker returns the folder of the Docker provider. It holds only the mark by which a server
// recognizes its own containers.
func Docker(dir string) string { return filepath.Join(dir, "sandboxes-docker") }

// ForgetContainers removes that folder from a copy of a data directory, so that the copy
// leaves the original's containers alone.
func ForgetContainers(dir string) error { return os.RemoveAll(Docker(dir)) }
