package guard

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/guest/jail"
)

// System calls of at least these sizes wait for the guard's approval.
const (
	minFallocate = 1 << 20
	minWrite     = 16 << 20
)

// The kernel's struct seccomp_notif and struct seccomp_notif_resp.
type (
	notification struct {
		id        uint64
		pid       uint32
		_         uint32
		call      int32
		_         [12]byte
		arguments [6]uint64
	}
	response struct {
		id    uint64
		_     int64
		errno int32 // negated
		flags uint32
	}
)

// largeCalls returns the seccomp filter that picks out large writes and fallocates.
func largeCalls() []bpf.Instruction {
	// Offsets in struct seccomp_data, on a little-endian machine.
	const number, thirdArgument, fourthArgument = 0, 32, 40
	allow := bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	atLeast := func(call, length, least uint32) []bpf.Instruction {
		return []bpf.Instruction{
			bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: call, SkipTrue: 6},
			bpf.LoadAbsolute{Off: length + 4, Size: 4}, // its high half
			bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: 0, SkipTrue: 2},
			bpf.LoadAbsolute{Off: length, Size: 4},
			bpf.JumpIf{Cond: bpf.JumpLessThan, Val: least, SkipTrue: 1},
			bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF},
			allow,
		}
	}
	return slices.Concat(
		[]bpf.Instruction{bpf.LoadAbsolute{Off: number, Size: 4}},
		atLeast(unix.SYS_WRITE, thirdArgument, minWrite),
		atLeast(unix.SYS_PWRITE64, thirdArgument, minWrite),
		atLeast(unix.SYS_FALLOCATE, fourthArgument, minFallocate),
		[]bpf.Instruction{allow},
	)
}

// interceptLargeCalls makes a large fallocate or write fail with ENOSPC unless allows
// returns true. A single such call can fill a disk, and pausing the process does not
// interrupt it. Nothing is intercepted if the kernel refuses the filter, as Linux does under
// another seccomp supervisor.
func interceptLargeCalls(allows func(path string, bytes int64) bool) {
	const allThreads = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	fd, err := jail.Filter(largeCalls(), unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|allThreads)
	if err != nil {
		return
	}
	_ = unix.SetNonblock(fd, true) // so that waiting takes no thread; it cannot fail on a new descriptor
	listener, err := os.NewFile(uintptr(fd), "seccomp").SyscallConn()
	if err != nil {
		return
	}
	go func() {
		// A filter cannot be removed, so this lasts as long as the process.
		_ = listener.Read(func(fd uintptr) bool {
			for isWaiting(fd) {
				answer(fd, allows)
			}
			return false
		})
	}()
}

func isWaiting(listener uintptr) bool {
	for {
		fds := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		_, err := unix.Poll(fds, 0)
		if !errors.Is(err, unix.EINTR) {
			return fds[0].Revents&unix.POLLIN != 0
		}
	}
}

func answer(listener uintptr, allows func(path string, bytes int64) bool) {
	var n notification
	if ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)) != nil {
		return // the caller has been interrupted
	}
	path := fmt.Sprintf("/proc/%d/fd/%d", n.pid, int32(n.arguments[0]))
	bytes := n.roomNeeded(path)
	r := response{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	if bytes > 0 && !allows(path, bytes) {
		r = response{id: n.id, errno: -int32(unix.ENOSPC)}
	}
	_ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) // the caller may have stopped waiting
}

// roomNeeded returns about how much more room the file at path would take.
func (n notification) roomNeeded(path string) int64 {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return 0
	}
	if n.call != unix.SYS_FALLOCATE {
		return int64(n.arguments[2])
	}
	const takesNoRoom = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_COLLAPSE_RANGE | unix.FALLOC_FL_INSERT_RANGE
	mode, offset, length := n.arguments[1], int64(n.arguments[2]), int64(n.arguments[3])
	if mode&takesNoRoom != 0 {
		return 0
	}
	return min(length, offset+length-st.Blocks*blockSize)
}

func ioctl(fd, request uintptr, argument unsafe.Pointer) error {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(argument))
	if errno != 0 {
		return errno
	}
	return nil
}
