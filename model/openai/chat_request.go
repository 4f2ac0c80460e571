package openai

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
)

const (
	noOutput = "(no output)"
	pdfName  = "document.pdf"

	// noSignature is what Gemini documents for a step that it did not sign.
	noSignature = "skip_thought_signature_validator"
)

type object = map[string]any

type chatRequest struct {
	Model         string        `json:"model"`
	Stream        bool          `json:"stream"`
	StreamOptions object        `json:"stream_options,omitempty"`
	Limit         int           `json:"max_tokens,omitempty"`
	NewLimit      int           `json:"max_completion_tokens,omitempty"`
	Effort        string        `json:"reasoning_effort,omitempty"`
	Tools         []object      `json:"tools,omitempty"`
	Messages      []chatMessage `json:"messages"`
}

type chatMessage struct {
	Role             string            `json:"role"`
	CallID           string            `json:"tool_call_id,omitempty"`
	Content          any               `json:"content"` // a string if it can be: not every server takes parts
	Reasoning        string            `json:"reasoning,omitempty"`
	ReasoningContent string            `json:"reasoning_content,omitempty"`
	Details          []json.RawMessage `json:"reasoning_details,omitempty"`
	Calls            []object          `json:"tool_calls,omitempty"`

	sources [][]int // the paths of the blocks behind it
}

// A chatWriter lists messages in an order that chat templates accept: one system message at
// the start, and never two user messages in a row.
type chatWriter struct {
	dialect
	ids      callIDs
	messages []chatMessage
	pending  []part // of the next user message
}

func encodeChat(p *prompt, d dialect) any {
	r := chatRequest{Model: p.Model, Stream: true, StreamOptions: object{"include_usage": true}, Effort: d.effort, Limit: d.limit}
	if d.noUsage {
		r.StreamOptions = nil
	}
	if d.newLimitName {
		r.Limit = 0
		r.NewLimit = d.limit
	}
	for _, f := range declare(p.Tools, d) {
		r.Tools = append(r.Tools, object{"type": "function", "function": f})
	}
	w := chatWriter{dialect: d, ids: p.ids}
	switch {
	case strings.TrimSpace(p.System) == "":
	case d.noSystem:
		w.instruct(p.System)
	default:
		w.messages = append(w.messages, chatMessage{Role: "system", Content: p.System})
	}
	for _, t := range p.turns {
		w.add(t)
	}
	w.flush()
	r.Messages = w.messages
	p.sources = make([][][]int, len(w.messages))
	for i, m := range w.messages {
		p.sources[i] = m.sources
	}
	return r
}

func (w *chatWriter) add(t turn) {
	switch t.role {
	case model.Assistant:
		w.flush()
		w.messages = append(w.messages, w.assistant(t.output))
	case model.System:
		text, _ := split(t.parts)
		w.instruct(text)
	default:
		for _, r := range t.results {
			w.result(r)
		}
		w.pending = append(w.pending, t.parts...)
	}
}

func (w *chatWriter) instruct(text string) {
	w.pending = append(w.pending, part{text: lines("<system_message>", text, "</system_message>")})
}

// result leaves media to the next user message, since a tool message holds only text.
func (w *chatWriter) result(r result) {
	text, media := split(r.parts)
	id := w.ids.sent(r.callID, w.dialect)
	if len(media) > 0 {
		text = lines(text, "(The result's attachments are in the next user message.)")
		w.pending = append(append(w.pending, part{text: fmt.Sprintf("Attachments from the result of the call %s:", id)}), media...)
	}
	w.messages = append(w.messages, chatMessage{Role: "tool", CallID: id, Content: cmp.Or(text, noOutput), sources: [][]int{r.path}})
}

func (w *chatWriter) flush() {
	if len(w.pending) == 0 {
		return
	}
	if n := len(w.messages); w.answerTools && n > 0 && w.messages[n-1].Role == "tool" {
		w.messages = append(w.messages, chatMessage{Role: "assistant", Content: "I have the results."})
	}
	w.messages = append(w.messages, chatMessage{Role: "user", Content: chatContent(w.pending), sources: pathsOf(w.pending)})
	w.pending = nil
}

func chatContent(parts []part) any {
	if text, media := split(parts); len(media) == 0 {
		return text
	}
	content := make([]object, len(parts))
	for i, p := range parts {
		switch {
		case p.image != "":
			content[i] = object{"type": "image_url", "image_url": object{"url": p.image}}
		case p.pdf != "":
			content[i] = object{"type": "file", "file": object{"filename": pdfName, "file_data": p.pdf}}
		default:
			content[i] = object{"type": "text", "text": p.text}
		}
	}
	return content
}

func (w *chatWriter) assistant(output []assistantBlock) chatMessage {
	m := chatMessage{Role: "assistant"}
	var text strings.Builder
	var extras map[int]json.RawMessage
	if i := slices.IndexFunc(output, func(u assistantBlock) bool { return u.Type == model.Thinking }); i >= 0 && !w.noThinking {
		thought := output[i] // a reply has at most one
		m.Details = thought.signatureData.Details
		extras = thought.signatureData.Extras
		switch thought.signatureData.Field {
		case "reasoning":
			m.Reasoning = *thought.Thinking
		case "reasoning_content":
			m.ReasoningContent = *thought.Thinking
		}
	}
	for _, u := range output {
		text.WriteString(u.Text)
		if u.Type != model.ToolUse {
			continue
		}
		call := object{"id": w.ids.sent(u.ID, w.dialect), "type": "function", "function": object{"name": toolName(u.Name), "arguments": u.arguments()}}
		if extra := extras[len(m.Calls)]; extra != nil {
			call["extra_content"] = extra
		}
		m.Calls = append(m.Calls, call)
	}
	m.Content = text.String()
	w.fillGaps(&m)
	return m
}

// fillGaps gives a message a stand-in for the reasoning that it lacks, for servers
// that insist on some.
func (w *chatWriter) fillGaps(m *chatMessage) {
	if w.fillReasoning && m.ReasoningContent == "" {
		m.ReasoningContent = cmp.Or(m.Reasoning, " ") // an empty string counts as missing
	}
	if len(m.Calls) == 0 {
		return
	}
	// Gemini signs only the first of a step's calls.
	call := m.Calls[0]
	isSignature := func(detail json.RawMessage) bool { return gjson.GetBytes(detail, "type").Str == "reasoning.encrypted" }
	switch {
	case w.skipInDetails && !slices.ContainsFunc(m.Details, isSignature):
		detail, _ := json.Marshal(object{ // it holds only strings and a number
			"type": "reasoning.encrypted", "format": "google-gemini-v1", "id": call["id"], "data": noSignature, "index": len(m.Details),
		})
		m.Details = append(slices.Clip(m.Details), detail)
	case w.skipSignature && !w.skipInDetails && call["extra_content"] == nil:
		call["extra_content"] = object{"google": object{"thought_signature": noSignature}}
	}
}
