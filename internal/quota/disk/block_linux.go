package disk

import (
	"cmp"
	"syscall"
)

// blockSize returns the unit of fs's counts. Bsize is only the best size for a
// write, which a FUSE or virtiofs mount may give as far larger.
func blockSize(fs *syscall.Statfs_t) uint64 { return uint64(cmp.Or(fs.Frsize, fs.Bsize)) }
