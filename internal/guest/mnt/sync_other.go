//go:build !linux

package mnt

import (
	"errors"
	"os"
)

// No guest runs on this system.
func syncDisk(*os.Root) error { return errors.ErrUnsupported }
