// Package guard keeps a sandbox's commands from using up the machine's disk,
// memory and processors, where the kernel has no limit that it could set.
//
// It runs in the guest and looks at the sandbox from time to time, the more often
// the nearer a limit is. A job is all the processes that one command started. A
// job that goes past a limit is ended whole, and the model is told why: in the
// result of its call or, for a background job, of the next call.
//
// It works on Linux only.
package guard

// Config says what to guard. The zero Config guards nothing.
type Config struct {
	// Disk is a path on the file system that holds Folders, which commands can write.
	Disk    string
	Folders []string
	// FolderSize is how many bytes each may grow to. If it is zero, neither the
	// folders nor their disk are watched.
	FolderSize int64

	// Memory limits all processes together, in bytes. Zero is no limit.
	Memory int64
	// SpareCPU keeps one processor free of a sandbox that would crowd the server out.
	SpareCPU bool

	// Cgroup is the one that limits the sandbox's memory, if there is one.
	Cgroup Cgroup
}

// A Cgroup is what the guard needs to explain the kernel's out-of-memory kills.
type Cgroup struct {
	// Events lists the paths at which it may count them: its memory.events, or
	// under cgroup v1 its memory.oom_control.
	Events []string
	Memory int64 // its limit, in bytes
}

// A Call is what the guard needs to know of one.
type Call struct {
	// Writes marks a call that writes a file from within the guest.
	Writes bool
	// ByModel marks a call whose result a model reads. A program may parse any other's.
	ByModel bool
}
