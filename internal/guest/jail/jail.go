// Package jail starts this same binary again, confined: in namespaces of its
// own, over a root file system built from a [Plan], with no capabilities and
// under a seccomp filter. Either all of that holds or the program does not run.
//
// Confinement takes two executions. The first is caught by this package's
// init, which does the privileged set-up on one thread and then executes the
// binary anew. Capabilities belong to threads, and a fresh execution is the
// only way to be sure that every thread of a Go program has lost them. The
// package imports little, so that its init runs before most others.
//
// It works on Linux only.
package jail

// ID is the user and group id of every process in a jail, as seen from inside. In a jail
// with an [Overlay] the id is 0 instead, as package managers demand, but carries no more
// privilege.
const ID = 1000

// The descriptors that the jailed program gets, if its plan calls for them. Each is
// a writable mount that is attached nowhere, so no path leads to it or out of it.
const (
	ShelfFD = 100
	RootFD  = 101 // the folders of a root that is no [Overlay]
)

// OwnDir is a place for a plan's files and mounts that no earlier instance can have touched.
const OwnDir = "/.wakeful"

// A Plan says what a jail holds. Its paths are absolute.
type Plan struct {
	Hostname string

	// Overlay is the root, if it is set. Otherwise the root is empty and read-only.
	Overlay *Overlay
	// Shelf is the host's folder behind [ShelfFD], if it is set.
	Shelf string

	// Shown and Private are the host's files to mount, read-only and writable.
	// Their sources hold no symbolic links.
	Shown, Private []Mount

	// Hidden lists host paths to mask, wherever they are a source in Shown or lie below one.
	// They hold no symbolic links.
	Hidden []string

	Files map[string]string // path to content
	Links map[string]string // path to target

	Cgroups    []string // files to which a thread writes 0 to join a cgroup
	Tasks      uint64   // limit on processes and threads
	SharedSize int64    // bytes in /dev/shm
}

// An Overlay is a writable root over folders of the host, which [Owner] must own.
type Overlay struct {
	Lower       []string // the topmost first
	Upper, Work string
}

func (p *Plan) id() int {
	if p.Overlay != nil {
		return 0
	}
	return ID
}

// A Mount puts the host's Source at Target.
type Mount struct{ Source, Target string }

// These appear in the error message when the set-up cannot mount /proc, or the overlay.
const (
	ProcRefused    = "the kernel refused a fresh /proc"
	OverlayRefused = "the kernel refused an overlay"
)

// PIDVariable names the environment variable that tells the jailed program its
// pid on the host.
const PIDVariable = "WAKEFUL_JAIL_PID"
