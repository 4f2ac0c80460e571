package local

import (
	"errors"
	"io/fs"
	"os"
)

// originFile is where the guest notes that the workdir has been restored.
// Commands cannot reach it.
const originFile = "origin"

// openOrigin returns the marker for a guest to inherit. It must be called before a missing
// workdir is recreated, so that an empty folder never passes for the old files, wherever this
// process dies or the power fails.
func (f folder) openOrigin() (*os.File, error) {
	if _, err := os.Lstat(f.path("workspace")); errors.Is(err, fs.ErrNotExist) {
		if err := f.clearOrigin(); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(f.path(originFile), os.O_RDWR|os.O_CREATE, 0o600)
}

// clearOrigin durably empties the marker, if there is one.
func (f folder) clearOrigin() error {
	marker, err := os.OpenFile(f.path(originFile), os.O_WRONLY|os.O_TRUNC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(marker.Sync(), marker.Close())
}
