package tools

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// openNoMagicLinks opens a file without following /proc's links to descriptors, some of
// which lead to the writable side of read-only mounts.
func openNoMagicLinks(path string, flag int) (*os.File, error) {
	how := unix.OpenHow{Flags: uint64(flag | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_MAGICLINKS}
	if flag&os.O_CREATE != 0 {
		how.Mode = 0o666
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &how)
	switch {
	case errors.Is(err, unix.EINTR):
		return openNoMagicLinks(path, flag)
	case errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM): // an old container runtime's seccomp filter
		return os.OpenFile(path, flag, 0o666)
	case err != nil:
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	default:
		return os.NewFile(uintptr(fd), path), nil
	}
}
