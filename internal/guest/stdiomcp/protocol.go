// Package stdiomcp runs MCP servers inside a sandbox, and talks to them on their standard
// input and output.
//
// The guest owns the processes, so a server keeps its state while Wakeful's own server
// restarts. Listing and calling tools are calls of the hidden tool [Tool], and so run at
// most once. The guest speaks only as much JSON-RPC as it takes to get an answer. It
// passes the answer on as it came, to be checked outside like a remote server's.
//
// Guests outlive an upgrade, so the JSON of the types in this file may only gain fields.
package stdiomcp

import "encoding/json"

// Tool names the call. It is never offered to a model. Its input is an [Input].
//
// An [Output] may be far larger than a result can be. So the result's first block is only a
// receipt, with which the output is read from the stream service [Service].
const Tool = "wakeful_mcp"

// Service names the stream that takes a receipt, and sends an [Output] in JSON.
const Service = "mcp_output"

// ReceiptPrefix begins every receipt.
const ReceiptPrefix = "receipt "

// ListerSuffix ends the name of the thread under which a listing is made.
const ListerSuffix = " lister"

const (
	// MaxMessage bounds one message of a server, and the tool lists of one [Output] together.
	MaxMessage = 16 << 20

	// MaxOutput bounds an encoded [Output].
	MaxOutput = MaxMessage + 1<<20
)

// Input is the input of [Tool]. One of its fields is set.
type Input struct {
	List []Server `json:"list,omitempty"`
	Call *Call    `json:"call,omitempty"`
}

// A Server is started when it is first needed, and again if it has ended.
type Server struct {
	Name    string `json:"name"`
	Command string `json:"command"` // for bash
}

// A Call is one use of a server's tool.
type Call struct {
	Server    Server          `json:"server"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
}

// Output answers an [Input]: with one answer for a call, or one for each server to list.
type Output struct {
	Answers []Answer `json:"answers"`
}

// An Answer holds what a server sent, or else a Failure.
type Answer struct {
	Result json.RawMessage `json:"result,omitempty"` // a call's result, or a [Listing]
	Error  json.RawMessage `json:"error,omitempty"`  // the JSON-RPC error with which it refused a call

	Failure string `json:"failure,omitempty"`
	Sent    bool   `json:"sent,omitempty"` // the call may have run despite the failure

	// Restarted says that an earlier process served the last call, and has ended since.
	Restarted bool `json:"restarted,omitempty"`
}

// A Listing is a server's tools, as it sent them.
type Listing struct {
	Instructions string            `json:"instructions,omitempty"`
	Dynamic      bool              `json:"dynamic,omitempty"` // the server has declared that its list may change
	Tools        []json.RawMessage `json:"tools"`
	Truncated    string            `json:"truncated,omitempty"` // why the rest was not read
}
