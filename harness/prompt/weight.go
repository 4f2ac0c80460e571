package prompt

import (
	"encoding/json"

	"github.com/wakeful/wakeful/model"
)

// An Outline is the role and size of one message.
type Outline struct {
	Role   model.Role
	Weight int // as in [Builder.Weight]; zero for a system message, which no compaction removes
}

// Outline describes the messages of the next request, without any system message at
// its end. Call it only when every call has its result.
func (b *Builder) Outline() []Outline {
	outline := make([]Outline, len(b.messages), len(b.messages)+1)
	for i, m := range b.messages {
		outline[i].Role = m.Role
		if m.Role == model.System {
			continue
		}
		for j := range m.Content {
			outline[i].Weight += b.slot(i, j).weight()
		}
	}
	if len(b.calls) > 0 {
		outline = append(outline, Outline{model.User, b.resultsWeight()})
	}
	return outline
}

// Weight returns how many bytes of text would take as much of a context window
// as the next request. The fixed part is its system prompt, tools and system
// messages, which no compaction can shrink. The rest is its other messages.
func (b *Builder) Weight() (fixed, messages int) {
	return b.prefixSize + b.systemWeight + sizeOf(b.system), b.otherWeight + b.resultsWeight()
}

func (b *Builder) resultsWeight() (weight int) {
	for _, call := range b.calls {
		weight += call.Result.weight()
	}
	return weight
}

func (b *Builder) count(role model.Role, s slot) {
	if role == model.System {
		b.systemWeight += s.weight()
	} else {
		b.otherWeight += s.weight()
	}
}

func (b *Builder) recountWeights() {
	b.systemWeight = 0
	b.otherWeight = 0
	for i, m := range b.messages {
		for j := range m.Content {
			b.count(m.Role, b.slot(i, j))
		}
	}
}

func (b *Builder) slot(message, block int) slot {
	s := slot{Block: b.messages[message].Content[block]}
	if b.messages[message].Role == model.User {
		s.Parts = b.parts[message][block]
	}
	return s
}

func (s slot) weight() int {
	weight := len(s.Block)
	for _, p := range s.Parts {
		weight += p.Weight - p.Size
	}
	return weight
}

func sizeOf(blocks []json.RawMessage) (size int) {
	for _, block := range blocks {
		size += len(block)
	}
	return size
}
