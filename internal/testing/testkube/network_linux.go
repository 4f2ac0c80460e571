package testkube

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// servicePort is where, on its own loopback, a container is told that the API server is.
const servicePort = "443"

// A network is a container's. It has only its loopback, so nothing leaves it.
type network struct {
	namespace *os.File
	address   string // on this machine's loopback, if the container has a port
	listeners []net.Listener
}

func openNetwork(pid int, port string, leaks int) (n *network, err error) {
	n = new(network)
	if n.namespace, err = os.Open(fmt.Sprintf("/proc/%d/ns/net", pid)); err != nil {
		return nil, err
	}
	if leaks > 0 {
		err = n.leak(leaks)
	}
	if err == nil && port != "" {
		err = n.publish(port)
	}
	if err != nil {
		n.close()
	}
	return n, err
}

func (n *network) close() {
	for _, l := range n.listeners {
		l.Close()
	}
	n.namespace.Close()
}

// inside has open make its socket in the container's network.
func (n *network) inside(open func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer own.Close()
	raw, err := n.namespace.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) }); closed != nil || err != nil {
		return errors.Join(closed, err)
	}
	err = open()
	if err := unix.Setns(int(own.Fd()), unix.CLONE_NEWNET); err != nil {
		panic(err) // any goroutine could get this thread
	}
	return err
}

// leak answers so many connections in the API server's place.
func (n *network) leak(count int) error {
	return n.inside(func() error {
		l, err := net.Listen("tcp4", ":"+servicePort) // since its loopback may not be up yet
		if err != nil {
			return err
		}
		n.listeners = append(n.listeners, l)
		go func() {
			defer l.Close()
			for range count {
				conn, err := l.Accept()
				if err != nil {
					return
				}
				conn.Close()
			}
		}()
		return nil
	})
}

// publish gives the pod an address, from which it passes connections in.
func (n *network) publish(port string) error {
	n.address = fmt.Sprintf("127.%d.%d.%d", 1+rand.N(254), rand.N(256), 1+rand.N(254))
	l, err := net.Listen("tcp", net.JoinHostPort(n.address, port))
	if errors.Is(err, unix.EADDRINUSE) {
		return n.publish(port)
	} else if err != nil {
		return err
	}
	n.listeners = append(n.listeners, l)
	go func() {
		for outer, err := l.Accept(); err == nil; outer, err = l.Accept() {
			go n.pass(outer, port)
		}
	}()
	return nil
}

func (n *network) pass(outer net.Conn, port string) {
	defer outer.Close()
	var inner net.Conn
	if n.inside(func() (err error) { inner, err = net.Dial("tcp", "127.0.0.1:"+port); return err }) != nil {
		return // nothing listens yet
	}
	go func() {
		defer inner.Close()
		_, _ = io.Copy(inner, outer)
	}()
	_, _ = io.Copy(outer, inner)
}
