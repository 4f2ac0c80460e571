package instance

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/jail"
	"github.com/wakeful/wakeful/internal/guest/tun"
)

// init runs the guest in place of the program, whatever the program's main does. That also
// spares a sandbox the start-up of later packages.
func init() {
	if len(os.Args) != 1 || os.Args[0] != Name || os.Getenv(ConfigVariable) == "" {
		return
	}
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	// Not os.Exit, which pauses for a second in a binary built with -race.
	unix.Exit(0)
}

func serve() error {
	var cfg guest.Config
	if err := json.Unmarshal([]byte(os.Getenv(ConfigVariable)), &cfg); err != nil {
		return fmt.Errorf("read the guest's configuration: %w", err)
	}
	_ = os.WriteFile("/proc/self/comm", []byte(Name), 0) // only a label for ps
	unix.CloseOnExec(socketFD)
	unix.CloseOnExec(lockFD)
	unix.CloseOnExec(originFD)
	unix.CloseOnExec(MemoryEventsFD)
	if os.Getenv(jail.PIDVariable) != "" { // without a jail, any descriptors with these numbers are the server's
		unix.CloseOnExec(jail.ShelfFD)
		unix.CloseOnExec(jail.RootFD)
		cfg.TUN = tun.Inherit()
		cfg.OwnSystem = true
	}
	if err := closeInherited(); err != nil {
		return fmt.Errorf("close the server's descriptors: %w", err)
	}

	lock := os.NewFile(lockFD, "lock")
	defer lock.Close()
	if err := recordSelf(lock); err != nil {
		return fmt.Errorf("record the guest's process: %w", err)
	}
	socket := os.NewFile(socketFD, "socket")
	l, err := net.FileListener(socket)
	socket.Close()
	if err != nil {
		return fmt.Errorf("take over the guest's socket: %w", err)
	}
	cfg.Origin = os.NewFile(originFD, "origin")
	return guest.Serve(l, cfg)
}

// closeInherited closes the program's descriptor and whatever the server's own parent leaked
// to it. Go did not open those descriptors, so they lack FD_CLOEXEC.
func closeInherited() error {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
	return nil
}

// recordSelf writes the guest's process into its lock file. A jailed guest cannot see its pid
// on the host, so the jail has noted that on the way in.
func recordSelf(lock *os.File) error {
	self := Process{PID: os.Getpid(), Birth: birthIn("/proc/self/stat")}
	if outer, err := strconv.Atoi(os.Getenv(jail.PIDVariable)); err == nil {
		self.PID = outer
		self.Isolated = true
	}
	if self.Birth == "" {
		return errors.New("cannot read /proc/self/stat")
	}
	return self.write(lock)
}
