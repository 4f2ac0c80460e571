package modelapi

import (
	"fmt"
	"maps"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
)

var incompleteReasons = map[model.StopReason]string{model.CutShort: "max_output_tokens", model.Refused: "content_filter"}

// emptyResponse has the fields that OpenAI's SDKs require. Its time is zero, since this package has no clock.
func (a answer) emptyResponse(status string) object {
	return object{
		"id":                  "resp_" + a.id,
		"object":              "response",
		"created_at":          0,
		"model":               a.model,
		"status":              status,
		"error":               nil,
		"incomplete_details":  nil,
		"output":              []object{},
		"store":               false,
		"parallel_tool_calls": true,
		"tool_choice":         "auto",
		"tools":               []object{},
	}
}

// response returns the answer as a response of the Responses API.
func (a answer) response() object {
	response := a.emptyResponse("completed")
	if reason, ok := incompleteReasons[a.Stop]; ok {
		response["status"] = "incomplete"
		response["incomplete_details"] = object{"reason": reason}
	}
	output := []object{}
	for i := range a.Content {
		output = append(output, a.outputItem(i))
	}
	response["output"] = output
	response["usage"] = a.openAIUsage("input_tokens", "output_tokens")
	return response
}

// outputItem returns the item for the block with an index.
func (a answer) outputItem(index int) object {
	block := a.Content[index]
	id := func(prefix string) string { return fmt.Sprintf("%s_%s_%d", prefix, a.id, index) }
	switch block.Type {
	case model.Text:
		return object{"type": "message", "id": id("msg"), "status": "completed", "role": "assistant", "content": []object{outputText(block.Text)}}
	case model.Thinking, model.RedactedThinking:
		summary := []object{}
		if text := thoughtOf(block); text != "" {
			summary = append(summary, summaryText(text))
		}
		return object{"type": "reasoning", "id": id("rs"), "summary": summary, "encrypted_content": packThinking(block)}
	}

	tool := a.shape.declared(block.Name)
	var item object
	switch tool.Kind {
	case customTool:
		item = object{"type": "custom_tool_call", "id": id("ctc"), "name": tool.Name, "input": gjson.GetBytes(block.Input, "input").String()}
	case searchTool:
		item = object{"type": "tool_search_call", "id": id("tsc"), "execution": "client", "arguments": block.Input}
	default:
		item = object{"type": "function_call", "id": id("fc"), "name": tool.Name, "arguments": string(block.Input)}
	}
	item["call_id"] = block.ID
	item["status"] = "completed"
	if tool.Namespace != "" {
		item["namespace"] = tool.Namespace
	}
	return item
}

func outputText(text string) object {
	return object{"type": "output_text", "text": text, "annotations": []object{}, "logprobs": []object{}}
}

func summaryText(text string) object { return object{"type": "summary_text", "text": text} }

// responseEvents returns the answer as a stream of the Responses API.
func (a answer) responseEvents() []byte {
	events := eventStream{numbered: true}
	events.send("response.created", object{"response": a.emptyResponse("in_progress")})
	events.send("response.in_progress", object{"response": a.emptyResponse("in_progress")})
	for i, block := range a.Content {
		sendItem(&events, i, a.outputItem(i), block)
	}
	response := a.response()
	events.send(fmt.Sprint("response.", response["status"]), object{"response": response})
	return events.body
}

// sendItem adds an item's events: the item with no content, its content in one delta, and the whole item.
func sendItem(events *eventStream, index int, item object, block model.Block) {
	open := func(field string, empty any) {
		opening := maps.Clone(item)
		opening[field] = empty
		if opening["status"] != nil {
			opening["status"] = "in_progress"
		}
		events.send("response.output_item.added", object{"output_index": index, "item": opening})
	}
	send := func(kind string, data object) {
		data["output_index"] = index
		data["item_id"] = item["id"]
		events.send("response."+kind, data)
	}
	switch item["type"] {
	case "message":
		open("content", []object{})
		send("content_part.added", object{"content_index": 0, "part": outputText("")})
		send("output_text.delta", object{"content_index": 0, "delta": block.Text, "logprobs": []object{}})
		send("output_text.done", object{"content_index": 0, "text": block.Text, "logprobs": []object{}})
		send("content_part.done", object{"content_index": 0, "part": outputText(block.Text)})
	case "reasoning":
		open("summary", []object{})
		if text := thoughtOf(block); text != "" {
			send("reasoning_summary_part.added", object{"summary_index": 0, "part": summaryText("")})
			send("reasoning_summary_text.delta", object{"summary_index": 0, "delta": text})
			send("reasoning_summary_text.done", object{"summary_index": 0, "text": text})
			send("reasoning_summary_part.done", object{"summary_index": 0, "part": summaryText(text)})
		}
	case "function_call":
		open("arguments", "")
		send("function_call_arguments.delta", object{"delta": item["arguments"]})
		send("function_call_arguments.done", object{"name": item["name"], "arguments": item["arguments"]})
	case "custom_tool_call":
		open("input", "")
		send("custom_tool_call_input.delta", object{"delta": item["input"]})
		send("custom_tool_call_input.done", object{"input": item["input"]})
	case "tool_search_call":
		open("arguments", object{})
	}
	events.send("response.output_item.done", object{"output_index": index, "item": item})
}
