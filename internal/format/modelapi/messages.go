package modelapi

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

// billingLine begins a line of Claude Code's system prompt that differs between requests.
const billingLine = "x-anthropic-billing-header:"

// readMessages reads a request of Anthropic's Messages API.
func (d *decoder) readMessages(top fields) error {
	system, err := d.content("system", top["system"], d.messagesPart)
	if err != nil {
		return err
	}
	if len(system) > 0 && strings.HasPrefix(system[0].Text, billingLine) {
		_, system[0].Text, _ = strings.Cut(system[0].Text, "\n")
	}
	err = cmp.Or(
		top.refuse(notHosted, "mcp_servers", "container"),
		top.refuse(notStored, "thread", "compaction"),
		wire.Within("system", d.add(model.System, system...)),
		d.each("tools", top["tools"], d.messagesTool),
		d.each("messages", top["messages"], d.messagesMessage),
	)
	for _, format := range []gjson.Result{top["output_format"], top["output_config"].Get("format")} {
		if format.IsObject() {
			d.requireJSON(format.Get("schema"))
		}
	}
	switch choice := top["tool_choice"]; choice.Get("type").Str {
	case "none":
		d.chooseTool("none")
	case "any":
		d.chooseTool("required")
	case "tool":
		d.chooseTool("required", identifier(choice.Get("name").Str))
	}
	return err
}

// messagesTool ignores defer_loading, so the model sees every tool that the request declares.
func (d *decoder) messagesTool(tool gjson.Result) error {
	if kind := tool.Get("type").Str; kind != "" && kind != "custom" {
		return wire.Invalid("type", "%s is refused, because %s, with an input_schema", wire.Quote(kind), notHosted)
	}
	return d.declare(Declared{Name: tool.Get("name").Str}, tool.Get("description").Str, tool.Get("input_schema"))
}

func (d *decoder) messagesMessage(message gjson.Result) error {
	role := model.Role(message.Get("role").Str)
	if role != model.User && role != model.Assistant && role != model.System {
		return wire.Invalid("role", "must be user, assistant or system")
	}
	blocks, err := d.content("content", message.Get("content"), d.messagesBlock)
	if err != nil {
		return err
	}
	return d.add(role, blocks...)
}

// messagesBlock reads a block of a message.
func (d *decoder) messagesBlock(block gjson.Result) (model.Block, error) {
	switch block.Get("type").Str {
	case "thinking":
		return model.Block{Type: model.Thinking, Thinking: new(block.Get("thinking").Str), Signature: block.Get("signature").Str}, nil
	case "redacted_thinking":
		return model.Block{Type: model.RedactedThinking, Data: block.Get("data").Str}, nil
	case "tool_use":
		return callBlock(block.Get("id").Str, Declared{Name: block.Get("name").Str}, block.Get("input").Raw), nil
	case "tool_result":
		content, err := d.content("content", block.Get("content"), d.messagesPart)
		return model.Block{Type: model.ToolResult, ToolUseID: block.Get("tool_use_id").Str, Content: content, IsError: block.Get("is_error").Bool()}, err
	case "tool_addition":
		if definition := block.Get("tool.definition"); definition.Exists() {
			return toolNote(definition.Get("name"), "available"), wire.Within("tool.definition", d.messagesTool(definition))
		}
		return toolNote(block.Get("tool.name"), "available"), nil
	case "tool_removal":
		return toolNote(block.Get("tool.name"), "no longer available"), nil
	}
	return d.messagesPart(block)
}

// messagesPart reads a block that may also be inside a tool's result.
func (d *decoder) messagesPart(part gjson.Result) (model.Block, error) {
	switch part.Get("type").Str {
	case "text":
		return textField(part, "text")
	case "tool_reference":
		return toolNote(part.Get("tool_name"), "available"), nil
	case "search_result": // as text, since Claude refuses one beside other content
		content, err := d.content("content", part.Get("content"), textPart)
		return model.TextBlock(part.Get("title").Str + "\n" + part.Get("source").Str + "\n" + modeltext.Plain(content)), err
	case "image", "document":
		block, err := d.messagesSource(part.Get("source"), part.Get("title").Str)
		if block.Type == model.Document {
			block.Context = part.Get("context").Str
		}
		return block, wire.Within("source", err)
	}
	return model.Block{}, unsupported(part, "text, images, documents, and the calls and results of your own tools")
}

func (d *decoder) messagesSource(source gjson.Result, title string) (model.Block, error) {
	switch source.Get("type").Str {
	case "base64":
		return fileBlock(source.Get("data").Str, title, false), nil
	case "text":
		return textDocument(source.Get("data").Str, title), nil
	case "content":
		content, err := d.content("content", source.Get("content"), textPart)
		return textDocument(modeltext.Plain(content), title), err
	}
	return model.Block{}, wire.Invalid("type", notInline)
}

func textPart(part gjson.Result) (model.Block, error) { return textField(part, "text") }

func toolNote(name gjson.Result, state string) model.Block {
	return modeltext.Aside("the tool " + identifier(name.Str) + " is " + state + ".")
}
