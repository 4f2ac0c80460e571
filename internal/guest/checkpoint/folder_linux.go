package checkpoint

import "golang.org/x/sys/unix"

// grant temporarily adds permissions to a file or folder. It goes through /proc, which
// before Linux 6.6 is the only way to change the mode of a file that cannot be opened
// without following symlinks.
func (f folder) grant(name string, needed int) (revoke func(), err error) {
	fd, err := f.open(name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC)
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	if err = unix.Fstat(fd, &st); err == nil && st.Mode&unix.S_IFMT == unix.S_IFLNK {
		err = unix.ELOOP
	}
	path := folder(fd).procPath()
	mode := st.Mode & modeBits
	granted := mode | uint32(needed)
	if err == nil {
		err = unix.Chmod(path, granted)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return func() {
		// If a command has set another mode meanwhile, keep that mode.
		if unix.Fstat(fd, &st) == nil && st.Mode&modeBits == granted {
			_ = unix.Chmod(path, mode) // the same call has just succeeded
		}
		unix.Close(fd)
	}, nil
}

// sync makes everything below the folder durable, at far less than the cost of
// doing so for each file.
func (f folder) sync() error { return unix.Syncfs(int(f)) }
