// Package modelapi is the serving side of the APIs through which programs call a model:
// Anthropic's Messages, and OpenAI's Responses and Chat Completions. It turns a request in any
// of them into a [model.Request], and a [model.Reply] into that API's response. So an outside
// harness uses its usual client, and reaches whichever provider serves the session's model.
//
// A request is never passed on. Each dialect's reader picks out what it knows and gives that to
// one assembler, so a caller cannot reach a feature of the provider that a [model.Request] lacks.
//
// The package does no I/O, and equal inputs give equal bytes.
package modelapi

// MaxBody is the largest request, in bytes.
const MaxBody = 32 << 20

// A Dialect is one of the APIs. Its value is the path that serves it.
type Dialect string

// The dialects.
const (
	Messages  Dialect = "/v1/messages"
	Responses Dialect = "/v1/responses"
	Chat      Dialect = "/v1/chat/completions"
)

// Dialects lists them all.
var Dialects = []Dialect{Messages, Responses, Chat}

// A Shape is what a response must know of its request. It is stored in logs, so its JSON may only gain fields.
type Shape struct {
	Dialect Dialect `json:"dialect"`
	Stream  bool    `json:"stream,omitempty"`

	// JSON says that the caller will parse the reply's text.
	JSON bool `json:"json,omitempty"`

	// Stamp is a short hash of the request, with which the reply's thinking is marked.
	Stamp string `json:"stamp,omitempty"`

	// Namespaces and Aliases lead from a tool's name back to the tool as the caller declared it.
	// A tool has an alias only if its name and the namespaces do not say enough.
	Namespaces []string `json:"namespaces,omitempty"`
	Aliases    []Alias  `json:"aliases,omitempty"`
}

// A Response is a whole HTTP response. A streamed one has all its events in Body.
type Response struct {
	Status      int // 200 does not mean success: see [Shape.Failure]
	ContentType string
	Body        []byte

	// StreamError is a failure as server-sent events, for a stream whose headers have gone out already.
	StreamError []byte
}
