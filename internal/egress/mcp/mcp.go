// Package mcp lists and calls the tools of remote MCP servers.
//
// A server is not trusted. Every wait and every message has a limit, a token
// goes only to the server's own origin, and secrets are replaced in all that
// comes back. A call that may have run is never sent again.
//
// A [Pool] keeps a conn for each session and server. A conn remembers the tokens
// that it has sent, and has one client at a time. A client is one handshake and
// its MCP session, over streamable HTTP (streamable.go) or the older SSE transport
// (sse.go). Schemas are adapted for models in schema.go, and results in result.go. The
// answers of servers that run in a sandbox get the same treatment, in stdio.go.
//
// Of the official SDK, only the JSON-RPC messages are used here, and the tests
// run against its servers. Its client does not say whether a failed call was
// sent, rounds large integers, and refuses a whole list for one bad tool.
package mcp

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/wakeful/wakeful/internal/egress/vault"
)

// A Server is an MCP server as one session sees it.
type Server struct {
	// Key names the connection to keep. Sessions must not share a key.
	Key string
	URL string

	// Transport carries every request. A pooled connection uses its latest caller's transport.
	Transport http.RoundTripper

	// Bearer is asked before each HTTP request, and again after a 401 with the
	// token that was rejected. Nil, or a zero result, means no token.
	Bearer func(ctx context.Context, rejected string) (vault.Bearer, error)

	// Secrets maps the session's other secrets to their placeholders.
	Secrets map[string]string
}

// A Tool has the server's name for it, and a schema that models accept.
type Tool struct {
	Name, Description string
	InputSchema       json.RawMessage
}

// A Listing is a server's tools, sorted by name, and what it says about them.
type Listing struct {
	Tools   []Tool
	Dropped []string // "NAME: reason", for each tool that cannot be offered

	Instructions string // from the handshake
	Dynamic      bool   // the server has declared that its list may change
}

// An Error is a failure to get an answer from a server.
type Error struct {
	Auth    bool // the credential is at fault, not the connection
	Sent    bool // the call may have run
	Message string
}

func (e *Error) Error() string { return e.Message }

const (
	// maxMessage bounds what a server sends for one request, decompressed.
	maxMessage = 16 << 20

	// graceTimeout bounds the messages that nobody waits for, such as a cancellation.
	graceTimeout = 2 * time.Second
)
