package prompt

import (
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

// Mask is the data of a [session.Mask] entry. It hides some blocks from later
// requests, and puts a note in their place.
type Mask struct {
	Blocks []Ref  `json:"blocks"`
	Note   string `json:"note"` // replaces each run of those blocks; {event_id} becomes their event's id

	// Summary also hides the summary that begins the conversation. No [Ref] can name it.
	Summary bool `json:"summary,omitempty"`
}

// A Ref names a block in the content of a message or a tool result.
type Ref struct {
	EventID string `json:"event_id"`
	Index   int    `json:"index"`
}

// A Part is a block of the conversation that a [Mask] can take out.
type Part struct {
	Ref
	Size   int  // in bytes, roughly
	Weight int  // how many bytes of text take as many tokens, roughly
	Media  bool // an image or a document
	Output bool // part of a tool result
	Fresh  bool // the model has not yet replied to a request that contains it
}

// A slot is one block of a message. Its parts are the block itself, or else
// the blocks inside a tool result, one for one.
type slot struct {
	Block json.RawMessage
	Parts []Part
}

// These are estimates. The model's own count corrects them after one request.
const (
	imageWeight       = 6000
	pdfBytesPerWeight = 8
)

func (p piece) part() Part {
	part := Part{Ref: p.from, Size: len(p.Text) + len(p.Title) + len(p.Context), Media: p.Type == model.Image || p.Type == model.Document}
	if p.Source != nil {
		part.Size += len(p.Source.Data) + len(p.Source.URL)
	}
	for _, inner := range p.Content {
		part.Size += len(inner.Text)
	}
	part.Weight = part.Size
	switch {
	case p.Type == model.Image:
		part.Weight = imageWeight
	case p.Type == model.Document && p.Source.Type == "base64":
		part.Weight = imageWeight + part.Size/pdfBytesPerWeight
	}
	return part
}

func (p piece) slot() slot { return slot{wire.JSON(p.Block), []Part{p.part()}} }

func resultSlot(callID string, pieces []piece, isError bool) (s slot) {
	result := model.Block{Type: model.ToolResult, ToolUseID: callID}
	pieces, result.IsError = fitResult(pieces, isError)
	for _, p := range pieces {
		part := p.part()
		part.Output = true
		result.Content = append(result.Content, p.Block)
		s.Parts = append(s.Parts, part)
	}
	s.Block = wire.JSON(result)
	return s
}

// Parts yields what can be masked in the next request, the oldest first.
func (b *Builder) Parts() iter.Seq[Part] {
	return func(yield func(Part) bool) {
		each := func(parts []Part, fresh bool) bool {
			for _, p := range parts {
				p.Fresh = fresh
				if p.EventID != "" && !yield(p) {
					return false
				}
			}
			return true
		}
		for i, blocks := range b.parts {
			for j, parts := range blocks {
				if !each(parts, !b.answered.covers(i, j)) {
					return
				}
			}
		}
		for _, call := range b.calls {
			if !each(call.Result.Parts, true) {
				return
			}
		}
	}
}

// At returns the parts at a path in the last request, as [model.Error] has it.
func (b *Builder) At(path []int) []Part {
	within := func(i, n int) bool { return len(path) > i && 0 <= path[i] && path[i] < n }
	if !within(0, len(b.parts)) {
		return nil
	}
	if len(path) == 1 {
		return slices.Concat(b.parts[path[0]]...)
	}
	if !within(1, len(b.parts[path[0]])) {
		return nil
	}
	parts := b.parts[path[0]][path[1]]
	if within(2, len(parts)) {
		return parts[path[2] : path[2]+1]
	}
	return parts
}

// Size returns roughly how many bytes the next request has: in its system
// prompt and tools, and in its messages.
func (b *Builder) Size() (prefix, messages int) {
	for _, m := range b.messages {
		messages += sizeOf(m.Content)
	}
	for _, call := range b.calls {
		messages += len(call.Result.Block)
	}
	return b.prefixSize, messages
}

// mask builds new messages, so requests that were returned earlier stay as they were.
func (b *Builder) mask(m Mask) {
	b.closeTurn()
	hidden := map[Ref]bool{}
	for _, ref := range m.Blocks {
		hidden[ref] = ref.EventID != ""
	}
	hides := func(p Part) bool { return hidden[p.Ref] }
	note := func(p Part) piece {
		return piece{Block: modeltext.Aside(strings.ReplaceAll(m.Note, "{event_id}", p.EventID))}
	}

	messages, parts, answered, pending := b.messages, b.parts, b.answered, b.system
	b.messages = nil
	b.parts = nil
	b.system = nil
	for i, message := range messages {
		inRun := false
		for j, block := range message.Content {
			s := slot{Block: block}
			if message.Role == model.User {
				s.Parts = parts[i][j]
			}
			isSummary := m.Summary && i == 0 && j == 0
			switch hit := isSummary || slices.ContainsFunc(s.Parts, hides); {
			case message.Role != model.User:
				b.push(message.Role, slot{Block: withoutCitations(block)})
			case !hit:
				b.push(message.Role, s)
				inRun = false
			case blockType(block) == model.ToolResult:
				b.push(message.Role, maskResult(s, hides, note))
			case !inRun:
				b.push(message.Role, note(s.Parts[0]).slot())
				inRun = true
			}
			if answered.covers(i, j) {
				b.answered = b.end()
			}
		}
	}
	b.system = pending
	b.dropThinking()
}

func maskResult(s slot, hides func(Part) bool, note func(Part) piece) slot {
	result := wire.As[model.Block](s.Block)
	var pieces []piece
	for i, block := range result.Content {
		if !hides(s.Parts[i]) {
			pieces = append(pieces, piece{block, s.Parts[i].Ref})
		} else if i == 0 || !hides(s.Parts[i-1]) {
			pieces = append(pieces, note(s.Parts[i]))
		}
	}
	return resultSlot(result.ToolUseID, pieces, result.IsError)
}

// withoutCitations drops citations, which count the sources before them and would now
// point at the wrong one.
func withoutCitations(block json.RawMessage) json.RawMessage {
	if !gjson.GetBytes(block, "citations").Exists() {
		return block
	}
	return wire.JSON(model.TextBlock(wire.As[model.Block](block).Text))
}
