package backend

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/mnt"
)

// maxSocketPath is what fits in the kernel's address of a Unix socket.
const maxSocketPath = 107

// init runs the guest or the relay in place of the program, whatever the program's main does.
// Go initializes a package as soon as its imports are ready, so this one must import little,
// and above all no net/http. Otherwise every sandbox would pay for the server's start-up too.
func init() {
	if len(os.Args) != 3 {
		return
	}
	var err error
	switch os.Args[1] {
	case guestCommand:
		err = runGuest(os.Args[2])
	case relayCommand:
		err = runRelay(os.Args[2])
	default:
		return
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[1], err)
		os.Exit(1)
	}
	unix.Exit(0) // not os.Exit, which pauses for a second in a binary built with -race
}

func runRelay(socket string) error {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	return guest.RelayTo(conn)
}

func runGuest(config string) error {
	var g Guest
	if err := json.Unmarshal([]byte(config), &g); err != nil {
		return fmt.Errorf("the argument must come from backend.Guest.Args: %w", err)
	}
	g.MountDir = cmp.Or(g.MountDir, filepath.Join(g.StateDir, "mnt"))
	g.Grace = cmp.Or(g.Grace, guest.DefaultGrace)
	if err := g.check(); err != nil {
		return err
	}
	if err := os.MkdirAll(g.StateDir, 0o700); err != nil {
		return err
	}
	origin, err := g.openOrigin()
	if err != nil {
		return err
	}
	defer origin.Close()
	cfg := guest.Config{
		Workdir:  g.Workdir,
		Home:     g.Home,
		OwnDir:   filepath.Join(g.StateDir, "run"),
		Env:      guest.InheritEnv(g.Env),
		Grace:    g.Grace,
		Packages: g.Packages,
		Mnt:      mnt.Config{Mounts: g.Mounts, Shelf: g.MountDir, Bare: g.MountDir != mnt.Dir, Sealed: true},
		Origin:   origin,
	}
	if g.Home != "" {
		cfg.Env = guest.InheritEnv(append(g.Env, "HOME="+g.Home))
	}
	if err := g.makeFolders(cfg.OwnDir); err != nil {
		return err
	}
	listener, err := g.listen()
	if err != nil {
		return err
	}
	return guest.Serve(listener, cfg)
}

func (g Guest) check() error {
	for _, field := range []struct{ name, path string }{
		{"Socket", g.Socket}, {"Workdir", g.Workdir}, {"StateDir", g.StateDir}, {"MountDir", g.MountDir},
	} {
		if !filepath.IsAbs(field.path) {
			return fmt.Errorf("the field Guest.%s is %q, and must be an absolute path", field.name, field.path)
		}
		// A restore empties the workdir.
		if field.name != "Workdir" && isWithin(field.path, g.Workdir) {
			return fmt.Errorf("the field Guest.%s is %q, and must lie outside Guest.Workdir", field.name, field.path)
		}
	}
	if err := g.checkHome(); err != nil {
		return err
	}
	if len(g.Socket) > maxSocketPath {
		return fmt.Errorf("the field Guest.Socket has %d bytes, and the limit is %d: use a shorter path", len(g.Socket), maxSocketPath)
	}
	return nil
}

// checkHome keeps a restore, which empties the home folder, away from the guest's other folders.
func (g Guest) checkHome() error {
	if g.Home == "" {
		return nil
	}
	holds := func(path string) bool { return isWithin(path, g.Home) }
	if !filepath.IsAbs(g.Home) || isWithin(g.Home, g.Workdir) || slices.ContainsFunc([]string{g.Socket, g.Workdir, g.StateDir, g.MountDir}, holds) {
		return fmt.Errorf("the field Guest.Home is %q, and must be an absolute path that lies outside Guest.Workdir and holds none of the guest's other paths", g.Home)
	}
	return nil
}

func isWithin(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && relative != ".." && !strings.HasPrefix(relative, "../")
}

// openOrigin opens the file in which the guest notes that the workdir has been restored.
// If the workdir is gone, it empties the file, so that a new folder does not pass for the old one.
func (g Guest) openOrigin() (*os.File, error) {
	flags := os.O_RDWR | os.O_CREATE
	if _, err := os.Lstat(g.Workdir); errors.Is(err, fs.ErrNotExist) {
		flags |= os.O_TRUNC
	}
	origin, err := os.OpenFile(filepath.Join(g.StateDir, "origin"), flags, 0o600)
	if err != nil {
		return nil, err
	}
	if err := origin.Sync(); err != nil {
		return nil, errors.Join(err, origin.Close())
	}
	return origin, nil
}

func (g Guest) makeFolders(ownDir string) error {
	folders := []string{g.Workdir, ownDir, filepath.Dir(g.Socket)}
	if g.Home != "" {
		folders = append(folders, g.Home)
	}
	for _, m := range g.Mounts {
		folders = append(folders, filepath.Join(g.MountDir, m.Name))
	}
	for _, folder := range folders {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return err
		}
	}
	if g.MountDir == mnt.Dir {
		_ = os.Symlink(g.Workdir, mnt.User) // the backend or an earlier guest may have made it
	}
	return nil
}

// listen opens the guest's socket. It replaces a socket that a dead guest has left, but not a
// live guest's socket.
func (g Guest) listen() (net.Listener, error) {
	conn, err := net.Dial("unix", g.Socket)
	if err == nil {
		conn.Close()
		return nil, fmt.Errorf("another guest is listening on %s: Create must stop it first", g.Socket)
	}
	if info, err := os.Lstat(g.Socket); err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(g.Socket) // or else Listen reports that it is in use
	}
	umask := unix.Umask(0o077)
	defer unix.Umask(umask)
	return net.Listen("unix", g.Socket)
}
