package harness

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A spill is an MCP result too long for the model, which has been promised the
// whole in a file. That is written only when the sandbox is next used.
type spill struct{ call, text string }

// spilled is the private data of such a result, whose last block is the promise.
type spilled struct {
	Spilled bool `json:"spilled"`
}

func spillPath(call string) string { return "~/.wakeful/results/" + call + ".txt" }

// withSpill returns a call's result, with the promise if one is due.
func (t *thread) withSpill(c *call, content []model.Block, isError bool) session.Entry {
	readable := slices.ContainsFunc(t.offered(), func(o offer) bool { return o.onMain() && (o.Name == "bash" || o.Name == "read") })
	if c.MCPServer == "" || !readable || utf8.RuneCountInString(textOf(content)) <= prompt.MaxResultChars {
		return c.result(content, isError)
	}
	e := c.result(append(slices.Clip(content), modeltext.Aside("the whole text of this result is in your sandbox, in "+spillPath(c.id))), isError)
	e.Private = wire.JSON(spilled{true})
	return e
}

func (t *thread) applySpill(e session.Entry) {
	if e.Type != session.AgentMCPToolResult || !gjson.GetBytes(e.Private, "spilled").Bool() {
		return
	}
	if result := wire.As[wire.ToolResult](e.Body); len(result.Content) > 0 {
		t.spills = append(t.spills, spill{result.MCPToolUseID, textOf(result.Content[:len(result.Content)-1])})
	}
}

func (t *thread) endSpill(call, unwritten string) {
	t.spills = slices.DeleteFunc(t.spills, func(sp spill) bool { return sp.call == call })
	if unwritten != "" {
		t.unwritten = append(t.unwritten, modeltext.Aside(unwritten))
	}
}

func (t *thread) spillInput(call string) json.RawMessage {
	input := map[string]string{"file_path": spillPath(call)}
	for _, sp := range t.spills {
		if sp.call == call {
			input["content"] = sp.text
		}
	}
	return wire.JSON(input)
}

func textOf(content []model.Block) string {
	var texts []string
	for _, block := range content {
		if block.Type == model.Text {
			texts = append(texts, block.Text)
		}
	}
	return strings.Join(texts, "\n")
}
