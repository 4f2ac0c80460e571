package tools

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// Resolve returns the absolute path that name leads to, as the file tools read it.
func (s *Set) Resolve(name string) (string, error) { return s.resolve(name) }

// OpenFile opens the regular file that name leads to, for reading.
func (s *Set) OpenFile(name string) (*os.File, int64, error) { return s.open(name, os.O_RDONLY) }

// OpenFolder opens the folder that name leads to. It refuses /proc, and the root folder, from
// which a path would lead there.
func (s *Set) OpenFolder(name string) (*os.Root, error) {
	path, err := s.resolve(name)
	if err != nil {
		return nil, err
	}
	f, err := openNoMagicLinks(path, os.O_RDONLY|syscall.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	// Check what was opened, since a command may have swapped any part of the path.
	var folder, root, proc syscall.Stat_t
	if err := errors.Join(syscall.Fstat(int(f.Fd()), &folder), syscall.Stat("/", &root), syscall.Stat("/proc", &proc)); err != nil {
		return nil, err
	}
	if folder.Dev == proc.Dev {
		return nil, fmt.Errorf("%s: %w", name, errProc)
	}
	if folder.Dev == root.Dev && folder.Ino == root.Ino {
		return nil, errors.New("the sandbox's root folder cannot be used; name a folder in it, such as " + s.workdir)
	}
	return os.OpenRoot(fmt.Sprint("/proc/self/fd/", f.Fd()))
}
