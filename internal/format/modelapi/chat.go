package modelapi

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

var finishReasons = map[model.StopReason]string{model.CallTools: "tool_calls", model.CutShort: "length", model.Refused: "content_filter"}

// readChat reads a request of OpenAI's Chat Completions API.
func (d *decoder) readChat(top fields) error {
	if top["n"].Int() > 1 {
		return wire.Invalid("n", "this gateway gives one choice: send a request for each")
	}
	d.openAIFormat(top["response_format"], "json_schema.schema")
	return cmp.Or(
		top.refuse(notHosted, "web_search_options"),
		top.refuse("this gateway gives only text and calls", "audio"),
		top.refuse("this gateway does not take the older form of tools: use tools and tool_choice", "functions", "function_call"),
		d.each("tools", top["tools"], d.chatTool),
		d.each("messages", top["messages"], d.chatMessage),
		d.openAIChoice(top["tool_choice"]),
	)
}

func (d *decoder) chatTool(tool gjson.Result) error {
	if tool.Get("type").Str != "function" {
		return unsupported(tool, "function")
	}
	function := tool.Get("function")
	err := d.declare(Declared{Name: function.Get("name").Str}, function.Get("description").Str, function.Get("parameters"))
	return wire.Within("function", err)
}

func (d *decoder) chatMessage(message gjson.Result) error {
	role := message.Get("role").Str
	if role == "tool" {
		return d.addResult(message.Get("tool_call_id").Str, "content", message.Get("content"))
	}
	if err := d.openAIMessage(message); err != nil {
		return err
	}
	return d.each("tool_calls", message.Get("tool_calls"), func(call gjson.Result) error {
		function := call.Get("function")
		if !function.IsObject() {
			return unsupported(call, "function")
		}
		return d.add(openAIRoles[role], callBlock(call.Get("id").Str, Declared{Name: function.Get("name").Str}, function.Get("arguments").String()))
	})
}

// completion returns the answer as a chat completion.
func (a answer) completion() object {
	return a.lastChunk("chat.completion", object{"message": a.chatMessage()})
}

// completionChunks returns the answer as a stream: the whole message in one chunk, and then its end.
func (a answer) completionChunks() []byte {
	const kind = "chat.completion.chunk"
	var events eventStream
	events.sendData(wire.JSON(a.chunk(kind, object{"delta": a.chatMessage(), "finish_reason": nil})))
	events.sendData(wire.JSON(a.lastChunk(kind, object{"delta": object{}})))
	events.sendData([]byte("[DONE]"))
	return events.body
}

func (a answer) chunk(kind string, choice object) object {
	choice["index"] = 0
	choice["logprobs"] = nil
	return object{"id": "chatcmpl-" + a.id, "object": kind, "created": 0, "model": a.model, "choices": []object{choice}}
}

func (a answer) lastChunk(kind string, choice object) object {
	choice["finish_reason"] = cmp.Or(finishReasons[a.Stop], "stop")
	chunk := a.chunk(kind, choice)
	chunk["usage"] = a.openAIUsage("prompt_tokens", "completion_tokens")
	return chunk
}

// chatMessage shows thinking in the field that most other servers use. The API has no place for
// a signature, so thinking does not come back.
func (a answer) chatMessage() object {
	var thoughts []string
	var calls []object
	for _, block := range a.Content {
		switch {
		case thoughtOf(block) != "":
			thoughts = append(thoughts, thoughtOf(block))
		case block.Type == model.ToolUse:
			call := object{"id": block.ID, "type": "function"}
			call["function"] = object{"name": a.shape.declared(block.Name).Name, "arguments": string(block.Input)}
			if a.shape.Stream {
				call["index"] = len(calls)
			}
			calls = append(calls, call)
		}
	}
	message := object{"role": "assistant", "content": modeltext.Plain(a.Content)}
	if len(thoughts) > 0 {
		message["reasoning_content"] = strings.Join(thoughts, "\n\n")
	}
	if len(calls) > 0 {
		message["tool_calls"] = calls
	}
	if a.Refusal.Explanation != "" {
		message["refusal"] = a.Refusal.Explanation
	}
	return message
}
