package store

import (
	"errors"

	"golang.org/x/sys/unix"
)

func fileID(path string) (placeID, error) {
	var info unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_BTIME, &info)
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) { // an old kernel, or a container's filter
		var basic unix.Stat_t
		err := unix.Stat(path, &basic)
		return placeID{Inode: basic.Ino}, err
	}
	id := placeID{Inode: info.Ino}
	if info.Mask&unix.STATX_BTIME != 0 {
		id.Born = info.Btime.Sec*1e6 + int64(info.Btime.Nsec)/1e3
	}
	return id, err
}
