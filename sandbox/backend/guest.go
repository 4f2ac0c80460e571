package backend

import (
	"encoding/json"
	"time"

	"github.com/wakeful/wakeful/sandbox"
)

// The first argument of a program that is to become a guest, or a relay to a guest.
const (
	guestCommand = "wakeful-guest"
	relayCommand = "wakeful-relay"
)

// Guest describes how to run the guest. Paths are absolute, and as the guest sees them.
//
// The guest is any Linux program that imports this package, such as the server itself
// or the wakeful command, run with [Guest.Args]. It takes over before main. It needs
// bash and /proc, and creates the folders that are missing.
//
// The guest isolates nothing: commands run as its user, and see what it sees. The backend
// must put it in a place that has no secrets and no network, such as a virtual machine,
// and limit its memory, processes and disk there.
//
// The guest ends on SIGTERM unless it is PID 1, and kills all commands before it closes
// its socket. If it cannot start, it says why on its standard error and exits with 1.
type Guest struct {
	// Socket is where the guest listens, as a Unix socket that only its user may open.
	// The path may have at most 107 bytes. Whoever connects can run commands.
	Socket string

	// Workdir is where commands start, and what checkpoints hold. Where the sandbox
	// has a file system of its own, it should be /workspace.
	Workdir string

	// Home is the sandbox's own home folder, and is optional. It becomes HOME, package managers
	// install there, and checkpoints hold it. A restore empties it, so never name a person's.
	Home string

	// StateDir is for the guest's own files, and must lie outside Workdir. It must last
	// exactly as long as Workdir does.
	StateDir string

	// Mounts is a copy of [sandbox.Spec.Mounts].
	Mounts []sandbox.Mount

	// MountDir is where the guest keeps the mounts. Where the sandbox has a file system of its
	// own, it should be /mnt. With any other path, the model is told where to look. The
	// default is a folder in StateDir.
	//
	// Commands can change a read-only mount there, but the server never stores that.
	MountDir string

	// Packages is the folder of the spec's layer, for a backend that is a [sandbox.Layerer].
	Packages string

	// Env holds variables for commands, each as NAME=VALUE. They are added to the
	// guest's own environment, all of which commands get too.
	Env []string

	// Grace is how long the guest runs on while no server is connected. The default is 10 minutes.
	Grace time.Duration
}

// Args returns the arguments, after the program's name, that make a program this guest.
func (g Guest) Args() []string {
	config, _ := json.Marshal(g) // text, numbers and booleans cannot fail
	return []string{guestCommand, string(config)}
}

// RelayArgs returns the arguments that make a program join its standard input and output
// to a guest's socket. A backend that can only run commands beside its guest, as with ssh
// or a container's exec, dials by running the relay. The relay ends when either side hangs
// up. If no guest listens it ends at once, which counts as [sandbox.ErrNotRunning].
func RelayArgs(socket string) []string { return []string{relayCommand, socket} }
