package jail

import (
	"encoding/binary"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// The jail as a whole is tested through package local. This covers the
// verdicts that a real process cannot easily ask for.
func TestFilter(t *testing.T) {
	const (
		native = unix.AUDIT_ARCH_X86_64
		allow  = unix.SECCOMP_RET_ALLOW
		fail   = unix.SECCOMP_RET_ERRNO
	)
	vm, err := bpf.NewVM(filter(native, false))
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ architecture, call, argument, want uint32 }{
		"read":          {native, unix.SYS_READ, 0, allow},
		"foreign ABI":   {unix.AUDIT_ARCH_I386, unix.SYS_READ, 0, unix.SECCOMP_RET_KILL_PROCESS},
		"x32":           {native, 1<<30 | unix.SYS_READ, 0, fail | uint32(unix.ENOSYS)},
		"mount":         {native, unix.SYS_MOUNT, 0, fail | uint32(unix.EPERM)},
		"bpf":           {native, unix.SYS_BPF, 0, fail | uint32(unix.EPERM)},
		"thread":        {native, unix.SYS_CLONE, unix.CLONE_VM | unix.CLONE_THREAD, allow},
		"new namespace": {native, unix.SYS_CLONE, unix.CLONE_NEWNET, fail | uint32(unix.EPERM)},
		"IPv6":          {native, unix.SYS_SOCKET, unix.AF_INET6, allow},
		"vsock":         {native, unix.SYS_SOCKET, unix.AF_VSOCK, fail | uint32(unix.EAFNOSUPPORT)},
		"TIPC pair":     {native, unix.SYS_SOCKETPAIR, unix.AF_TIPC, fail | uint32(unix.EAFNOSUPPORT)},
	} {
		// Unlike the kernel, this machine loads words big-endian.
		data := make([]byte, 64)
		binary.BigEndian.PutUint32(data, c.call)
		binary.BigEndian.PutUint32(data[4:], c.architecture)
		binary.BigEndian.PutUint32(data[16:], c.argument)
		if got, err := vm.Run(data); err != nil || uint32(got) != c.want {
			t.Errorf("%s: got %#x, %v; want %#x", name, got, err, c.want)
		}
	}
}
