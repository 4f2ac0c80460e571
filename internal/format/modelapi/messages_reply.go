package modelapi

import "github.com/wakeful/wakeful/model"

// message returns the answer as a message of the Messages API.
func (a answer) message() object {
	content := []object{}
	for _, block := range a.Content {
		content = append(content, a.contentBlock(block))
	}
	message := a.ending()
	message["id"] = "msg_" + a.id
	message["type"] = "message"
	message["role"] = "assistant"
	message["model"] = a.model
	message["content"] = content
	message["diagnostics"] = nil
	usage := withNulls(a.messagesUsage(), "cache_creation", "inference_geo", "service_tier", "speed")
	if a.Usage.Speed != "" {
		usage["speed"] = a.Usage.Speed
	}
	message["usage"] = usage
	return message
}

// ending returns the fields of a message that a stream sends last.
func (a answer) ending() object {
	ending := withNulls(object{"stop_reason": a.Stop}, "stop_sequence", "stop_details", "container")
	if a.Stop == model.Refused {
		ending["stop_details"] = object{"type": "refusal", "category": nil, "explanation": a.Refusal.Explanation}
	}
	return ending
}

// messagesUsage returns the fields of usage that a stream repeats at its end.
func (a answer) messagesUsage() object {
	counts := object{
		"input_tokens":                a.Usage.Input,
		"output_tokens":               a.Usage.Output,
		"cache_read_input_tokens":     a.Usage.CacheRead,
		"cache_creation_input_tokens": a.Usage.CacheWrite,
	}
	return withNulls(counts, "output_tokens_details", "server_tool_use")
}

// withNulls adds fields that the API requires even when they have no value.
func withNulls(o object, names ...string) object {
	for _, name := range names {
		o[name] = nil
	}
	return o
}

func (a answer) contentBlock(block model.Block) object {
	switch block.Type {
	case model.Thinking:
		return object{"type": block.Type, "thinking": thoughtOf(block), "signature": block.Signature}
	case model.RedactedThinking:
		return object{"type": block.Type, "data": block.Data}
	case model.ToolUse:
		name := a.shape.declared(block.Name).Name
		return object{"type": block.Type, "id": block.ID, "name": name, "input": block.Input, "caller": object{"type": "direct"}}
	}
	return object{"type": block.Type, "text": block.Text, "citations": nil}
}

// messageStart returns the message as a stream announces it, with no content and only its input counted.
func (a answer) messageStart() object {
	start := answer{id: a.id, model: a.model}
	start.Usage = a.Usage
	start.Usage.Output = 0
	return withNulls(start.message(), "stop_reason")
}

// messageEvents returns the answer as a stream of the Messages API.
func (a answer) messageEvents() []byte {
	var events eventStream
	events.send("message_start", object{"message": a.messageStart()})
	for i, block := range a.Content {
		opening := a.contentBlock(block)
		var deltas []object
		switch block.Type {
		case model.Text:
			deltas = []object{{"type": "text_delta", "text": block.Text}}
			opening["text"] = ""
		case model.Thinking:
			deltas = []object{
				{"type": "thinking_delta", "thinking": opening["thinking"]},
				{"type": "signature_delta", "signature": opening["signature"]},
			}
			opening["thinking"] = ""
			opening["signature"] = ""
		case model.ToolUse:
			deltas = []object{{"type": "input_json_delta", "partial_json": string(block.Input)}}
			opening["input"] = object{}
		}
		events.send("content_block_start", object{"index": i, "content_block": opening})
		for _, delta := range deltas {
			events.send("content_block_delta", object{"index": i, "delta": delta})
		}
		events.send("content_block_stop", object{"index": i})
	}
	events.send("message_delta", object{"delta": a.ending(), "usage": a.messagesUsage()})
	events.send("message_stop", object{})
	return events.body
}
