package store

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A backup or a restore is written in a partial folder beside its destination, which its
// process keeps locked. A killed process cannot remove the folder. The next backup or
// restore there removes it, and so does the server, which finds it through a link in the
// data directory.
const partialPrefix = ".wakeful-partial-"

// newPartial makes a partial folder in parent, for a copy from or to a data directory.
func newPartial(parent, dataDir string) (path string, remove func(), err error) {
	// An absolute path cannot be taken for one of SQLite's URIs.
	if parent, err = filepath.Abs(parent); err != nil {
		return "", nil, err
	}
	removePartials(parent)
	removePartials(dataDir)
	if path, err = os.MkdirTemp(parent, partialPrefix); err != nil {
		return "", nil, err
	}
	link := filepath.Join(dataDir, filepath.Base(path)+".link")
	_ = os.Symlink(path, link) // a backup needs no right to write to the data directory
	lock, err := lockDir(path)
	if err != nil {
		return "", nil, errors.Join(err, os.RemoveAll(path), os.Remove(link))
	}
	return path, func() {
		// If these fail, removePartials cleans up later.
		_ = os.RemoveAll(path)
		_ = os.Remove(link)
		lock.Close()
	}, nil
}

// removePartials removes the abandoned partial folders that are in a folder or linked from
// it. It ignores errors, such as those for another user's folders.
func removePartials(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), partialPrefix) {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		partial := path
		if target, err := os.Readlink(path); err == nil {
			partial = target
		}
		if strings.HasPrefix(filepath.Base(partial), partialPrefix) && abandoned(partial) && os.RemoveAll(partial) == nil {
			_ = os.Remove(path)
		}
	}
}

func abandoned(partial string) bool {
	// The creating process writes to the lock file once it holds the lock, a moment after
	// making the folder.
	if lock, err := os.Stat(filepath.Join(partial, "lock")); err == nil && lock.Size() > 0 {
		return !Locked(partial)
	}
	folder, err := os.Stat(partial)
	return err != nil || time.Since(folder.ModTime()) > time.Minute && !Locked(partial)
}
