// Package trust makes a sandbox's programs trust the proxy's certificate authority, through
// the stores that they read by default: the system's bundle, Java's keystore and Chromium's
// NSS database. A provider makes the first two writable, with copies that only the sandbox sees.
package trust

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
)

// BundlePaths lists where distributions keep the system's roots, as PEM.
var BundlePaths = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"}

// maxStore bounds what is read of a store, which a command may have replaced.
const maxStore = 16 << 20

// SystemBundle returns the system's roots, or nothing if it has none.
func SystemBundle() []byte {
	for _, path := range BundlePaths {
		if bundle := read(path); len(bundle) > 0 {
			return bundle
		}
	}
	return nil
}

// JavaStores returns the keystores of the java on a search path and of the distribution.
// The first is the one that the command java reads, if it is installed.
func JavaStores(searchPath []string) (stores []string) {
	for _, dir := range searchPath {
		if java, err := filepath.EvalSymlinks(filepath.Join(dir, "java")); err == nil {
			home := filepath.Dir(filepath.Dir(java))
			stores = []string{filepath.Join(home, "lib/security/cacerts"), filepath.Join(home, "jre/lib/security/cacerts")}
			break
		}
	}
	return RealPaths(append(stores, "/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"))
}

// RealPaths resolves the paths that exist, and drops repeats.
func RealPaths(paths []string) (resolved []string) {
	for _, path := range paths {
		if path, err := filepath.EvalSymlinks(path); err == nil && !slices.Contains(resolved, path) {
			resolved = append(resolved, path)
		}
	}
	return resolved
}

// InstallBundle makes a bundle the system's.
func InstallBundle(bundle, roots []byte) {
	for i, path := range BundlePaths {
		if _, err := os.Stat(path); err == nil || i == 0 {
			_ = ensure(path, roots, bundle) // the variables still name the bundle
		}
	}
	// Debian's update-ca-certificates, which apt runs, builds the bundle anew from this folder.
	_ = ensure("/usr/local/share/ca-certificates/wakeful.crt", roots, roots)
}

// InstallKeystore puts a keystore in place of Java's own, and reports whether the command java now reads it.
func InstallKeystore(keystore, authority []byte, searchPath []string) (installed bool) {
	for i, path := range JavaStores(searchPath) {
		err := ensure(path, authority, keystore)
		installed = installed || i == 0 && err == nil
	}
	return installed
}

// InstallNSS puts a database where Chromium looks for the user's.
func InstallNSS(home string, database, authority []byte) error {
	return ensure(filepath.Join(home, ".pki/nssdb/cert9.db"), authority, database)
}

// ensure writes a store, unless it holds a certificate already. So it keeps what commands have added.
func ensure(path string, certificate, store []byte) error {
	if bytes.Contains(read(path), certificate) {
		return nil
	}
	if Replace(path, store) == nil {
		return nil
	}
	// A file that is mounted by itself cannot be replaced.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return errors.Join(err, os.ErrInvalid)
	}
	return os.WriteFile(path, store, 0o644)
}

// Replace replaces a file atomically, since a background job may be reading it. It never opens
// the existing path, where a command may have put something else.
func Replace(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Chmod(0o644), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// read returns nothing for what is not a regular file, such as a pipe that would block.
func read(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxStore {
		return nil
	}
	data, _ := os.ReadFile(path) // a store that cannot be read holds nothing
	return data
}
