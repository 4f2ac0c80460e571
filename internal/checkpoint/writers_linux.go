package checkpoint

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// writers holds the files of a workspace that processes have open for writing,
// with the stamp of each.
type writers map[stamp]bool

// findWriters reports whether its list is all that could write with no event. It
// is not if a process cannot be looked into, or has a shared mapping of a file there.
func findWriters(workspace string) (_ writers, known bool) {
	found, prefix := writers{}, workspace+"/"
	list := processes()
	for _, process := range list {
		// Descriptors come first, since a process may map a file and then close it.
		err := found.addOpenFiles(process, prefix)
		mapped := false
		if err == nil {
			err = eachSharedMapping(process, func(_ uint64, line string) {
				mapped = mapped || strings.Contains(line, " "+prefix)
			})
		}
		if mapped || err != nil && !isGone(err) {
			return nil, false
		}
	}
	return found, len(list) > 0
}

func (w writers) addOpenFiles(process, prefix string) error {
	descriptors, err := os.ReadDir(process + "/fd")
	if err != nil {
		return err
	}
	for _, descriptor := range descriptors {
		if err := w.addOpenFile(process+"/fd/"+descriptor.Name(), prefix); err != nil && !isGone(err) {
			return err
		}
	}
	return nil
}

func (w writers) addOpenFile(link, prefix string) error {
	path, err := os.Readlink(link)
	if err != nil || !strings.HasPrefix(path, prefix) {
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
	w[stamp{st.Ctim.Nano(), st.Ino}] = true
	return nil
}

// isGone reports whether an error comes of a process having ended, or closed a file.
func isGone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) }
