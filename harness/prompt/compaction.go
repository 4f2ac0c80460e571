package prompt

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Compaction is the private data of a [session.AgentCompacted] event. Like a [Mask],
// it holds the text that the model will read.
type Compaction struct {
	Mask *Mask `json:"mask,omitempty"`

	// Without a Mask, Summary stands in for all but the last Keep messages.
	Summary string `json:"summary,omitempty"`
	Keep    int    `json:"keep,omitempty"`

	// A compaction voids the signatures of thinking. If Reasoning is set, such thinking
	// is kept as plain text, with Reasoning as its label. Otherwise it is dropped.
	// Thinking that is [model.Block.Unbound] stays as it is.
	Reasoning string `json:"reasoning,omitempty"`
}

// Context is the data of a [session.NewContext] entry, which replaces the whole
// conversation with one message. The builder reads only Message.
type Context struct {
	System  string `json:"system,omitempty"`
	Message string `json:"message"`
	NoTools bool   `json:"no_tools,omitempty"`
}

func (b *Builder) compact(c Compaction) {
	b.closeTurn()
	b.paused = false
	if c.Reasoning != "" {
		b.thinkingToText(c.Reasoning)
	}
	if c.Mask != nil {
		b.mask(*c.Mask)
	} else {
		b.replace(max(len(b.messages)-max(c.Keep, 0), 0), c.Summary)
	}
}

func (b *Builder) thinkingToText(label string) {
	for i, m := range b.messages {
		if m.Role != model.Assistant || !slices.ContainsFunc(m.Content, isBoundThinking) {
			continue
		}
		content := slices.Clone(m.Content)
		for j, block := range content {
			if text := gjson.GetBytes(block, "thinking").Str; isBoundThinking(block) && !Blank(model.TextBlock(text)) {
				content[j] = wire.JSON(model.TextBlock(label + text))
			}
		}
		b.messages[i].Content = content
	}
}

// replace replaces the messages before cut with a text. System messages
// apply to the rest of a session, so they stay.
func (b *Builder) replace(cut int, text string) {
	messages, parts, answered, pending := b.messages, b.parts, b.answered, b.system
	b.messages = nil
	b.parts = nil
	b.answered = position{}
	b.system = nil
	b.ids = map[string]bool{}
	for _, m := range messages[:cut] {
		if m.Role == model.System {
			b.system = append(b.system, m.Content...)
		}
	}
	b.addUser(userPieces(session.Entry{}, []model.Block{model.TextBlock(text)}, emptyMessage)...)

	for i := cut; i < len(messages); i++ {
		for j, block := range messages[i].Content {
			switch role, kind := messages[i].Role, blockType(block); {
			case role == model.System:
				b.system = append(b.system, block)
			case role == model.Assistant:
				b.push(role, slot{Block: withoutCitations(block)})
				if kind == model.ToolUse {
					b.ids[gjson.GetBytes(block, "id").Str] = true
				}
			case i > cut || kind != model.ToolResult: // a result is dropped if its call was
				b.push(role, slot{block, parts[i][j]})
			}
			if answered.covers(i, j) {
				b.answered = b.end()
			}
		}
	}
	b.system = append(b.system, pending...)
	b.dropThinking()
}
