package prompt

import (
	"encoding/json"

	"github.com/wakeful/wakeful/model"
)

// A Outline is a message, as far as choosing what to fold needs to know it.
type Outline struct {
	Role   model.Role
	Weight int // none for a system message, which no fold removes
}

// Outline outlines the messages of the next request, which must have all its
// results, but for a system message at its end.
func (b *Builder) Outline() []Outline {
	turns := make([]Outline, len(b.messages), len(b.messages)+1)
	for i, m := range b.messages {
		turns[i].Role = m.Role
		if m.Role == model.System {
			continue
		}
		for j := range m.Content {
			turns[i].Weight += b.slot(i, j).weight()
		}
	}
	if len(b.calls) > 0 {
		turns = append(turns, Outline{model.User, b.resultsWeight()})
	}
	return turns
}

// Weight returns how many bytes of text would take as much of a context window
// as the next request: its system prompt, tools and system messages, which no
// fold can shrink, and its other messages.
func (b *Builder) Weight() (fixed, messages int) {
	return b.prefixSize + b.systemWeight + sizeOf(b.system), b.otherWeight + b.resultsWeight()
}

func (b *Builder) resultsWeight() (weight int) {
	for _, call := range b.calls {
		weight += call.result.weight()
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

func (b *Builder) reweigh() {
	b.systemWeight = 0
	b.otherWeight = 0
	for i, m := range b.messages {
		for j := range m.Content {
			b.count(m.Role, b.slot(i, j))
		}
	}
}

func (b *Builder) slot(message, block int) slot {
	s := slot{block: b.messages[message].Content[block]}
	if b.messages[message].Role == model.User {
		s.parts = b.parts[message][block]
	}
	return s
}

func (s slot) weight() int {
	weight := len(s.block)
	for _, p := range s.parts {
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
