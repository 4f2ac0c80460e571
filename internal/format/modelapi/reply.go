package modelapi

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

const (
	statusOK               = 200
	statusBadRequest       = 400
	statusFailedDependency = 424
)

var codeFence = regexp.MustCompile("(?s)^\\s*```(?:json)?\\s*(.*?)\\s*```\\s*$")

type object = map[string]any

// An answer is a reply as a caller may get it. Its Stop is [model.CallTools] exactly if it has calls.
type answer struct {
	model.Reply
	shape     Shape
	id, model string
}

// Reply returns the response for a reply. The id is unique to the reply.
func (s Shape) Reply(id, modelID string, reply *model.Reply) Response {
	if reply.Stop == model.Malformed {
		return s.Failure(&model.Error{Kind: model.Rejected, Message: "The model's reply could not be read. " + reply.Problem})
	}
	a := answer{Reply: *reply, shape: s, id: id, model: modelID}
	a.Content = s.usableContent(reply)
	if slices.ContainsFunc(a.Content, func(b model.Block) bool { return b.Type == model.ToolUse }) {
		a.Stop = model.CallTools
	} else if a.Stop != model.CutShort && a.Stop != model.Refused && a.Stop != model.Paused {
		a.Stop = model.EndTurn
	}

	whole, stream := a.message, a.messageEvents
	switch s.Dialect {
	case Responses:
		whole, stream = a.response, a.responseEvents
	case Chat:
		whole, stream = a.completion, a.completionChunks
	}
	if s.Stream {
		return streamResponse(stream())
	}
	return jsonResponse(statusOK, whole())
}

// usableContent returns the blocks that the caller may act on and send back, with each run of text joined.
func (s Shape) usableContent(reply *model.Reply) (content []model.Block) {
	for _, block := range reply.Content {
		last := len(content) - 1
		switch block.Type {
		case model.Text:
			if last >= 0 && content[last].Type == model.Text {
				content[last].Text += block.Text
			} else {
				content = append(content, model.TextBlock(block.Text))
			}
		case model.Thinking, model.RedactedThinking:
			content = append(content, stamped(block, s.Stamp))
		case model.ToolUse:
			// A caller would run a call that was cut off or refused.
			if reply.Stop != model.CutShort && reply.Stop != model.Refused {
				block.Input = callInput(block.Input)
				content = append(content, block)
			}
		}
	}
	if s.JSON {
		for i := range content {
			content[i].Text = withoutFence(content[i].Text)
		}
	}
	return slices.DeleteFunc(content, isBlank)
}

func callInput(raw json.RawMessage) json.RawMessage {
	if input := compactObject(string(raw), wire.MaxDepth); input != nil {
		return input
	}
	return json.RawMessage("{}")
}

// withoutFence takes JSON out of the code fence that models add even when told not to.
func withoutFence(text string) string {
	if match := codeFence.FindStringSubmatch(text); match != nil && json.Valid([]byte(match[1])) {
		return match[1]
	}
	return text
}

// openAIUsage returns usage under an OpenAI API's names. Those count cached tokens among the input.
func (a answer) openAIUsage(input, output string) object {
	u := a.Usage
	allInput := u.Input + u.CacheRead + u.CacheWrite
	return object{
		input:               allInput,
		input + "_details":  object{"cached_tokens": u.CacheRead, "cache_write_tokens": u.CacheWrite},
		output:              u.Output,
		output + "_details": object{"reasoning_tokens": 0},
		"total_tokens":      allInput + u.Output,
	}
}

func jsonResponse(status int, body object) Response {
	return Response{Status: status, ContentType: "application/json", Body: wire.JSON(body)}
}

func streamResponse(body []byte) Response {
	return Response{Status: statusOK, ContentType: "text/event-stream", Body: body}
}

// An eventStream is a body of server-sent events.
type eventStream struct {
	body     []byte
	numbered bool // as in the Responses API
	count    int
}

// send adds an event that has its type both as its name and in its data.
func (s *eventStream) send(kind string, data object) {
	data["type"] = kind
	if s.numbered {
		data["sequence_number"] = s.count
	}
	s.count++
	s.body = fmt.Appendf(s.body, "event: %s\n", kind)
	s.sendData(wire.JSON(data))
}

func (s *eventStream) sendData(data []byte) { s.body = fmt.Appendf(s.body, "data: %s\n\n", data) }
