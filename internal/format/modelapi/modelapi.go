// Package modelapi is the serving side of the APIs through which programs call a model:
// Anthropic's Messages, and OpenAI's Responses and Chat Completions. It turns a request in any
// of them into a [model.Request], and a [model.Reply] into that API's response. So an outside
// harness uses its usual client, and reaches whichever provider serves the session's model.
//
// It does no I/O, and equal inputs give equal bytes.
package modelapi

import "github.com/wakeful/wakeful/model"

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
}

// A Response is a whole HTTP response. A streamed one has all its events in Body.
type Response struct {
	Status      int
	ContentType string
	Body        []byte

	// StreamError is a failure as server-sent events, for a stream whose headers have gone out already.
	StreamError []byte
}

// Decode reads a request. It sets only System, Tools and Messages, since the session's agent
// chooses the model and its settings. The shape is valid even with an error, which is worded for the caller.
func Decode(dialect Dialect, body []byte) (*model.Request, Shape, error) { panic("unwritten") }

// Reply returns the response for a reply. The id is unique to the reply.
func (s Shape) Reply(id, modelID string, reply *model.Reply) Response { panic("unwritten") }

// Failure returns the response for a request that has failed for good, or was not valid.
func (s Shape) Failure(failure *model.Error) Response { panic("unwritten") }

// CountTokensPath is where the Messages API estimates a request's size.
const CountTokensPath = "/v1/messages/count_tokens"

// CountTokens answers a request to [CountTokensPath] with an estimate.
func CountTokens(body []byte) Response { panic("unwritten") }
