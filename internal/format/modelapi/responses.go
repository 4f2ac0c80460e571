package modelapi

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

// A model gives a custom tool's text as the one parameter of a function.
const customSchema = `{"type":"object","properties":{"input":{"type":"string","description":"The tool's whole input, as plain text."}},"required":["input"]}`

// readResponses reads a request of OpenAI's Responses API.
func (d *decoder) readResponses(top fields) error {
	err := cmp.Or(
		top.refuse(notStored, "previous_response_id", "conversation", "prompt", "background"),
		d.addContent(model.System, "instructions", top["instructions"]),
		d.responsesTools(top["tools"]),
	)
	if err != nil {
		return err
	}
	if input := top["input"]; input.Type == gjson.String {
		err = d.addContent(model.User, "input", input)
	} else {
		err = d.each("input", input, d.responsesItem)
	}
	d.openAIFormat(top["text"].Get("format"), "schema")
	return cmp.Or(err, d.openAIChoice(top["tool_choice"]))
}

func (d *decoder) responsesTools(tools gjson.Result) error {
	return d.each("tools", tools, func(tool gjson.Result) error {
		if tool.Get("type").Str != "namespace" {
			return d.responsesTool(tool, "", "")
		}
		namespace := tool.Get("name").Str
		preface := tool.Get("description").Str
		return d.each("tools", tool.Get("tools"), func(member gjson.Result) error {
			err := d.responsesTool(member, namespace, preface)
			preface = "" // the model needs to read it only once
			return err
		})
	})
}

func (d *decoder) responsesTool(tool gjson.Result, namespace, preface string) error {
	declared := Declared{Namespace: namespace, Name: tool.Get("name").Str}
	description := preface + "\n\n" + tool.Get("description").Str
	schema := tool.Get("parameters")
	switch kind := tool.Get("type").Str; {
	case kind == "function":
	case kind == customTool:
		declared.Kind = customTool
		schema = gjson.Parse(customSchema)
		description += "\n\nHere, put this tool's free-form text in the parameter \"input\"."
		if grammar := tool.Get("format.definition").Str; grammar != "" {
			description += " It must match this " + tool.Get("format.syntax").Str + " grammar:\n" + grammar
		}
	case kind == searchTool && tool.Get("execution").Str == "client":
		declared = Declared{Kind: searchTool, Name: searchTool}
	default:
		return wire.Invalid("type", "%s is refused, because %s, of the type function or custom", wire.Quote(kind), notHosted)
	}
	return d.declare(declared, strings.TrimSpace(description), schema)
}

func (d *decoder) responsesItem(item gjson.Result) error {
	callID := item.Get("call_id").Str
	tool := Declared{Namespace: item.Get("namespace").Str, Name: item.Get("name").Str}
	switch item.Get("type").Str {
	case "message", "":
		return d.openAIMessage(item)
	case "agent_message": // from another of Codex's agents
		return d.addContent(model.User, "content", item.Get("content"))
	case "reasoning":
		return d.add(model.Assistant, unpackThinking(item.Get("encrypted_content").Str))
	case "function_call":
		return d.add(model.Assistant, callBlock(callID, tool, item.Get("arguments").String()))
	case "custom_tool_call":
		return d.add(model.Assistant, callBlock(callID, tool, string(wire.JSON(object{"input": item.Get("input").Str}))))
	case "tool_search_call":
		return d.add(model.Assistant, callBlock(callID, Declared{Name: searchTool}, item.Get("arguments").String()))
	case "function_call_output", "custom_tool_call_output":
		return d.addResult(callID, "output", item.Get("output"))
	case "tool_search_output":
		found := modeltext.Aside("any tools that the search found are now among your tools.")
		result := model.Block{Type: model.ToolResult, ToolUseID: callID, Content: []model.Block{found}}
		return cmp.Or(d.responsesTools(item.Get("tools")), d.add(model.User, result))
	case "additional_tools":
		return d.responsesTools(item.Get("tools"))
	case "configuration_update": // it changes only the effort
		return nil
	case "item_reference", "compaction", "compaction_trigger":
		return wire.Invalid("type", notStored)
	}
	return unsupported(item, "messages, reasoning, and the calls and outputs of your own tools")
}
