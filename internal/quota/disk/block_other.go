//go:build !linux

package disk

import "syscall"

// blockSize returns the unit of fs's counts.
func blockSize(fs *syscall.Statfs_t) uint64 { return uint64(fs.Bsize) }
