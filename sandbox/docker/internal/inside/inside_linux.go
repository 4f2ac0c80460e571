package inside

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/jail"
	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/internal/guest/tun"
)

// The descriptors that the set-up leaves open for the guest. They are far above those
// that the Go runtime opens for itself.
const (
	socketFD = 100
	originFD = 101
	shelfFD  = 102
)

// init runs the set-up, the guest or the relay in place of the program, whatever the program's
// main does. Go runs init on the main thread, which the set-up relies on: capabilities belong
// to threads.
func init() {
	if len(os.Args) != 2 || os.Args[0] != GuestPath {
		return
	}
	var err error
	switch os.Args[1] {
	case AsSetup:
		err = setUp()
	case asGuest:
		err = serve()
	case AsRelay:
		err = guest.Relay(socketPath)
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	unix.Exit(0) // not os.Exit, which pauses for a second in a binary built with -race
}

func readConfig() (Config, error) {
	var cfg Config
	if err := json.Unmarshal([]byte(os.Getenv(ConfigVariable)), &cfg); err != nil {
		return cfg, fmt.Errorf("read the guest's configuration: %w", err)
	}
	return cfg, nil
}

// setUp opens, as root, what commands must not reach. It then gives up every
// privilege and becomes the guest, so it returns only on failure.
func setUp() error {
	if os.Getpid() != 1 {
		return errors.New("the guest must be the container's first process")
	}
	cfg, err := readConfig()
	if err != nil {
		return err
	}
	if err := openSocket(); err != nil {
		return err
	}
	origin, err := os.OpenFile(StateDir+"/origin", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err := handOver(origin, originFD); err != nil {
		return err
	}
	if !cfg.Building {
		makeLinks(cfg.Links)
		shareTrustStores()
		_ = tun.Create() // the guest tells the server whether it has the device
		if err := openShelf(); err != nil {
			return err
		}
		if err := dropRoot(cfg); err != nil {
			return err
		}
	}
	return syscall.Exec(GuestPath, []string{GuestPath, asGuest}, os.Environ())
}

// handOver moves a file to a descriptor that stays open when the set-up becomes the guest.
func handOver(file *os.File, fd int) error {
	return errors.Join(unix.Dup3(int(file.Fd()), fd, 0), file.Close())
}

// openSocket listens in a folder that only the relay's group can enter. It sets the group
// itself, because Podman refuses gid= among the options of a tmpfs.
func openSocket() error {
	if err := errors.Join(os.Chown(LinkDir, 0, RelayID), os.Chmod(LinkDir, 0o750)); err != nil {
		return err
	}
	unix.Umask(0)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socketPath})
	unix.Umask(0o022)
	if err != nil {
		return err
	}
	socket, err := listener.File()
	if err != nil {
		return err
	}
	return handOver(socket, socketFD)
}

// makeLinks ignores failures: the guest tells the model of a link that is missing.
func makeLinks(links []string) {
	for _, link := range links {
		_ = os.MkdirAll(path.Dir(link), 0o755)
		_ = os.Symlink(path.Join(mnt.Dir, mnt.Uploads, link), link)
	}
}

// shareTrustStores lets the guest replace the system's bundle and Java's keystore. An image may lack either.
func shareTrustStores() {
	for _, dir := range []string{TrustDir, TrustDir + "/java"} {
		_ = os.Chown(dir, agentID, agentID)
	}
}

// openShelf gives the guest a descriptor for [ShelfDir], through which it can write to the
// mounts. Only root can then reach that folder by its path.
func openShelf() error {
	if err := errors.Join(os.MkdirAll(ShelfDir, 0o755), os.Chmod(StateDir, 0o700), os.Chown(ShelfDir, agentID, agentID)); err != nil {
		return err
	}
	shelf, err := os.Open(ShelfDir)
	if err != nil {
		return err
	}
	return handOver(shelf, shelfFD)
}

// dropRoot gives the agent's user its folders, and becomes that user.
func dropRoot(cfg Config) error {
	dirs := slices.Clone(WritableDirs)
	for _, m := range cfg.Mnt.Mounts {
		dirs = append(dirs, fmt.Sprintf("/proc/self/fd/%d/%s", shelfFD, m.Name))
	}
	for _, dir := range dirs {
		if err := os.Chown(dir, agentID, agentID); err != nil {
			return err
		}
	}
	if err := jail.Become(agentID); err != nil {
		return fmt.Errorf("give up root: %w", err)
	}
	for _, dir := range dirs {
		if err := os.Chmod(dir, 0o755); err != nil { // a command may have changed it in an earlier container
			return err
		}
	}
	return nil
}

// serve runs the guest on the descriptors that the set-up has left.
func serve() error {
	cfg, err := readConfig()
	if err != nil {
		return err
	}
	cfg.Mnt.Shelf = fmt.Sprint("/proc/self/fd/", shelfFD)
	unix.CloseOnExec(shelfFD)
	cfg.Env = guest.InheritEnv(cfg.Env, ConfigVariable+"=")
	cfg.TUN = tun.Inherit()
	cfg.Origin = os.NewFile(originFD, "origin")
	socket := os.NewFile(socketFD, "socket")
	listener, err := net.FileListener(socket)
	socket.Close()
	if err != nil {
		return fmt.Errorf("take over the guest's socket: %w", err)
	}
	return guest.Serve(listener, cfg.Config)
}
