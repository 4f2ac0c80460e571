// Package gateway reads the HTTP requests that an agent program sends to the gateway in its
// sandbox, and writes the responses. They are calls of a model, and of the MCP server through
// which the program reaches the session's other tools.
package gateway

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/internal/request"
	"github.com/wakeful/wakeful/internal/format/modelapi"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/model"
)

// A Request is what is left of an HTTP request once it has been read. One of Response, MCP and Shape is set.
type Request struct {
	Response *program.Response `json:"response,omitempty"` // if it needs nothing from the session
	MCP      *MCPRequest       `json:"mcp,omitempty"`
	Shape    *modelapi.Shape   `json:"shape,omitempty"`

	Model *model.Request `json:"-" snapshot:"-"` // beside Shape; the log has it in an entry of its own

	// For a model call that was refused with Response:
	Problem  string `json:"problem,omitempty"` // why, which clients should hear too
	HasTools bool   `json:"has_tools,omitempty"`
}

const maxProblem = 2000

// Read reads a request.
func Read(r *program.Request) Request {
	dialect := modelapi.Dialect(r.Path)
	switch {
	case r.Path == MCPPath:
		return readMCP(r.Body)
	case r.Path == modelapi.CountTokensPath:
		return respond(ModelResponse(modelapi.CountTokens([]byte(r.Body))))
	case !slices.Contains(modelapi.Dialects, dialect):
		message := fmt.Sprintf("Wakeful's gateway serves %q, and not %.200q.", modelapi.Dialects, r.Path)
		response := jsonResponse(object{"type": "error", "error": object{"type": "not_found_error", "message": message}})
		response.Status = 404
		return respond(response)
	}
	whole, shape, err := modelapi.Decode(dialect, []byte(r.Body))
	if err != nil {
		refused := respond(ModelResponse(shape.Failure(request.Classify(err))))
		refused.Problem = modeltext.Shorten(err.Error(), maxProblem)
		refused.HasTools = gjson.Get(r.Body, "tools.0").Exists()
		return refused
	}
	return Request{Shape: &shape, Model: whole}
}

func respond(response program.Response) Request { return Request{Response: &response} }

// Refusal returns the response to a model call that is not made.
func Refusal(shape modelapi.Shape, why string) program.Response {
	return ModelResponse(shape.Failure(&model.Error{Kind: model.Rejected, Message: why}))
}

// ModelResponse converts a response for the guest.
func ModelResponse(r modelapi.Response) program.Response {
	return program.Response{Status: r.Status, ContentType: r.ContentType, Body: string(r.Body), StreamError: string(r.StreamError)}
}
