// Package program runs an agent program inside a sandbox, such as Claude Code, and keeps it
// undisturbed while the server is away.
//
// The guest owns the process. It understands nothing of what the program says. It numbers each
// line of the program's standard output, and each HTTP request to the program's gateway, as an
// [Item], and keeps the item until the server has logged it. The server numbers what it sends
// back, and the guest delivers each [Send] once. So an [Exchange] can be cut and repeated at
// any moment, and nothing is lost or doubled.
//
// The gateway is a port on the sandbox's loopback. It is the program's only way to a model,
// and to the session's MCP servers and custom tools.
//
// Guests outlive an upgrade, so the JSON of the types in this file may only gain fields.
package program

// Tool names the call that starts a session's program. It is never offered to a model. Its input
// is an [Input], and the first block of its result is an [Output] in JSON.
const Tool = "wakeful_program"

// Service names the stream that carries one [Exchange] and its [Batch].
const Service = "program"

// Limits on what a program can make the guest and the server hold.
const (
	MaxItem       = 32 << 20 // bytes of a line, or of a request's body
	MaxBatchItems = 256
)

// Input is the input of [Tool]. With no Script the call does nothing, and serves only to have
// the folders of /mnt synced and the workdir checked for changes, as around any call.
type Input struct {
	// Script is run by bash, in the workdir. It ends by running the program in its own place.
	Script string `json:"script,omitempty"`

	// Env is added to a command's usual environment. The guest then adds WAKEFUL_GATEWAY and
	// WAKEFUL_GATEWAY_KEY, and the same as ANTHROPIC_BASE_URL, ANTHROPIC_API_KEY,
	// OPENAI_BASE_URL (which ends in /v1) and OPENAI_API_KEY.
	Env map[string]string `json:"env,omitempty"`

	// Keep names a process to leave as it is, if it is still running. Any other process of the session is ended.
	Keep string `json:"keep,omitempty"`
}

// Output describes the session's process.
type Output struct {
	Process string `json:"process"` // a random id
	Workdir string `json:"workdir"` // as the program sees it
	Gateway string `json:"gateway"` // as in http://127.0.0.1:4321
	Key     string `json:"key"`     // which the gateway wants as x-api-key or as a bearer token
}

// An Exchange delivers what the server has for a process, and then waits until there is an item.
type Exchange struct {
	Session string `json:"session"`
	Process string `json:"process"`

	// After is the number of the last item that the server has logged. The guest drops the items up to it.
	After int64 `json:"after"`

	// Sends are in order. The guest skips those that it has delivered before.
	Sends []Send `json:"sends,omitempty"`
}

// A Send is something for the program. One of Line, Response and Kill is set.
type Send struct {
	Seq int64 `json:"seq"` // counted from 1 for each process

	Line     string    `json:"line,omitempty"` // for its standard input, without the newline
	Response *Response `json:"response,omitempty"`
	Kill     bool      `json:"kill,omitempty"` // ends it and all that it has started
}

// A Response answers a [Request]. It is dropped if the caller has hung up.
type Response struct {
	To          int64  `json:"to"` // the number of the request's item
	Status      int    `json:"status"`
	ContentType string `json:"content_type,omitempty"`
	Body        string `json:"body,omitempty"`

	// StreamError replaces Body if the guest has already begun an event stream to keep the caller waiting.
	StreamError string `json:"stream_error,omitempty"`
}

// A Batch answers an [Exchange]. It has the oldest items after [Exchange.After], or else Gone is set.
type Batch struct {
	Items     []Item `json:"items,omitempty"`
	Delivered int64  `json:"delivered"`      // the number of the last send that the guest has taken
	Gone      bool   `json:"gone,omitempty"` // the guest does not know the process
}

// An Item is something that the program did. One of Line, Request, Withdrawn and Exit is set.
type Item struct {
	Seq int64 `json:"seq"` // counted from 1 for each process, without gaps

	Line      string   `json:"line,omitempty"` // of its standard output
	Request   *Request `json:"request,omitempty"`
	Withdrawn int64    `json:"withdrawn,omitempty"` // the number of a request whose caller has hung up
	Exit      *Exit    `json:"exit,omitempty"`      // always the last item
}

// A Request is one to the gateway, with the right key.
type Request struct {
	Method string `json:"method"`
	Path   string `json:"path"` // without its query
	Body   string `json:"body,omitempty"`
}

// An Exit is the end of the process.
type Exit struct {
	// Cause is a phrase such as "exited with status 1", or names the limit for which the guest ended it.
	Cause string `json:"cause"`

	// Output is the end of its standard error.
	Output string `json:"output,omitempty"`
}
