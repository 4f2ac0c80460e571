// Package guard keeps a sandbox's commands from using up the machine's disk, memory and
// processors, where the kernel offers no limit to set.
//
// It runs in the guest and polls the sandbox, more often as a limit gets near. A job is all
// the processes that one command started. A job that goes past a limit is killed whole, and
// the model is told why: in the result of the job's call or, for a background job, of the
// next call.
//
// It works on Linux only.
package guard

// Config says what to guard. The zero Config guards nothing.
type Config struct {
	// Disk is a path on the file system that holds Folders, which commands can write.
	Disk    string
	Folders []string
	// FolderSize is how many bytes each of Folders may grow to. If it is zero, neither the
	// folders nor their disk are watched.
	FolderSize int64

	// Memory limits all processes together, in bytes. Zero is no limit.
	Memory int64
	// SpareCPU keeps the sandbox off one processor whenever it would starve the server.
	SpareCPU bool

	// Cgroup is the one that limits the sandbox's memory, if there is one.
	Cgroup Cgroup
}

// A Cgroup is what the guard needs to explain the kernel's out-of-memory kills.
type Cgroup struct {
	// Events lists the files in which the cgroup may count those kills: memory.events, or
	// under cgroup v1 memory.oom_control.
	Events []string
	Memory int64 // its limit, in bytes
}

// A Call is what the guard needs to know about a tool call.
type Call struct {
	// Writes marks a call that writes a file from within the guest.
	Writes bool
	// ByModel marks a call whose result a model reads. Other calls' results may be parsed by a
	// program.
	ByModel bool
}
