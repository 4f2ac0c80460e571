package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sys/unix"
)

// A folder is an open directory's descriptor. Names are resolved in it one path element at a
// time, and no symlink is followed.
type folder int

const (
	openFile   = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY // it may have become a FIFO
	openFolder = openFile | unix.O_DIRECTORY

	// cwd is the parent to use for a name that is a whole path.
	cwd folder = unix.AT_FDCWD

	toRead  = 0o400
	toList  = 0o500
	toEmpty = 0o700
)

// namesAtOnce bounds the memory for a huge folder, which is read several times.
var namesAtOnce = 1 << 16

// isChangedErr reports whether an error means that a name was removed or replaced, or that
// we may not access it.
func isChangedErr(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	return slices.Contains([]unix.Errno{
		unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.ENXIO, unix.EINVAL, unix.ESTALE,
		unix.EACCES, unix.EPERM, unix.EAGAIN, unix.EOPNOTSUPP,
	}, errno)
}

// retry repeats a call that a signal cut short, as some file systems allow.
func retry[T any](call func() (T, error)) (T, error) {
	for {
		if v, err := call(); !errors.Is(err, unix.EINTR) {
			return v, err
		}
	}
}

func (f folder) stat(name string) (unix.Stat_t, error) {
	return retry(func() (st unix.Stat_t, err error) {
		err = unix.Fstatat(int(f), name, &st, unix.AT_SYMLINK_NOFOLLOW)
		return st, err
	})
}

func (f folder) open(name string, flags int) (int, error) {
	return retry(func() (int, error) { return unix.Openat(int(f), name, flags, 0o600) })
}

// forceOpen opens a file or folder, and temporarily grants its owner the needed permissions
// if they are missing. release restores the mode and closes the descriptor.
func (f folder) forceOpen(name string, st *unix.Stat_t, flags, needed int) (fd int, release func(), err error) {
	revoke := func() {}
	if int(st.Mode)&needed != needed && unix.Geteuid() != 0 {
		if revoke, err = f.grant(name, needed); err != nil {
			return -1, nil, err
		}
	}
	if fd, err = f.open(name, flags); err != nil {
		revoke()
		return -1, nil, err
	}
	return fd, func() { revoke(); unix.Close(fd) }, nil
}

// enter opens a subfolder, whatever its mode.
func (f folder) enter(name string, needed int) (_ folder, release func(), err error) {
	st, err := f.stat(name)
	if err != nil {
		return -1, nil, err
	}
	fd, release, err := f.forceOpen(name, &st, openFolder, needed)
	return folder(fd), release, err
}

// each calls fn with the folder's names in order, each once.
func (f folder) each(fn func(name string) error) error {
	for after := ""; ; {
		names, more, err := f.namesAfter(after)
		if err != nil {
			return err
		}
		for _, after = range names {
			if err := fn(after); err != nil {
				return err
			}
		}
		if !more {
			return nil
		}
	}
}

func (f folder) namesAfter(after string) (names []string, more bool, err error) {
	trim := func() {
		slices.Sort(names)
		names = slices.Compact(names)
		if len(names) > namesAtOnce {
			names = names[:namesAtOnce]
			more = true
		}
	}
	if _, err := unix.Seek(int(f), 0, io.SeekStart); err != nil {
		return nil, false, fmt.Errorf("list a folder: %w", err)
	}
	var batch []string
	var buf [8 << 10]byte
	for seen := 0; seen <= 2*maxEntries; seen += len(batch) { // bounded, since the folder may grow as fast as it is read
		n, err := retry(func() (int, error) { return unix.ReadDirent(int(f), buf[:]) })
		if err != nil && !isChangedErr(err) {
			return nil, false, fmt.Errorf("list a folder: %w", err)
		}
		if n <= 0 {
			break
		}
		_, _, batch = unix.ParseDirent(buf[:n], -1, batch[:0])
		for _, name := range batch {
			if name > after {
				names = append(names, name)
			}
		}
		if len(names) >= 2*namesAtOnce {
			trim()
		}
	}
	trim()
	return names, more, nil
}

// empty removes everything in the folder.
func (f folder) empty() error { return f.emptyExcept(nil) }

// remove removes a name and what is below it, but for the skipped paths.
func (f folder) remove(name string, skip skipList) error {
	if unix.Unlinkat(int(f), name, 0) == nil {
		return nil
	}
	inner, release, err := f.enter(name, toEmpty)
	if err != nil {
		return fmt.Errorf("remove %q: %w", name, err)
	}
	defer release()
	if err := inner.emptyExcept(skip); err != nil {
		return err
	}
	return f.removeFolder(name, skip)
}

// entryOf returns an entry with no content. Its kind is zero for a type of file that is not
// saved.
func entryOf(name string, st *unix.Stat_t) entry {
	e := entry{name: name, mode: uint32(st.Mode & modeBits)} //nolint:unconvert // narrower on macOS
	e.sec, e.nsec = st.Mtim.Unix()
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		e.kind = kindFile
		e.size = st.Size
		e.stamp = stamp{st.Ctim.Nano(), st.Ino}
	case unix.S_IFLNK:
		e.kind = kindSymlink
		e.size = st.Size
	case unix.S_IFDIR:
		e.kind = kindFolder
	}
	return e
}
