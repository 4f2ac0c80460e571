package checkpoint

import "golang.org/x/sys/unix"

// lend adds permissions to a file or folder. Before Linux 6.6, only the way
// through /proc changes the mode of what cannot be opened and follows no link.
func (f folder) lend(name string, needed int) (takeBack func(), err error) {
	fd, err := f.open(name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC)
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	if err = unix.Fstat(fd, &st); err == nil && st.Mode&unix.S_IFMT == unix.S_IFLNK {
		err = unix.ELOOP
	}
	path, mode := folder(fd).procPath(), st.Mode&modeBits
	lent := mode | uint32(needed)
	if err == nil {
		err = unix.Chmod(path, lent)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return func() {
		// A mode that a command has set meanwhile stands.
		if unix.Fstat(fd, &st) == nil && st.Mode&modeBits == lent {
			_ = unix.Chmod(path, mode) // it has just worked
		}
		unix.Close(fd)
	}, nil
}

// sync makes everything below the folder durable, at far less than the cost of
// doing so for each file.
func (f folder) sync() error { return unix.Syncfs(int(f)) }
