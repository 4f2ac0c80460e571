package harness

import (
	"encoding/json"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// A spill is an MCP result that is too long for the model, which has been promised the
// whole text in a file. The file is written only when the sandbox is next used.
type spill struct{ Call, Text string }

// spilled is the private data of such a result, whose last block is the promise.
type spilled struct {
	Spilled bool `json:"spilled"`
}

func spillPath(call string) string { return "~/.wakeful/results/" + call + ".txt" }

// Spill takes a [session.AgentMCPToolResult] event. If its text is longer than a model
// is shown, Spill adds a note that the whole text is in a file, which [Sandboxes] writes
// ahead of the thread's next call on the main hand. Use it only if the model can read files there.
func Spill(result session.Entry) session.Entry {
	if len(result.Body) <= prompt.MaxResultChars {
		return result
	}
	body := wire.As[session.ToolResult](result.Body)
	if utf8.RuneCountInString(modeltext.Plain(body.Content)) <= prompt.MaxResultChars {
		return result
	}
	body.Content = append(body.Content, modeltext.Aside("the whole text of this result is in your sandbox, in "+spillPath(body.MCPToolUseID)))
	result.Body = wire.JSON(body)
	private := map[string]any{"spilled": true}
	maps.Copy(private, wire.As[map[string]any](result.Private)) // a stdio server's result has an [origin]
	result.Private = wire.JSON(private)
	return result
}

func (ln *lane) noteSpill(e session.Entry) {
	if !wire.As[spilled](e.Private).Spilled {
		return
	}
	if result := wire.As[session.ToolResult](e.Body); len(result.Content) > 0 {
		withoutPromise := result.Content[:len(result.Content)-1]
		ln.Spills = append(ln.Spills, spill{Call: result.MCPToolUseID, Text: modeltext.Plain(withoutPromise)})
	}
}

func (ln *lane) endSpill(call, unwritten string) {
	ln.Spills = slices.DeleteFunc(ln.Spills, func(sp spill) bool { return sp.Call == call })
	if unwritten != "" {
		ln.SpillNotes = append(ln.SpillNotes, modeltext.Aside(unwritten))
	}
}

func (ln *lane) spillInput(call string) json.RawMessage {
	input := map[string]string{"file_path": spillPath(call)}
	for _, sp := range ln.Spills {
		if sp.Call == call {
			input["content"] = sp.Text
		}
	}
	return wire.JSON(input)
}
