package harness

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/internal/wire/script"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// An Action is an effect. Exactly one of its pointers is set.
type Action struct {
	ID string // of the entry that records the intent, if one does

	// Thread is as in an entry, or else [Operator]. Each has a shell of its own.
	Thread string

	// Early marks a read-only call, or a Provision for one, that runs ahead of its turn in the
	// log. The driver keeps a Result back until a step has the action without Early. If an action
	// that began early fails, the driver drops the error and starts the action again in its turn.
	// So one lost sandbox fails one call, however many were running on it.
	Early bool

	Generate  *Generate
	Provision *Provision
	Execute   *Execute
	Invoke    *Invoke
	Discover  *MCPServer // lists its tools
	Save      *Save
	Wait      *Wait
	Exchange  *Exchange
	Evaluate  *script.Evaluation // runs JavaScript until it waits; it has no effect, so it is safe to abandon and to repeat
}

// Operator is the thread of the actions that run operators' calls.
const Operator = session.OperatorThread

// Generate asks a model for a reply.
type Generate struct {
	Request *model.Request

	// Warm names the tools for which the main hand is started as soon as the
	// model begins a call.
	Warm []string

	Quiet bool // clients get no previews of the reply

	// Interrupt ends the request now. Unlike one that is abandoned, it still has an
	// outcome, whose error may hold the tokens that it has used.
	Interrupt bool
}

// Provision starts one of the session's sandboxes, unless it is running. Its outcome
// names the instance, which must be in the log before a call is sent to it.
type Provision struct {
	Sandbox string // as in [Execute]
}

// Execute runs a call on one of the session's hands.
type Execute struct {
	Sandbox string // as in the hand's [session.HandAttached]; empty for the main one

	Name  string // the tool's
	Input json.RawMessage

	// Server is the stdio MCP server that has the tool. It is zero for a hand's own tool.
	Server MCPServer

	// List names stdio MCP servers whose tools are to be listed, in place of a call.
	List []MCPServer

	// Instance is the sandbox instance that the log knows. If another one
	// answers, the call is not sent.
	Instance string

	// Inherited says that an earlier brain may have sent the call.
	Inherited bool

	// Interrupt ends the call if it runs, and keeps it from starting if not.
	Interrupt bool

	// Setup says that the model does not see the result, so no report on /mnt is added to it.
	Setup bool

	// Reply is the same for calls that were written together, without each other's results.
	Reply string

	// Slot tells apart a thread's calls that run together, since a hand keeps one result for
	// each caller. It is zero for a call that runs alone, which has the thread's shell.
	Slot int
}

// Invoke runs a call that needs no sandbox: on an MCP server, or else one of the
// tools marked as [sandbox.Tool.Outside]. Abandoning it cancels it.
type Invoke struct {
	Thread string    // the caller, as in an entry
	Server MCPServer // zero for the latter
	Name   string
	Input  json.RawMessage

	// Settings is the tool's entry in the toolset's configs, as the API shows it.
	Settings json.RawMessage

	// Room is how many bytes of text the model's window can spare, or zero for any.
	Room int
}

// An MCPServer is one that an agent names. Its credential is added out of the harness's sight.
type MCPServer struct {
	Name string `json:"name"`
	URL  string `json:"url"` // as in [session.MCPServer]
}

// A Fault is the error of an [Invoke], or of listing a server's tools.
type Fault struct {
	Message string
	Auth    bool // the server wants a credential that it did not get
	Sent    bool // the call may have run
}

// Error returns the message.
func (f *Fault) Error() string { return f.Message }

// Save takes a checkpoint of a sandbox's workdir. Other threads' calls may be
// running on it.
type Save struct {
	Sandbox string // as in [Execute]
	Turn    int    // it replaces any earlier checkpoint of this turn

	// Keep replaces none. The checkpoint is numbered after the sandbox's last instead,
	// or is that one if the workdir has not changed.
	Keep bool

	NotBefore time.Time
}

// Wait lets time pass.
type Wait struct {
	Until time.Time
}

// Exchange talks to an agent program in the main sandbox, and ends when that has said something.
// It is safe to abandon and to repeat. Only the harness of [Program] has a use for it.
type Exchange struct {
	Instance string // of the sandbox in which the program was started
	program.Exchange
}

// ErrInterrupted is the outcome of an [Execute] that was interrupted while it
// waited for its sandbox. This brain has not sent the call.
var ErrInterrupted = errors.New("the user interrupted while it was awaited")

// An Outcome is how an action ended.
type Outcome struct {
	ID  string // the action's
	Err error

	// Reply is the model's. Previews holds the ids under which clients have
	// seen its events begin, by the index of each event's first block.
	Reply    *model.Reply
	Previews map[int]string

	// Instance is the sandbox instance that answered, if any did. Result is
	// nil if the call was not sent, or if Err says that the instance was lost.
	Instance Instance
	Result   *sandbox.Result

	// Unchanged says that, after a call, the workdir is known to equal its last checkpoint.
	Unchanged bool

	Checkpoint Checkpoint // what a Save took

	Batch program.Batch // what an Exchange brought

	Progress script.Progress // of an Evaluate

	// Tools are an MCP server's. Dropped names those that no model could be
	// offered, each with the reason.
	Tools   []model.Tool
	Dropped []string

	// Instructions are that server's advice on using its tools. DynamicTools
	// says that it may change its tools while it runs.
	Instructions string
	DynamicTools bool

	// Listings answer [Execute.List], by the server's name. Each is like the outcome of a Discover.
	Listings map[string]Outcome

	// Fault says why [Execute.Server] gave no answer. Result then holds only the sandbox's notes.
	Fault *Fault
}

// Charge returns the [session.Charged] entry for what a model request used, if it
// used anything. The driver appends it ahead of the entries that [State.Record]
// returns, so a harness needs it only to stand in for the driver in its own tests.
func (o Outcome) Charge() (session.Entry, bool) {
	charge := session.Charge{ActionID: o.ID}
	if failure, ok := errors.AsType[*model.Error](o.Err); ok {
		charge.Usage = failure.Usage
		charge.Cost = failure.Cost
	} else if o.Reply != nil {
		charge.Usage = o.Reply.Usage
		charge.Cost = o.Reply.Cost
	}
	return session.NewPrivate(session.Charged, charge), charge.Usage != model.Usage{} || charge.Cost != nil
}

// An Instance is one run of a sandbox.
type Instance struct {
	ID string `json:"instance"`

	// Files stays the same from one instance to the next, unless the
	// workdir had to be rebuilt from a checkpoint.
	Files string `json:"files,omitempty"`
}

// A Checkpoint is a saved state of a workdir.
type Checkpoint struct {
	Turn  int    `json:"turn"`  // its number, which is its turn unless [Save.Keep] was set
	Root  string `json:"root"`  // the hash of its tree
	Files int64  `json:"files"` // entries of every kind
	Bytes int64  `json:"bytes"`
}
