// Package model defines what Wakeful asks of a language model. Adapters for
// real services live in its subpackages.
package model

import (
	"context"
	"encoding/json"
	"time"
)

// A Provider serves a family of models. It must be safe for concurrent use.
type Provider interface {
	// Generate makes one attempt at a reply; retrying is the caller's job. It
	// reports progress to onDelta, from one goroutine and never after it
	// returns. It returns promptly when ctx ends, and must not change req.
	// A failure other than the end of ctx should be an [*Error]. If ctx ends
	// after the service has reported usage, the error wraps both ctx's and an
	// [*Error] with that usage.
	Generate(ctx context.Context, req *Request, onDelta func(Delta)) (*Reply, error)

	// Models lists the models that the provider is ready to serve, the best
	// default first.
	Models(ctx context.Context) ([]Info, error)

	// Describe returns what is known of a model without I/O, whether or not
	// it can be served at the moment.
	Describe(id string) (Info, bool)
}

// An Encoder is a [Provider] that can show the body which it sends for a request.
type Encoder interface {
	// Encode returns the body, and sends nothing.
	Encode(req *Request) ([]byte, error)
}

// Info describes a model. A zero field is unknown.
type Info struct {
	ID              string
	DisplayName     string
	MaxInputTokens  int
	MaxOutputTokens int
	Efforts         []string // the effort levels that it accepts
	DefaultEffort   string
	NoInferenceGeo  bool // it refuses a request that sets InferenceGeo
	Fast            bool // it takes a request whose Speed is [Fast]
	SystemMessages  bool // it takes messages with the role [System]
}

// The speeds of a model. Fast gives the same replies sooner, at a higher price.
const (
	Standard = "standard"
	Fast     = "fast"
)

// A Request asks for the next assistant message.
type Request struct {
	Model        string
	Effort       string // empty for the model's default
	InferenceGeo string // empty for the service's default
	Speed        string // [Fast], or empty for the standard speed
	System       string
	Tools        []Tool
	Messages     []Message
}

// A Tool is something that a model may call.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"input_schema"`

	// EagerInput asks for a call's input as the model writes it, from services that would hold
	// it back until it is whole. Caches and thinking signatures cover this field, so a
	// conversation must keep the value that it began with.
	EagerInput bool `json:"eager_input_streaming,omitempty"`
}

// A Delta is a piece of a reply that is still being generated. Each block is announced by one
// delta with no Text. A text block's later deltas add up to its final text.
type Delta struct {
	Index int // the block's position in [Reply.Content]
	Type  BlockType
	Name  string // the tool's name, for [ToolUse]
	Text  string
}

// A Reply is a whole assistant message.
type Reply struct {
	// Content holds the blocks as they arrived. The Input of a tool call may
	// be cut short or not JSON at all. Call ids are unique in a conversation.
	Content []Block
	Stop    StopReason
	Refusal Refusal // set when Stop is [Refused]
	Usage   Usage

	// Problem is set when Stop is [Malformed]. It tells the session's clients what
	// was wrong with the reply, and which setting may fix it.
	Problem string

	// Window is how many tokens the model takes in, or zero if that is not known.
	Window int

	// Cost is the list price of Usage in billionths of a dollar. The server fills it in from
	// its prices, unless the provider has set it. Nil is unknown.
	Cost *int64

	// Warning tells the session's clients that the service did not read the whole
	// request, and what to change.
	Warning string
}

// StopReason says why a reply ended.
type StopReason string

// The reasons for which a reply ends.
const (
	EndTurn   StopReason = "end_turn"
	CallTools StopReason = "tool_use"
	CutShort  StopReason = "max_tokens" // by the output limit or the window
	Paused    StopReason = "pause_turn"
	Refused   StopReason = "refusal"

	// Malformed marks a reply that is neither an answer nor a call that can be
	// trusted: the service gave a reason that the adapter does not know, or left
	// the model's own markup in the text. Its content is not used.
	Malformed StopReason = "malformed"

	// Silent ends a turn with nothing to say, on purpose. Only a scripted model can return it.
	// From any other model, a reply with neither an answer nor a call is retried.
	Silent StopReason = "silent"
)

// Refusal holds what the service said about a refusal, if anything.
type Refusal struct {
	Category    string `json:"category,omitempty"`
	Explanation string `json:"explanation,omitempty"`
}

// Usage counts tokens. Input excludes cache reads and writes.
type Usage struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`

	// Speed is the speed at which one request ran, if the service said. A total has none.
	Speed string `json:"speed,omitempty" is:"oneof=standard|fast"`
}

// An Error is a failed request, classified so that a harness can act on it.
type Error struct {
	Kind       ErrorKind
	Message    string        // shown to the session's clients: never a secret
	RetryAfter time.Duration // the least wait that the service asked for

	Window int // for [Overflow], if the service said how many tokens it takes

	// Usage is what the service reported before the attempt broke off, which it
	// bills. Cost is its price, as in [Reply].
	Usage Usage
	Cost  *int64

	// Paths locates the blocks behind [BadMedia] or [BadContent], if the service named them.
	// Each path holds a message's index, then a block's index, then an index within that tool
	// result, as far as these are known.
	Paths [][]int
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// ErrorKind classifies an [Error].
type ErrorKind string

// The kinds of failure. The first three are worth another attempt.
const (
	Unavailable   ErrorKind = "unavailable" // no connection, a broken or stalled stream, a 5xx
	Overloaded    ErrorKind = "overloaded"
	RateLimited   ErrorKind = "rate_limited"
	Billing       ErrorKind = "billing"
	Overflow      ErrorKind = "overflow"       // the request exceeds the context window
	StaleThinking ErrorKind = "stale_thinking" // a thinking signature was rejected
	BadMedia      ErrorKind = "bad_media"      // an image or a document was rejected
	BadContent    ErrorKind = "bad_content"    // something else in the messages was rejected
	BlockedOutput ErrorKind = "blocked_output" // a filter refused the reply, and not the request
	Rejected      ErrorKind = "rejected"       // a bad key, model id, tool or setting
)
