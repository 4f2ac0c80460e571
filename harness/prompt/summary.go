package prompt

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

// Summarize is the private data of a [session.RequestStart] event whose reply
// is to become the summary of a [Compaction].
type Summarize struct {
	Instruction string `json:"instruction"`
	Keep        int    `json:"keep"` // how many of the last messages the summary does not replace

	// If Piece is zero, the instruction is added to the conversation as it is, which
	// the model has in its cache. Otherwise the instruction follows a transcript of
	// the messages to be replaced, cut to Piece bytes.
	Piece int `json:"piece,omitempty"`
}

// Summarizing returns the data of the last request if it asks for a summary, or nil.
func (b *Builder) Summarizing() *Summarize { return b.summarize }

func (b *Builder) askForSummary(request *model.Request) {
	s := b.summarize
	text := func(text string) json.RawMessage { return wire.JSON(model.TextBlock(text)) }
	ask := text(s.Instruction)
	if Blank(model.TextBlock(s.Instruction)) {
		ask = text(emptyMessage)
	}
	if s.Piece > 0 {
		request.System = ""
		request.Tools = nil
		request.Messages = []model.Message{{Role: model.User, Content: []json.RawMessage{text(b.Transcript(s.Keep, s.Piece)), ask}}}
		return
	}
	if last := len(b.messages) - 1; b.messages[last].Role == model.User {
		request.Messages[last].Content = append(slices.Clip(b.messages[last].Content), ask)
	} else {
		request.Messages = slices.Insert(request.Messages, last+1, model.Message{Role: model.User, Content: []json.RawMessage{ask}})
	}
}

// Transcript writes out all but the last keep messages as text of about size bytes
// at most. Each call comes with its result.
func (b *Builder) Transcript(keep, size int) string { return b.transcript(keep, size, true) }

// Activity is a transcript of all messages, without the thinking.
func (b *Builder) Activity(size int) string { return b.transcript(0, size, false) }

func (b *Builder) transcript(keep, size int, thinking bool) string {
	cut := max(len(b.messages)-max(keep, 0), 0)
	var lines []string
	for i, m := range b.messages[:min(cut+1, len(b.messages))] {
		for _, raw := range m.Content {
			block := wire.As[model.Block](raw)
			if i < cut && m.Role != model.System && (thinking || block.Thinking == nil) || block.Type == model.ToolResult {
				lines = append(lines, string(m.Role)+": "+describeBlock(block))
			}
		}
	}
	// Short lines stay whole. The longer ones share the remaining room equally.
	limit, left := size, size
	for i, line := range slices.SortedFunc(slices.Values(lines), func(a, b string) int { return len(a) - len(b) }) {
		limit = left / (len(lines) - i)
		if len(line) > limit {
			break
		}
		left -= len(line)
	}
	for i, line := range lines {
		lines[i] = modeltext.Shorten(line, limit)
	}
	return "<transcript>\n" + strings.Join(lines, "\n\n") + "\n</transcript>"
}

func describeBlock(block model.Block) string {
	switch {
	case block.Type == model.Text:
		return block.Text
	case block.Thinking != nil:
		return "(thinks) " + *block.Thinking
	case block.Type == model.ToolUse:
		return fmt.Sprintf("(call %s) %s %s", block.ID, block.Name, block.Input)
	case block.Source != nil && block.Source.Type == "text":
		return block.Source.Data
	}
	text := "(" + string(block.Type) + ")"
	if block.Type == model.ToolResult {
		text = fmt.Sprintf("(result of %s, failed: %t)", block.ToolUseID, block.IsError)
	}
	for _, inner := range block.Content {
		text += " " + describeBlock(inner)
	}
	return text
}

// EventsInLast returns the ids of the events whose content is in the last messages.
func (b *Builder) EventsInLast(messages int) map[string]bool {
	events := map[string]bool{}
	for _, blocks := range b.parts[max(len(b.parts)-messages, 0):] {
		for _, p := range slices.Concat(blocks...) {
			events[p.EventID] = true
		}
	}
	return events
}
