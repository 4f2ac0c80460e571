package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/wakeful/wakeful/internal/wire/ids"
)

// WorkerID returns the id of the worker whose files are in a folder, and makes one if
// need be. It lasts as long as the files do, so that their sessions come back to them.
func WorkerID(dir string) (string, error) {
	path := filepath.Join(dir, "worker-id")
	id, err := read(path)
	if id != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return id, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	id = ids.New("worker")
	return id, write(path, id)
}
