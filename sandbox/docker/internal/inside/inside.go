// Package inside is the part of package docker that runs in a container, and the
// paths and settings that both sides agree on.
//
// It takes the program over in an init function. Go initializes a package after its
// imports, so this one must not import the engine's client or anything else that is
// slow to initialize: each container would wait for that three times.
package inside

import "github.com/wakeful/wakeful/internal/guest"

// The paths in a container. A server dials containers that an earlier version has
// started, so GuestPath must not change.
const (
	Workdir  = "/workspace"
	Home     = "/home/agent"
	OwnDir   = "/run/wakeful"
	StateDir = "/.wakeful/state" // only root can enter it
	ShelfDir = StateDir + "/mnt" // where the guest writes the folders that commands see in /mnt
	LinkDir  = "/.wakeful/link"  // holds the guest's socket; only the relay can enter it
	GuestDir = "/.wakeful/hand"
	TrustDir = "/etc/ssl/certs" // the container's own copy

	GuestPath  = GuestDir + "/wakeful"
	socketPath = LinkDir + "/socket"
)

// WritableDirs lists the folders that belong to commands.
var WritableDirs = []string{Workdir, Home, "/tmp", OwnDir}

const (
	// agentID is the user of the guest and its commands.
	agentID = 1000
	// RelayID is another user, so that commands can neither signal the relay nor reach the socket.
	RelayID = 1001
)

// The roles that the program can take, given as its one argument.
const (
	AsSetup = "setup" // prepares the container as root, and then becomes the guest
	asGuest = "hand"
	AsRelay = "relay" // connects its standard input and output to the guest's socket
)

// ConfigVariable holds a [Config] as JSON.
const ConfigVariable = "WAKEFUL_DOCKER_HAND"

// A Config is what a server tells a container.
type Config struct {
	guest.Config

	// Links lists the paths of mounted files that only root can create.
	Links []string

	// Building leaves the guest running as root, so that it can install packages.
	Building bool
}
