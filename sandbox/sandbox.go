// Package sandbox defines the hands: the places where an agent's tool calls
// run. Providers of real sandboxes live in its subpackages.
//
// Most providers are best written as a backend (package backend), which only creates,
// dials, stops and destroys. Its sandboxes run Wakeful's guest, and so have the tools,
// checkpoints, /mnt and the proxy, also behind a wrapper (see [As]). A provider that
// implements [Hand] itself, such as for a device, only runs calls.
package sandbox

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/wakeful/wakeful/model"
)

// ErrFenced means that a hand refused a call, and did nothing, because it has seen a later
// epoch. The hand is healthy, and belongs to another brain now.
var ErrFenced = errors.New("another brain has taken the session")

// ErrNotRunning means that a sandbox has no instance that works.
var ErrNotRunning = errors.New("the hand does not answer")

// ErrTooLarge means that a workdir is too large to be saved. A harness gets this error as the
// result of a checkpoint.
var ErrTooLarge = errors.New("the workspace is over its size limit")

// ErrSetup means that an environment's packages or set-up script failed, so that
// trying again at once would not help.
var ErrSetup = errors.New("the environment could not be set up")

// A Provider makes and ends sandboxes. It must be safe for concurrent use,
// though callers never overlap two operations on one sandbox id.
type Provider interface {
	// Tools lists what the provider's hands can do. The provider answers, and not a hand,
	// because a model needs the list before any sandbox exists.
	Tools() []Tool

	// Provision returns a link to the sandbox's hand. It joins the running
	// instance if there is one, which an earlier process may have started.
	// Otherwise it starts a new instance over the sandbox's saved files.
	Provision(ctx context.Context, spec Spec) (Hand, error)

	// Join is Provision for a running instance only. It starts nothing, and
	// returns [ErrNotRunning] if no instance answers.
	Join(ctx context.Context, id string) (Hand, error)

	// Stop ends the sandbox's processes and keeps its files, unless the provider
	// has no lasting disk and relies on checkpoints. Stopping a sandbox that is
	// not running is no error.
	Stop(ctx context.Context, id string) error

	// Destroy ends the sandbox's processes and removes its files. Destroying
	// a sandbox that does not exist is no error.
	Destroy(ctx context.Context, id string) error
}

// Spec is the recipe for a sandbox.
type Spec struct {
	ID string // letters, digits and underscores; the same for every instance

	// Image is an image that the provider's [Imager] lists, or empty for the default image.
	Image string
	// Layer names a layer of the provider's [Layerer] to put over the image. It may be empty.
	Layer string

	Mounts []Mount
	// Links lists the absolute paths outside /mnt at which mounted files are to appear too.
	Links []string
}

// A Mount is a folder in /mnt that the server fills through the guest, and that lasts as long
// as the sandbox's other files.
type Mount struct {
	Name     string // its path below /mnt
	Writable bool   // by commands
}

// A Layerer is a [Provider] that can install an environment's packages once, for
// many sandboxes. A layer's name is 32 hexadecimal digits, and stands for its content.
type Layerer interface {
	// HasLayer reports whether spec's layer is there for its image.
	HasLayer(ctx context.Context, spec Spec) (bool, error)

	// BuildLayer starts a sandbox of spec's image, runs install in it, saves the changes as
	// spec's layer, and destroys the sandbox. In that sandbox, $WAKEFUL_PACKAGES is a writable
	// folder that later sandboxes get read-only. $WAKEFUL_SYSTEM is "writable" if everything
	// else that commands write outside their own folders is saved too. If install or the
	// process fails, there is no layer.
	BuildLayer(ctx context.Context, spec Spec, install func(Hand) error) error

	// RemoveLayer removes a layer, complete or partial, that no sandbox uses.
	RemoveLayer(ctx context.Context, name string) error
}

// An Imager is a [Provider] that lets an environment choose an image.
type Imager interface {
	// Images lists the images that the operator allows.
	Images() []string
}

// A Roamer is a [Provider] whose sandboxes are the same ones from every node that shares a
// database. Any other provider's sandboxes belong to the node that made them.
type Roamer interface {
	// Roams only marks the provider.
	Roams()
}

// A Scoper is a [Provider] that finds a sandbox by its id alone, such as in a cluster.
// A copy of a database has the same ids as its original, and so needs a scope of its own.
type Scoper interface {
	// Scope confines the provider to the sandboxes that were made under the same name.
	// A server on a copy calls it before it uses any sandbox.
	Scope(name string)
}

// A Tool is something that a hand can do.
type Tool struct {
	model.Tool

	// ReadOnly marks a tool whose calls may be repeated when their result is unknown.
	ReadOnly bool

	// Parallel lets a thread run several calls of read-only tools at once. Each such call
	// comes from a caller of its own, so the tool must not depend on its caller's shell.
	// It has no effect without ReadOnly.
	Parallel bool

	// Outside marks a tool that the server runs itself, with no sandbox. A
	// provider lists none.
	Outside bool
}

// A Hand is a link to one instance of a sandbox.
type Hand interface {
	// Instance identifies this run of the sandbox. While it stays the same, the hand remembers
	// its calls.
	Instance() string

	// Execute runs a call at most once: asked again for the same id, it waits
	// for the first run and returns that result.
	//
	// A tool's failure is a [Result]. An error means that the result is unknown and the link
	// is of no further use, unless the error is ctx's or [ErrFenced]. The end of ctx only ends
	// the wait; the call carries on.
	Execute(ctx context.Context, call Call) (Result, error)

	// Alive reports, without I/O, whether the link is still up. Without this check, a call to
	// a sandbox that died while idle would have an unknown result.
	Alive() bool

	// Close drops the link and leaves the sandbox running. It may be repeated.
	Close() error
}

// A Call is one use of a tool.
type Call struct {
	ID    string // the id of the event that records it
	Name  string
	Input json.RawMessage // an object, written by a model and not yet checked

	// Session and Thread name the caller. Each caller has a shell of its own, and makes a new
	// call only once the result of its previous call is in the log, so a hand needs to keep
	// one result per caller. For a [Tool.Parallel] tool, Thread is the thread's name followed
	// by "#" and a small number, which no other open call of that thread has.
	Session, Thread string

	// Epoch is the epoch of the caller's lease. A hand refuses a call whose epoch is below the
	// highest that it has seen for the session.
	Epoch int64

	// Interrupt, when closed, ends the call and every process that it started; Execute then
	// returns the output so far. If the channel is closed from the start, a call that has not
	// begun never does. It may be nil.
	Interrupt <-chan struct{}

	// Output, unless it is nil, is given a command's output while the command runs. It must
	// not block. A hand need not call it at all, since the result has the output too.
	Output func(Output)
}

// An Output is a piece of a running command's output, as the command wrote it.
type Output struct {
	Text    string
	Skipped int64 // how many bytes were left out before it
}

// A Result is the output of a call.
type Result struct {
	Content []model.Block // text, images and documents; may be empty
	IsError bool
}
