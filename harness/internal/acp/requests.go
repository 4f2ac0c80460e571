package acp

import (
	"encoding/json"
	"fmt"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

// Version is the version of the protocol.
const Version = 1

// ServerName names the MCP server through which a program reaches the session's other tools.
const ServerName = "wakeful"

// The methods that Wakeful calls, in the order in which it does.
const (
	Initialize    = "initialize"
	Authenticate  = "authenticate"
	ResumeSession = "session/resume"
	LoadSession   = "session/load"
	NewSession    = "session/new"
	SetMode       = "session/set_mode"
	Prompt        = "session/prompt"
)

// An Object is a JSON object, such as a request's parameters.
type Object = map[string]any

func line(message Object) string {
	message["jsonrpc"] = "2.0"
	return string(wire.JSON(message))
}

// Request returns the line that calls a method.
func Request(id int64, method string, params Object) string {
	return line(Object{"id": id, "method": method, "params": params})
}

// Cancel returns the line that ends a session's prompt.
func Cancel(sessionID string) string {
	return line(Object{"method": "session/cancel", "params": Object{"sessionId": sessionID}})
}

// Choose returns the line that answers a request for permission. An empty option cancels the request.
func Choose(id json.RawMessage, option string) string {
	outcome := Object{"outcome": "selected", "optionId": option}
	if option == "" {
		outcome = Object{"outcome": "cancelled"}
	}
	return line(Object{"id": id, "result": Object{"outcome": outcome}})
}

// Decline returns the line that answers a request for a method which Wakeful does not offer.
func Decline(id json.RawMessage) string {
	return line(Object{"id": id, "error": Object{"code": -32601, "message": "Method not found"}})
}

// printedKey names the extension by which the adapters of Claude Code and Codex send a command's
// output. Without it, the first wraps the output in Markdown and the second leaves it out of the result.
const printedKey = "terminal_output_delta"

// InitializeParams offer no files and no terminals, since the program runs beside the files.
func InitializeParams() Object {
	can := Object{"_meta": Object{printedKey: true}}
	return Object{"protocolVersion": Version, "clientCapabilities": can, "clientInfo": Object{"name": "wakeful", "version": "1"}}
}

// HTTPServer describes the MCP server [ServerName], for the parameters of a session.
func HTTPServer(url, key string) Object {
	return Object{"type": "http", "name": ServerName, "url": url, "headers": []Object{{"name": "Authorization", "value": "Bearer " + key}}}
}

// PromptBlocks converts a user's content. What the program cannot take is replaced by a note that says so.
func PromptBlocks(content []model.Block, can Capabilities) []Object {
	blocks := make([]Object, len(content))
	for i, b := range content {
		switch {
		case b.Type == model.Text, b.Source == nil:
			blocks[i] = Object{"type": "text", "text": b.Text}
		case b.Type == model.Image && can.Images:
			blocks[i] = Object{"type": "image", "mimeType": b.Source.MediaType, "data": b.Source.Data}
		case b.Type == model.Document && b.Source.Type == "text":
			blocks[i] = Object{"type": "text", "text": fmt.Sprintf("<document title=%q>\n%s\n</document>", b.Title, b.Source.Data)}
		default:
			note := fmt.Sprintf("the user attached a block of the type %s, which this agent program cannot take. Tell them, and that they can mount it as a file instead.", b.Type)
			blocks[i] = Object{"type": "text", "text": modeltext.Aside(note).Text}
		}
	}
	return blocks
}
