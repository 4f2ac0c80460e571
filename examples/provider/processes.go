//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/backend"
)

// processes is a [backend.Backend] that runs each guest as a plain process, with a
// folder of its own. It isolates nothing. A real backend would start a virtual machine
// or a container in Create, and run the same command there.
type processes struct {
	dir string // absolute
}

func (p processes) path(id, name string) string { return filepath.Join(p.dir, id, name) }

// Create runs this program again, as the guest.
func (p processes) Create(ctx context.Context, spec sandbox.Spec) error {
	if err := p.Stop(ctx, spec.ID); err != nil {
		return err
	}
	home, tmp := p.path(spec.ID, "home"), p.path(spec.ID, "tmp")
	if err := errors.Join(os.MkdirAll(home, 0o700), os.MkdirAll(tmp, 0o700)); err != nil {
		return err
	}
	guest := backend.Guest{
		Socket:   p.path(spec.ID, "socket"),
		Workdir:  p.path(spec.ID, "workspace"),
		StateDir: p.path(spec.ID, "state"),
		Home:     home,
		Mounts:   spec.Mounts,
	}
	log, err := os.Create(p.path(spec.ID, "log"))
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command("/proc/self/exe", guest.Args()...)
	// Commands get the guest's environment, so it must not be the server's.
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "TMPDIR=" + tmp}
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that it outlives the server
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // a guest that fails says why in its log
	return nil
}

// Dial connects to the guest's socket.
func (p processes) Dial(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	return p.dial(ctx, id)
}

func (p processes) dial(ctx context.Context, id string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", p.path(id, "socket"))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, sandbox.ErrNotRunning
	}
	return conn, err
}

// Explain, which is optional, reports at once that a guest could not start.
func (p processes) Explain(_ context.Context, id string, _ error) error {
	log, _ := os.ReadFile(p.path(id, "log"))
	if len(log) == 0 {
		return nil
	}
	return fmt.Errorf("the guest said %.300q", log)
}

// Stop sends SIGTERM to whoever listens on the socket, until nobody does. The guest
// kills its commands before it closes the socket.
func (p processes) Stop(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		conn, err := p.dial(ctx, id)
		if errors.Is(err, sandbox.ErrNotRunning) {
			return nil
		}
		if err != nil {
			return err
		}
		pid, err := peerPID(conn.(*net.UnixConn))
		conn.Close()
		if err != nil {
			return err
		}
		// These fail if it has just ended, which the next dial shows.
		_ = syscall.Kill(pid, syscall.SIGTERM)
		_ = syscall.Kill(pid, syscall.SIGCONT)
		time.Sleep(5 * time.Millisecond)
	}
}

// Destroy removes the sandbox's folder.
func (p processes) Destroy(ctx context.Context, id string) error {
	if err := p.Stop(ctx, id); err != nil {
		return err
	}
	// Commands may have left folders that their owner cannot empty as they are.
	_ = exec.CommandContext(ctx, "chmod", "-R", "u+rwX", p.path(id, "")).Run() // RemoveAll reports what matters
	return os.RemoveAll(p.path(id, ""))
}

// peerPID returns the process that listens at the other end of conn.
func peerPID(conn *net.UnixConn) (int, error) {
	socket, err := conn.File()
	if err != nil {
		return 0, err
	}
	defer socket.Close()
	peer, err := syscall.GetsockoptUcred(int(socket.Fd()), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	if peer.Pid <= 0 {
		return 0, errors.New("the guest is in another PID namespace")
	}
	return int(peer.Pid), nil
}
