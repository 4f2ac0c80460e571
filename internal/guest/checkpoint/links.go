package checkpoint

import (
	"cmp"
	"crypto/rand"
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

// maxNames is how many of a file's names are kept as hard links, which is fewer than common
// file systems allow. Any more become copies.
const maxNames = 30_000

// A linkSet holds, by inode, the files with several names that a walk has met.
type linkSet map[uint64]*linked

type linked struct {
	identity
	names int // that the walk has met
	total int // that the file has
}

// An identity tells a file from another that has the same inode number.
type identity struct {
	device         uint64
	size, modified int64
}

func identityOf(st *unix.Stat_t) identity {
	return identity{uint64(st.Dev), st.Size, st.Mtim.Nano()} //nolint:unconvert // narrower on macOS
}

// first notes a file's first name, and reports whether others may link to it.
func (s linkSet) first(st *unix.Stat_t) bool {
	if st.Nlink < 2 || st.Ino == 0 || s[st.Ino] != nil || len(s) == maxKnown {
		return false
	}
	s[st.Ino] = &linked{identityOf(st), 1, int(st.Nlink)}
	return true
}

// again reports whether this is a further name of a file that has been noted.
func (s linkSet) again(st *unix.Stat_t) bool {
	l := s[st.Ino]
	if l == nil || st.Nlink < 2 || l.identity != identityOf(st) || l.names == maxNames {
		return false
	}
	l.names++
	return true
}

// complete reports whether the walk is known to have met all names of each file.
func (s linkSet) complete() bool {
	for _, l := range s {
		if l.names != l.total {
			return false
		}
	}
	return len(s) < maxKnown
}

// A linkStash is a temporary folder in which a restore keeps an extra hard link to each file
// that has several names. The first name may be too deep, or in a folder that cannot be
// entered.
type linkStash struct {
	top, at folder
	name    string // empty until it is needed
	release func()
}

func (s *linkStash) open() (err error) {
	if s.name != "" {
		return nil
	}
	name := ".links-" + rand.Text()
	if err := unix.Mkdirat(int(s.top), name, toEmpty); err != nil {
		return err
	}
	if s.at, s.release, err = s.top.enter(name, toEmpty); err == nil {
		s.name = name
	}
	return err
}

// link adds a file to the stash, or creates a hard link to a file that is in it.
func (s *linkStash) link(f folder, e entry) (err error) {
	if err := s.open(); err != nil {
		return err
	}
	number := strconv.FormatUint(e.link, 10)
	if e.kind == kindLink {
		err = unix.Linkat(int(s.at), number, int(f), e.name, 0)
	} else {
		err = unix.Linkat(int(f), e.name, int(s.at), number, 0)
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EEXIST) {
		return errBadLink
	}
	return err
}

func (s *linkStash) remove() error {
	if s.name == "" {
		return nil
	}
	defer s.release()
	return cmp.Or(s.at.empty(), unix.Unlinkat(int(s.top), s.name, unix.AT_REMOVEDIR))
}
