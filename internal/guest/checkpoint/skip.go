package checkpoint

import (
	"strings"

	"golang.org/x/sys/unix"
)

// A skipList holds, by name, the paths in a folder that are neither saved nor replaced by a
// restore. A name with a nil list is skipped whole.
type skipList map[string]skipList

func newSkipList(paths []string) skipList {
	list := skipList{}
	for _, path := range paths {
		list.add(path)
	}
	return list
}

func (l skipList) add(path string) {
	name, rest, nested := strings.Cut(path, "/")
	if !nested || l.skips(name) {
		l[name] = nil
		return
	}
	if l[name] == nil {
		l[name] = skipList{}
	}
	l[name].add(rest)
}

func (l skipList) skips(name string) bool {
	below, listed := l[name]
	return listed && below == nil
}

// emptyExcept removes everything in the folder but the skipped paths and the folders above them.
func (f folder) emptyExcept(skip skipList) error {
	return f.each(func(name string) error {
		if skip.skips(name) {
			return nil
		}
		return f.remove(name, skip[name])
	})
}

// removeFolder removes a folder that has been emptied, unless it still holds a skipped path.
func (f folder) removeFolder(name string, skip skipList) error {
	err := unix.Unlinkat(int(f), name, unix.AT_REMOVEDIR)
	if skip != nil && err == unix.ENOTEMPTY { //nolint:errorlint // straight from the system call
		return nil
	}
	return err
}
