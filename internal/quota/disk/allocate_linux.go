package disk

import (
	"errors"
	"os"
	"syscall"
)

// allocate gives a file blocks up to a size.
func allocate(file *os.File, size int64) error {
	err := syscall.Fallocate(int(file.Fd()), 0, 0, size)
	if errors.Is(err, errors.ErrUnsupported) { // as on NFS 3
		return fill(file, size)
	}
	return err
}
