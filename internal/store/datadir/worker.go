package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/wakeful/wakeful/internal/wire/ids"
)

// WorkerID returns the id of the worker whose files are in a folder, and creates an id if
// there is none. The id lasts as long as the files, so that sessions return to the worker
// that has their files.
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
