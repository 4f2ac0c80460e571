package jail

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// architectures holds those whose calls the filter knows. Both are
// little-endian and pass clone's flags first.
var architectures = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}

// refused lists calls that development tools do not need and that open much of
// the kernel, or could undo the jail. Debuggers keep ptrace.
var refused = []uint32{
	// Mounts and namespaces.
	unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR,
	unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR, unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK,
	unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_OPEN_BY_HANDLE_AT,
	// Large surfaces that are open to any user.
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_FANOTIFY_INIT,
	unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
	// The machine itself.
	unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_REBOOT,
	unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_SYSLOG, unix.SYS_ACCT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD,
	unix.SYS_SETTIMEOFDAY, unix.SYS_CLOCK_SETTIME,
}

// absent lists calls that fail as on an older kernel, which makes libraries
// fall back. A filter cannot read clone3's flags or see what a ring does.
var absent = []uint32{unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER}

// families lists the socket families that a network namespace confines. Others are refused:
// AF_VSOCK, for example, would reach the hypervisor.
var families = []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}

const (
	newNamespace = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

	// lastKnown is the newest call that the lists above take into account.
	// Numbers beyond it include those of amd64's x32 ABI.
	lastKnown = unix.SYS_OPEN_TREE_ATTR
)

// faked lists the calls that succeed and do nothing in a jail with an overlay. Such a jail
// has one user, and package managers give up if they cannot give a file to another user.
var faked = append([]uint32{
	unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_SETGROUPS,
	unix.SYS_SETUID, unix.SYS_SETGID, unix.SYS_SETREUID, unix.SYS_SETREGID, unix.SYS_SETRESUID, unix.SYS_SETRESGID,
}, map[string][]uint32{"amd64": {92, 94}}[runtime.GOARCH]...) // chown and lchown, which arm64 lacks

func filter(architecture uint32, overlay bool) []bpf.Instruction {
	// Offsets in struct seccomp_data.
	loadCall := bpf.LoadAbsolute{Off: 0, Size: 4}
	loadArchitecture := bpf.LoadAbsolute{Off: 4, Size: 4}
	loadFirstArgument := bpf.LoadAbsolute{Off: 16, Size: 4}
	loadResource := bpf.LoadAbsolute{Off: 24, Size: 4}
	loadNewLimitLow, loadNewLimitHigh := bpf.LoadAbsolute{Off: 32, Size: 4}, bpf.LoadAbsolute{Off: 36, Size: 4}

	allow := bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	fail := func(errno unix.Errno) bpf.Instruction {
		return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	when := func(test bpf.JumpTest, value uint32, then ...bpf.Instruction) []bpf.Instruction {
		return append([]bpf.Instruction{bpf.JumpIf{Cond: test, Val: value, SkipFalse: uint8(len(then))}}, then...)
	}

	program := []bpf.Instruction{loadArchitecture}
	program = append(program, when(bpf.JumpNotEqual, architecture, bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS})...)
	program = append(program, loadCall)
	program = append(program, when(bpf.JumpGreaterThan, lastKnown, fail(unix.ENOSYS))...)
	for _, call := range absent {
		program = append(program, when(bpf.JumpEqual, call, fail(unix.ENOSYS))...)
	}
	for _, call := range refused {
		program = append(program, when(bpf.JumpEqual, call, fail(unix.EPERM))...)
	}

	if overlay {
		for _, call := range faked {
			program = append(program, when(bpf.JumpEqual, call, fail(0))...)
		}
	}
	clone := append([]bpf.Instruction{loadFirstArgument}, when(bpf.JumpBitsSet, newNamespace, fail(unix.EPERM))...)
	program = append(program, when(bpf.JumpEqual, unix.SYS_CLONE, append(clone, allow)...)...)

	socket := []bpf.Instruction{loadFirstArgument}
	for _, family := range families {
		socket = append(socket, when(bpf.JumpEqual, family, allow)...)
	}
	socket = append(socket, fail(unix.EAFNOSUPPORT))
	program = append(program, when(bpf.JumpEqual, unix.SYS_SOCKET, socket...)...)
	program = append(program, when(bpf.JumpEqual, unix.SYS_SOCKETPAIR, socket...)...)

	// No process may set another's limits, or a command could starve PID 1.
	// Refusing that pid alone would not do: any of its threads' ids names it
	// too. RLIMIT_LOCKS limits nothing, and the guest marks its shells with it.
	prlimit := slices.Concat(
		[]bpf.Instruction{loadFirstArgument}, when(bpf.JumpEqual, 0, allow),
		[]bpf.Instruction{loadResource}, when(bpf.JumpEqual, unix.RLIMIT_LOCKS, allow),
		[]bpf.Instruction{loadNewLimitLow}, when(bpf.JumpNotEqual, 0, fail(unix.EPERM)),
		[]bpf.Instruction{loadNewLimitHigh}, when(bpf.JumpNotEqual, 0, fail(unix.EPERM)),
	)
	program = append(program, when(bpf.JumpEqual, unix.SYS_PRLIMIT64, append(prlimit, allow)...)...)

	return append(program, allow)
}

func installFilter(overlay bool) error {
	architecture, ok := architectures[runtime.GOARCH]
	if !ok {
		return fmt.Errorf("there is one for amd64 and arm64, and none for %s", runtime.GOARCH)
	}
	_, err := Filter(filter(architecture, overlay), 0)
	return err
}

// Filter adds a seccomp filter with these SECCOMP_FILTER_FLAG bits. It returns the
// listener's descriptor, if the flags ask for one.
func Filter(instructions []bpf.Instruction, flags uintptr) (int, error) {
	raw, err := bpf.Assemble(instructions)
	if err != nil {
		return 0, err
	}
	code := make([]unix.SockFilter, len(raw))
	for i, r := range raw {
		code[i] = unix.SockFilter{Code: r.Op, Jt: r.Jt, Jf: r.Jf, K: r.K}
	}
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}
