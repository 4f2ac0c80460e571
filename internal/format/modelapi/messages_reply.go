package modelapi

import (
	"github.com/wakeful/wakeful/model"
)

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
	message["usage"] = a.Usage
	return message
}

// ending returns the fields of a message that a stream sends last.
func (a answer) ending() object {
	ending := object{"stop_reason": a.Stop, "stop_sequence": nil, "stop_details": nil}
	if a.Stop == model.Refused {
		ending["stop_details"] = object{"type": "refusal", "category": nil, "explanation": a.Refusal.Explanation}
	}
	return ending
}

func (a answer) contentBlock(block model.Block) object {
	switch block.Type {
	case model.Thinking:
		return object{"type": block.Type, "thinking": thoughtOf(block), "signature": block.Signature}
	case model.RedactedThinking:
		return object{"type": block.Type, "data": block.Data}
	case model.ToolUse:
		return object{"type": block.Type, "id": block.ID, "name": a.shape.declared(block.Name).Name, "input": block.Input}
	}
	return object{"type": block.Type, "text": block.Text}
}

// messageEvents returns the answer as a stream of the Messages API.
func (a answer) messageEvents() []byte {
	start := answer{id: a.id, model: a.model}
	start.Usage = a.Usage
	start.Usage.Output = 0
	message := start.message()
	message["stop_reason"] = nil

	var events eventStream
	events.send("message_start", object{"message": message})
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
	events.send("message_delta", object{"delta": a.ending(), "usage": a.Usage})
	events.send("message_stop", object{})
	return events.body
}
