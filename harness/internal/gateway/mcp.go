package gateway

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/model"
)

// MCPPath is where the gateway serves MCP.
const MCPPath = "/mcp"

// mcpVersions are those in which tools are listed and called as they are here, the newest first.
var mcpVersions = []string{"2025-11-25", "2025-06-18", "2025-03-26"}

const maxID = 500

type object = map[string]any

// An MCPRequest asks for the list of tools, or else for a call.
type MCPRequest struct {
	ID   json.RawMessage `json:"id"`
	Call *outside.Call   `json:"call,omitempty"`
}

// readMCP answers at once what does not depend on the session.
func readMCP(body string) Request {
	if wire.TooDeep([]byte(body)) || !gjson.Valid(body) {
		return respond(MCPRequest{}.failure(-32700, "The request is not JSON, or is nested too deeply."))
	}
	message := gjson.ParseBytes(wire.Clean([]byte(body)))
	id := message.Get("id")
	if !id.Exists() || len(id.Raw) > maxID {
		return respond(program.Response{Status: 202})
	}
	request := MCPRequest{ID: json.RawMessage(id.Raw)}
	switch message.Get("method").Str {
	case "initialize":
		version := message.Get("params.protocolVersion").Str
		if !slices.Contains(mcpVersions, version) {
			version = mcpVersions[0]
		}
		server := object{"name": "wakeful", "version": "1"}
		return respond(request.result(object{"protocolVersion": version, "capabilities": object{"tools": object{}}, "serverInfo": server}))
	case "ping":
		return respond(request.result(object{}))
	case "tools/list":
		return Request{MCP: &request}
	case "tools/call":
		request.Call = &outside.Call{Name: modeltext.Shorten(message.Get("params.name").Str, maxID), Input: json.RawMessage("{}")}
		if arguments := message.Get("params.arguments"); arguments.IsObject() {
			request.Call.Input = json.RawMessage(arguments.Raw)
		}
		return Request{MCP: &request}
	}
	return respond(request.failure(-32601, "Method not found"))
}

// List returns the response that lists tools.
func (r MCPRequest) List(tools []model.Tool) program.Response {
	listed := []object{}
	for _, tool := range tools {
		listed = append(listed, object{"name": tool.Name, "description": tool.Description, "inputSchema": tool.InputSchema})
	}
	return r.result(object{"tools": listed})
}

// Result returns the response to a call.
func (r MCPRequest) Result(content []model.Block, isError bool) program.Response {
	blocks := make([]object, len(content))
	for i, b := range content {
		switch {
		case b.Type == model.Text, b.Source == nil:
			blocks[i] = object{"type": "text", "text": b.Text}
		case b.Type == model.Image:
			blocks[i] = object{"type": "image", "mimeType": b.Source.MediaType, "data": b.Source.Data}
		case b.Type == model.SearchResult:
			blocks[i] = object{"type": "text", "text": b.Title + "\n" + b.Source.URL + "\n" + modeltext.Plain(b.Content)}
		case b.Source.Type == "text":
			blocks[i] = object{"type": "text", "text": b.Source.Data}
		default:
			blocks[i] = object{"type": "resource", "resource": object{"uri": "wakeful:document", "mimeType": b.Source.MediaType, "blob": b.Source.Data}}
		}
	}
	return r.result(object{"content": blocks, "isError": isError})
}

func (r MCPRequest) result(result object) program.Response {
	return jsonResponse(object{"jsonrpc": "2.0", "id": r.ID, "result": result})
}

func (r MCPRequest) failure(code int, message string) program.Response {
	return jsonResponse(object{"jsonrpc": "2.0", "id": r.ID, "error": object{"code": code, "message": message}})
}

func jsonResponse(body object) program.Response {
	return program.Response{Status: 200, ContentType: "application/json", Body: string(wire.JSON(body))}
}
