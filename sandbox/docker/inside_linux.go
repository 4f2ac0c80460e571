package docker

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/jail"
	"github.com/wakeful/wakeful/internal/guest/mnt"
)

// The descriptors that the set-up leaves to the hand. They are far above those
// that the runtime opens for itself.
const socketFD, originFD, shelfFD = 100, 101, 102

// Taking over here works whatever the program's main does. Go runs init on the
// main thread, which the set-up relies on: capabilities belong to threads.
func init() {
	if len(os.Args) != 2 || os.Args[0] != handPath {
		return
	}
	role := map[string]func() error{asSetup: setUp, asHand: serve, asRelay: relay}[os.Args[1]]
	if role == nil {
		return
	}
	if err := role(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	unix.Exit(0) // not os.Exit, which pauses for a second in a binary built with -race
}

// setUp opens, as root, what commands must not reach. It then gives up every
// privilege and becomes the hand, so it returns only on failure.
func setUp() error {
	if os.Getpid() != 1 {
		return errors.New("the hand must be the container's first process")
	}
	o, err := readOrder()
	if err != nil {
		return err
	}
	unix.Umask(0)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socketPath})
	if err != nil {
		return err
	}
	unix.Umask(0o022)
	socket, err := listener.File()
	if err != nil {
		return err
	}
	origin, err := os.OpenFile(stateDir+"/origin", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(unix.Dup3(int(socket.Fd()), socketFD, 0), unix.Dup3(int(origin.Fd()), originFD, 0), socket.Close(), origin.Close())
	if err == nil && !o.Building {
		err = errors.Join(o.openShelf(), o.leaveRoot())
	}
	if err != nil {
		return err
	}
	return syscall.Exec(handPath, []string{handPath, asHand}, os.Environ())
}

func readOrder() (o order, _ error) {
	if err := json.Unmarshal([]byte(os.Getenv(configVariable)), &o); err != nil {
		return o, fmt.Errorf("read the hand's configuration: %w", err)
	}
	return o, nil
}

// openShelf leaves the hand the only way to write to the mounts, and makes the links that it could not.
func (o order) openShelf() error {
	for _, link := range o.Links {
		_ = os.MkdirAll(path.Dir(link), 0o755)
		_ = os.Symlink(path.Join(mnt.Dir, mnt.Uploads, link), link) // the hand tells the model if it is not there
	}
	if err := errors.Join(os.MkdirAll(shelfDir, 0o755), os.Chmod(stateDir, 0o700), os.Chown(shelfDir, agentID, agentID)); err != nil {
		return err
	}
	shelf, err := os.Open(shelfDir)
	if err != nil {
		return err
	}
	defer shelf.Close()
	return unix.Dup3(int(shelf.Fd()), shelfFD, 0)
}

func (o order) leaveRoot() (err error) {
	var own []string
	for _, v := range volumes[1:] {
		own = append(own, v.target)
	}
	for _, m := range o.Mnt.Mounts {
		own = append(own, fmt.Sprintf("/proc/self/fd/%d/%s", shelfFD, m.Name))
	}
	for _, dir := range own {
		err = errors.Join(err, os.Chown(dir, agentID, agentID))
	}
	if err != nil {
		return err
	}
	if err := jail.Become(agentID); err != nil {
		return fmt.Errorf("give up root: %w", err)
	}
	for _, dir := range own {
		err = errors.Join(err, os.Chmod(dir, 0o755)) // whatever an earlier instance did
	}
	return err
}

func serve() error {
	o, err := readOrder()
	if err != nil {
		return err
	}
	cfg := o.Config
	cfg.Mnt.Shelf = fmt.Sprint("/proc/self/fd/", shelfFD)
	unix.CloseOnExec(shelfFD)
	// The image's own variables, such as its PATH, stand unless we set them.
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return name == configVariable || slices.ContainsFunc(cfg.Env, func(ours string) bool { return strings.HasPrefix(ours, name+"=") })
	})
	cfg.Env = append(inherited, cfg.Env...)
	cfg.Instance = rand.Text()
	cfg.Origin = os.NewFile(originFD, "origin")
	socket := os.NewFile(socketFD, "socket")
	l, err := net.FileListener(socket)
	socket.Close()
	if err != nil {
		return fmt.Errorf("take over the hand's socket: %w", err)
	}
	return guest.Serve(l, cfg)
}

// relay joins the engine's exec to the hand's socket, until either hangs up.
func relay() error {
	conn, err := net.Dial("unix", socketPath)
	for deadline := time.Now().Add(10 * time.Second); err != nil && time.Now().Before(deadline); conn, err = net.Dial("unix", socketPath) {
		time.Sleep(5 * time.Millisecond) // the set-up has only just begun
	}
	if err != nil {
		return err
	}
	ended := make(chan error, 2)
	pipe := func(to io.Writer, from io.Reader) {
		_, err := io.Copy(to, from)
		ended <- err
	}
	go pipe(conn, os.Stdin)
	go pipe(os.Stdout, conn)
	return <-ended
}
