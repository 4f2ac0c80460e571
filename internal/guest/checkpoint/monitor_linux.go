package checkpoint

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// Each watch is one-shot, so that writers pay for only one event. Any event leads to a walk,
// which sets all watches again.
const watchedEvents = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_CREATE | unix.IN_DELETE |
	unix.IN_MOVE | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONESHOT

const zfsMagic = 0x2fc12fc1

// localFileSystems report every change to inotify. Network and overlay ones do not.
var localFileSystems = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, zfsMagic,
}

// A monitor tells, without a walk, that a workdir has not changed since the last walk. In
// doubt it reports a change, so it may cause a needless walk but never misses a change.
//
// It has inotify watch each folder. That misses two kinds of write:
//
//   - One through a memory mapping, or by asynchronous I/O. Its file was opened for
//     writing, so either that has since been closed, which is an event, or it is
//     among the [writers].
//   - One through a hard link outside the workdir. No command can make such a
//     link if the workdir is a mount of its own, and a walk notices any that exists.
//
// A nil monitor watches nothing.
type monitor struct {
	events     *os.File // keeps fd open until the monitor is closed or dropped
	fd         int
	workdir    unix.Stat_t
	maxWatches int

	// Of the last walk.
	writers writers // as they were just before it
	watches int
	unsure  bool
	root    blob.Hash // zero unless it has finished, and can be relied on
}

// canMonitor reports whether a workdir is a mount of its own, of a local file system.
func canMonitor(top folder) bool {
	var fs unix.Statfs_t
	var st unix.Statx_t
	if unix.Fstatfs(int(top), &fs) != nil || unix.Statx(int(top), "", unix.AT_EMPTY_PATH, 0, &st) != nil {
		return false
	}
	return slices.Contains(localFileSystems, uint32(fs.Type)) && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// newMonitor returns nil if no inotify instance is available.
func newMonitor(top folder) *monitor {
	workdir, err := top.stat(".")
	if err != nil {
		return nil
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	m := &monitor{events: os.NewFile(uintptr(fd), "inotify"), fd: fd, workdir: workdir, maxWatches: shareOfWatches()}
	m.unchangedSince(blob.Hash{})
	return m
}

// shareOfWatches leaves most of the user's inotify watches to the commands.
func shareOfWatches() int {
	const leastDefault = 8192
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		limit = leastDefault
	}
	return limit / 4
}

// unchangedSince reports whether a walk would find the tree base. If not, the
// monitor is ready for that walk.
func (m *monitor) unchangedSince(base blob.Hash) bool {
	if m == nil {
		return false
	}
	// In this order, a file that is closed meanwhile shows up either as a writer or as an
	// event.
	now, known := findWriters(&m.workdir)
	quiet := m.drain()
	if known && quiet && base == m.root && base != (blob.Hash{}) && maps.Equal(now, m.writers) {
		return true
	}
	m.writers = now
	m.watches = 0
	m.unsure = !known
	m.root = blob.Hash{}
	return false
}

// drain discards the events, and reports whether there were none. A queue overflow counts as
// an event.
func (m *monitor) drain() (quiet bool) {
	var events [16 << 10]byte
	for quiet = true; ; quiet = false {
		_, err := retry(func() (int, error) { return unix.Read(m.fd, events[:]) })
		if err != nil {
			return quiet && errors.Is(err, unix.EAGAIN)
		}
	}
}

// watch must be called before a walk lists the folder. It returns false if no watches are
// left.
func (m *monitor) watch(f folder) bool {
	if m == nil {
		return true
	}
	m.watches++
	if m.watches > m.maxWatches {
		return false
	}
	_, err := unix.InotifyAddWatch(m.fd, f.procPath(), watchedEvents)
	if err != nil {
		m.markUnsure()
	}
	return !errors.Is(err, unix.ENOSPC)
}

// markUnsure records that the walk has met something which can change with no event.
func (m *monitor) markUnsure() {
	if m != nil {
		m.unsure = true
	}
}

// walked notes the tree that a walk has found.
func (m *monitor) walked(root blob.Hash) {
	if m != nil && !m.unsure {
		m.root = root
	}
}

func (m *monitor) close() { m.events.Close() }

func (f folder) procPath() string { return "/proc/self/fd/" + strconv.Itoa(int(f)) }
