package checkpoint

import (
	"errors"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// writers holds the stamps of a workdir's files that processes have open for writing.
type writers map[stamp]bool

var errMapped = errors.New("a file of the workspace is mapped")

// findWriters lists the workdir's files that are open for writing. known reports whether the
// list covers everything that could write with no inotify event. It is false if a command's
// process cannot be inspected, or has a shared mapping of a file in the workdir.
func findWriters(workdir *unix.Stat_t) (_ writers, known bool) {
	s := &writerSearch{workdir: workdir, found: writers{}, inside: map[string]bool{}}
	list := processes()
	for _, process := range list {
		err := s.inspect(process)
		if errors.Is(err, unix.EACCES) && isAnotherUsers(process) {
			continue // not a command's process; for example, the relay to a container
		}
		if err != nil && !isGone(err) {
			return nil, false
		}
	}
	return s.found, len(list) > 0
}

type writerSearch struct {
	workdir *unix.Stat_t
	found   writers
	inside  map[string]bool // by folder
}

func (s *writerSearch) inspect(process string) error {
	// Descriptors come first, since a process may map a file and then close it.
	descriptors, err := os.ReadDir(process + "/fd")
	if err != nil {
		return err
	}
	for _, descriptor := range descriptors {
		if err := s.addOpenFile(process + "/fd/" + descriptor.Name()); err != nil && !isGone(err) {
			return err
		}
	}
	mapped := false
	err = eachSharedMapping(process, func(_ uint64, line string) {
		_, file, named := strings.Cut(line, "/")
		mapped = mapped || named && s.isInside(path.Dir("/"+file))
	})
	if mapped {
		return errMapped
	}
	return err
}

func (s *writerSearch) addOpenFile(link string) error {
	file, err := os.Readlink(link)
	if err != nil || !path.IsAbs(file) || !s.isInside(path.Dir(file)) {
		return err
	}
	// The link's own mode tells what the file was opened for.
	var st unix.Stat_t
	if err := unix.Lstat(link, &st); err != nil || st.Mode&unix.S_IWUSR == 0 {
		return err
	}
	if err := unix.Stat(link, &st); err != nil {
		return err
	}
	s.found[stamp{st.Ctim.Nano(), st.Ino}] = true
	return nil
}

// isInside reports whether a folder is the workdir or below it. It compares inodes and not
// paths, since the workdir is mounted in more than one place.
func (s *writerSearch) isInside(folder string) bool {
	inside, known := s.inside[folder]
	if known || folder == "/" {
		return inside
	}
	inside = s.isInside(path.Dir(folder))
	if !inside {
		st, err := cwd.stat(folder)
		inside = err == nil && st.Dev == s.workdir.Dev && st.Ino == s.workdir.Ino
	}
	s.inside[folder] = inside
	return inside
}

// isAnotherUsers reports whether a process has a user that ours cannot become.
func isAnotherUsers(process string) bool {
	status, _ := os.ReadFile(process + "/status")
	_, users, found := strings.Cut(string(status), "\nUid:\t")
	return found && os.Getuid() != 0 && !strings.HasPrefix(users, strconv.Itoa(os.Getuid())+"\t")
}

// isGone reports whether an error means that a process has exited, or has closed a file.
func isGone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) }
