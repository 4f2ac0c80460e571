//go:build !linux

package mnt

import (
	"errors"
	"os"
)

// No hand runs here.
func syncDisk(*os.Root) error { return errors.ErrUnsupported }
