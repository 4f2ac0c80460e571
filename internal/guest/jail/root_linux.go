package jail

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	inert    = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	writable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = writable | unix.MOUNT_ATTR_RDONLY
	device   = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC | unix.MOUNT_ATTR_RDONLY
)

// preload is a file through which an earlier instance could inject code into this program.
const preload = "/etc/ld.so.preload"

var (
	devices  = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
	devLinks = map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2",
		"/dev/ptmx": "pts/ptmx",
	}

	// These parts of /proc describe or control the host.
	procMasked = []string{
		"acpi", "asound", "bus", "cmdline", "config.gz", "fs", "interrupts", "irq", "kallsyms", "kcore",
		"key-users", "keys", "kmsg", "latency_stats", "modules", "sched_debug", "scsi", "sysrq-trigger", "timer_list",
	}
)

// A tree is a copy of a host mount that is attached nowhere yet.
type tree struct {
	fd     int
	target string
}

// detach opens a writable, unattached copy of the mount at path as fd, which stays open
// across exec.
func detach(path string, fd int) error {
	copied, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err == nil {
		err = unix.Dup3(copied, fd, 0)
	}
	return pathError("copy the mount", path, err)
}

// takeTrees copies every mount that the jail gets from the host, while the
// host's paths can still be walked. It returns parents before their children.
func (p *Plan) takeTrees() ([]tree, error) {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, err
	}
	var trees []tree
	if p.Shelf != "" {
		if err := detach(p.Shelf, ShelfFD); err != nil {
			return nil, err
		}
	}
	take := func(m Mount, attributes uint64) error {
		fd, err := unix.OpenTree(unix.AT_FDCWD, m.Source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		if err == nil {
			err = unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes})
		}
		trees = append(trees, tree{fd, m.Target})
		return pathError("copy the mount", m.Source, err)
	}
	for _, path := range devices {
		if err := take(Mount{path, path}, device); err != nil {
			return nil, err
		}
	}
	for _, m := range p.Private {
		if err := take(m, writable); err != nil {
			return nil, err
		}
	}
	// Masks go on before a copy is made, and travel with it. The deepest
	// source goes first, because it may lie below a mask of a later one.
	slices.SortFunc(p.Shown, func(a, b Mount) int { return cmp.Compare(len(b.Source), len(a.Source)) })
	for _, m := range p.Shown {
		for _, path := range p.Hidden {
			if path != m.Source && !strings.HasPrefix(path, m.Source+"/") {
				continue
			}
			if err := p.mask(path); err != nil {
				return nil, err
			}
		}
		if err := take(m, readOnly); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(trees, func(a, b tree) int { return cmp.Compare(a.target, b.target) })
	return trees, nil
}

// buildRoot replaces the host's file system with the jail's. The switch comes
// first, so that no path walked afterwards can lead to the host.
func (p *Plan) buildRoot(trees []tree, overlay string) error {
	if err := pivot(overlay); err != nil {
		return err
	}
	sealed := []string{"/proc/sys", "/"}
	if p.Overlay != nil {
		sealed = []string{"/proc/sys", "/dev", OwnDir}
		for _, dir := range sealed[1:] {
			if err := mountNew("tmpfs", dir, unix.MS_NOSUID|unix.MS_NODEV, "mode=0755"); err != nil {
				return err
			}
		}
	} else if err := detach("/", RootFD); err != nil {
		return err
	}
	for _, t := range trees {
		if err := p.attach(t); err != nil {
			return err
		}
	}
	for path, content := range p.Files {
		if err := p.writeFile(path, content); err != nil {
			return err
		}
	}
	for _, links := range []map[string]string{devLinks, p.Links} {
		for _, path := range slices.Sorted(maps.Keys(links)) { // parents first
			// A link that exists has come with a shown folder.
			if err := errors.Join(p.mkdirs(filepath.Dir(path)), os.Symlink(links[path], path)); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	for _, name := range procMasked {
		if err := p.mask("/proc/" + name); err != nil {
			return err
		}
	}
	if info, err := os.Lstat(preload); p.Overlay != nil && err == nil && info.Mode()&fs.ModeSymlink != 0 {
		_ = os.Remove(preload) // or else the mask fails
	}
	err := errors.Join(
		mountNew("devpts", "/dev/pts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620,max=256"),
		mountNew("tmpfs", "/dev/shm", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf("mode=1777,nr_inodes=64k,size=%d", p.SharedSize)),
		mount("/proc/sys", "/proc/sys", "", unix.MS_BIND, ""),
		p.mask(preload),
	)
	for _, dir := range sealed {
		err = errors.Join(err, seal(dir))
	}
	return err
}

// pivot switches the root to an overlay with these options, or to an empty tmpfs if there
// are none. It mounts a fresh /proc there, and detaches the host's root.
func pivot(overlay string) error {
	// Any folder would do as the stage, and every host has this one.
	const stage = "/dev"
	if overlay != "" {
		if err := mount("overlay", stage, "overlay", unix.MS_NOSUID|unix.MS_NODEV, overlay); err != nil {
			return fmt.Errorf("%s: %w", OverlayRefused, err)
		}
	} else if err := mount("tmpfs", stage, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0755"); err != nil {
		return err
	}
	// The kernel grants a new /proc only while the host's is in full view.
	if err := mountNew("proc", stage+"/proc", inert, ""); err != nil {
		return fmt.Errorf("%s: %w", ProcRefused, err)
	}
	if err := os.Chdir(stage); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return os.NewSyscallError("detach the host's root", err)
	}
	return os.Chdir("/")
}

func (p *Plan) attach(t tree) error {
	defer unix.Close(t.fd)
	var st unix.Stat_t
	if err := unix.Fstat(t.fd, &st); err != nil {
		return pathError("stat", t.target, err)
	}
	if st.Mode&unix.S_IFMT == unix.S_IFDIR {
		if err := p.mkdirs(t.target); err != nil {
			return err
		}
	} else {
		if err := p.mkdirs(filepath.Dir(t.target)); err != nil {
			return err
		}
		if err := unix.Mknod(t.target, unix.S_IFREG|0o644, 0); err != nil && !errors.Is(err, fs.ErrExist) {
			return pathError("create", t.target, err)
		}
	}
	err := unix.MoveMount(t.fd, "", unix.AT_FDCWD, t.target, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS)
	return pathError("mount", t.target, err)
}

// writeFile writes one of the plan's files. In an overlay, the image or an earlier instance may
// have left a link or a pipe there. That is removed and never opened, because the set-up still
// has descriptors of the host's folders.
func (p *Plan) writeFile(path, content string) error {
	if err := p.mkdirs(filepath.Dir(path)); err != nil {
		return err
	}
	if p.Overlay != nil {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return os.WriteFile(path, []byte(content), 0o644)
}

// mkdirs makes path a folder. In an overlay or below a private mount, an earlier
// instance may have left a file or a link in the way; that is removed and never followed.
func (p *Plan) mkdirs(path string) error {
	if path == "/" || p.Overlay == nil && !slices.ContainsFunc(p.Private, func(m Mount) bool { return strings.HasPrefix(path, m.Target+"/") }) {
		return os.MkdirAll(path, 0o755)
	}
	if err := p.mkdirs(filepath.Dir(path)); err != nil {
		return err
	}
	if info, err := os.Lstat(path); err == nil && !info.IsDir() {
		_ = os.Remove(path) // fails only within a shown folder, whose links are the host's
	}
	return os.MkdirAll(path, 0o755)
}

// mask makes path look empty, if it exists.
func (p *Plan) mask(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.IsDir():
		return mount("tmpfs", path, "tmpfs", inert|unix.MS_RDONLY, fmt.Sprintf("mode=0555,uid=%d,gid=%[1]d", p.id()))
	default:
		return mount("/dev/null", path, "", unix.MS_BIND, "")
	}
}

// seal makes the one mount at path read-only.
func seal(path string) error {
	return pathError("make read-only", path, unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_set: readOnly}))
}

func mountNew(kind, target string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	return mount(kind, target, kind, flags, options)
}

func mount(source, target, kind string, flags uintptr, options string) error {
	return pathError("mount", target, unix.Mount(source, target, kind, flags, options))
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
