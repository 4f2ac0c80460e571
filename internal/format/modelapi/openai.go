package modelapi

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

// This file reads what OpenAI's two APIs have in common. Where they nest a field differently, it takes both forms.

var openAIRoles = map[string]model.Role{"user": model.User, "assistant": model.Assistant, "system": model.System, "developer": model.System}

func (d *decoder) openAIMessage(message gjson.Result) error {
	role, ok := openAIRoles[message.Get("role").Str]
	if !ok {
		return wire.Invalid("role", "must be user, assistant, system or developer")
	}
	return d.addContent(role, "content", message.Get("content"))
}

func (d *decoder) addContent(role model.Role, name string, content gjson.Result) error {
	blocks, err := d.content(name, content, openAIPart)
	if err != nil {
		return err
	}
	return d.add(role, blocks...)
}

func (d *decoder) addResult(callID, name string, content gjson.Result) error {
	blocks, err := d.content(name, content, openAIPart)
	if err != nil {
		return err
	}
	return d.add(model.User, model.Block{Type: model.ToolResult, ToolUseID: callID, Content: blocks})
}

func openAIPart(part gjson.Result) (model.Block, error) {
	switch part.Get("type").Str {
	case "text", "input_text", "output_text":
		return textField(part, "text")
	case "refusal":
		return textField(part, "refusal")
	case "image_url", "input_image":
		image := part.Get("image_url")
		if image.IsObject() {
			image = image.Get("url")
		}
		return dataURLBlock("image_url", image.Str, "")
	case "file":
		return dataURLBlock("file.file_data", part.Get("file.file_data").Str, part.Get("file.filename").Str)
	case "input_file":
		return dataURLBlock("file_data", part.Get("file_data").Str, part.Get("filename").Str)
	}
	return model.Block{}, unsupported(part, "text, an image or a file")
}

// openAIFormat reads an output format, whose schema is at a path.
func (d *decoder) openAIFormat(format gjson.Result, schemaPath string) {
	if kind := format.Get("type").Str; kind == "json_schema" || kind == "json_object" {
		d.requireJSON(format.Get(schemaPath))
	}
}

func (d *decoder) openAIChoice(choice gjson.Result) error {
	nameOf := func(tool gjson.Result) string {
		name := cmp.Or(tool.Get("name").Str, tool.Get("function.name").Str)
		return Declared{Namespace: tool.Get("namespace").Str, Name: name}.modelName()
	}
	switch choice.Get("type").Str {
	case "":
		d.chooseTool(choice.Str)
	case "function", customTool:
		d.chooseTool("required", nameOf(choice))
	case "allowed_tools":
		if nested := choice.Get("allowed_tools"); nested.Exists() {
			choice = nested
		}
		var names []string
		err := d.each("tool_choice.tools", choice.Get("tools"), func(tool gjson.Result) error {
			names = append(names, nameOf(tool))
			return nil
		})
		d.chooseTool(choice.Get("mode").Str, names...)
		return err
	default:
		return wire.Invalid("tool_choice", notHosted)
	}
	return nil
}
