package claude

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
)

var (
	// The service refuses an empty message.
	noReply = json.RawMessage(`{"type":"text","text":"(no reply)"}`)

	systemLabel = json.RawMessage(`{"type":"text","text":"[Wakeful: what follows is a system message, from the operator.]"}`)

	// Each step looks at every block of its request. These prefixes identify the commonest
	// blocks without parsing, by the way that a [model.Block] is encoded.
	textStart, callStart = []byte(`{"type":"text",`), []byte(`{"type":"tool_use","id":`)
)

// adapt converts a message from another model's conversation, as after a fork, to a form that
// this model accepts. It depends only on the message, so the cached prefix stays the same. No
// message is merged or left out, because errors name blocks by their place.
func (p profile) adapt(m model.Message) model.Message {
	switch {
	case m.Role == model.System && !p.system:
		// The service joins it to the user's turn before it.
		return model.Message{Role: model.User, Content: append([]json.RawMessage{systemLabel}, m.Content...)}
	case m.Role == model.Assistant && slices.ContainsFunc(m.Content, isForeignThinking):
		m.Content = slices.Clone(m.Content)
		for i, block := range m.Content {
			m.Content[i] = p.restoreInline(block)
		}
		m.Content = slices.DeleteFunc(m.Content, isForeignThinking)
		if len(m.Content) == 0 {
			m.Content = append(m.Content, noReply)
		}
	}
	return m
}

// restoreInline returns reasoning that this model wrote in its text as text again,
// and any other block as it is.
func (p profile) restoreInline(block json.RawMessage) json.RawMessage {
	var b model.Block
	if !isForeignThinking(block) || json.Unmarshal(block, &b) != nil {
		return block
	}
	text, ok := remote.InlineReasoning(b, p.id)
	if !ok {
		return block
	}
	restored, _ := json.Marshal(model.TextBlock(text)) // any text can be encoded
	return restored
}

// isForeignThinking reports whether block is thinking that no Claude signed.
func isForeignThinking(block json.RawMessage) bool {
	if bytes.HasPrefix(block, textStart) || bytes.HasPrefix(block, callStart) {
		return false
	}
	var signature string
	switch model.BlockType(gjson.GetBytes(block, "type").Str) {
	case model.Thinking:
		signature = gjson.GetBytes(block, "signature").Str
	case model.RedactedThinking:
		signature = gjson.GetBytes(block, "data").Str
	default:
		return false
	}
	return signature == "" || signature == "scripted" || strings.HasPrefix(signature, "openai:") || strings.HasPrefix(signature, remote.InlinePrefix)
}
