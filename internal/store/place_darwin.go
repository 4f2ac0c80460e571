package store

import "golang.org/x/sys/unix"

func fileID(path string) (placeID, error) {
	var info unix.Stat_t
	err := unix.Stat(path, &info)
	return placeID{Inode: info.Ino, Born: info.Btim.Nano() / 1e3}, err
}
