package instance

import (
	"encoding/json"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// A Process names a guest in a way that a reused pid cannot match.
type Process struct {
	PID      int
	Birth    string // see BirthOf
	Isolated bool
	Lock     uint64 // the inode of the file that it wrote this into
}

// Read returns the record in a lock file, or a Process that is not running. It ignores the
// record in a copy of that file, which names the guest of another data directory.
func Read(lock *os.File) Process {
	var p Process
	if json.NewDecoder(io.NewSectionReader(lock, 0, 1<<10)).Decode(&p) != nil {
		return Process{}
	}
	inode := inodeOf(lock)
	if p.Lock != 0 && inode != 0 && p.Lock != inode {
		return Process{}
	}
	return p
}

// inodeOf returns 0 if it is unknown.
func inodeOf(file *os.File) uint64 {
	var info syscall.Stat_t
	if syscall.Fstat(int(file.Fd()), &info) != nil {
		return 0
	}
	return info.Ino
}

func (p Process) write(lock *os.File) error {
	p.Lock = inodeOf(lock)
	record, err := json.Marshal(p)
	if err != nil {
		return err
	}
	_, err = lock.WriteAt(record, 0)
	return err
}

// Running reports whether the process is still running. Another process with the same pid does
// not count.
func (p Process) Running() bool {
	return p.Birth != "" && BirthOf(p.PID) == p.Birth
}

// End signals the guest. Killing an isolated guest ends its whole namespace. An unisolated
// guest gets SIGTERM unless force is set, so that it can end what it started.
func (p Process) End(force bool) {
	// The handle is a pidfd. Checking the process after taking the handle ensures that the
	// handle is not for a new process with the same pid.
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return
	}
	defer handle.Release() //nolint:errcheck // fails only on Windows
	if !p.Running() {
		return
	}
	// Whether a signal worked shows when the caller looks again.
	if p.Isolated || force {
		_ = handle.Kill()
		return
	}
	_ = handle.Signal(syscall.SIGTERM)
	_ = handle.Signal(syscall.SIGCONT)
}

var bootID = sync.OnceValue(func() string { return readText("/proc/sys/kernel/random/boot_id") })

// BirthOf returns the boot id and start time, which tell a process from every other that has
// had its pid, or "" if it has ended. PID 1 of a namespace ends last of all in it.
func BirthOf(pid int) string { return birthIn("/proc/" + strconv.Itoa(pid) + "/stat") }

func birthIn(statFile string) string {
	// Fields are counted from the end of the name, which may hold anything.
	const state, threads, started = 0, 17, 19
	stat := readText(statFile)
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	if len(fields) <= started || fields[state] == "Z" && fields[threads] == "1" {
		return ""
	}
	return bootID() + " " + fields[started]
}

func readText(file string) string {
	content, _ := os.ReadFile(file) // empty for a process that has gone
	return strings.TrimSpace(string(content))
}
