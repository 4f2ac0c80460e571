package brain

import (
	"strings"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// A previewer turns a reply's deltas into previews of the events to come. As
// in the log, a run of text blocks is one message and empty blocks are left out.
type previewer struct {
	send   func(wire.Preview)
	ids    map[int]string // event ids, by the index of their first block
	blocks map[int]*textBlock
}

type textBlock struct {
	message *previewedMessage
	place   int // in the message's content; -1 until it has text
}

type previewedMessage struct {
	first   int // the index of its first block
	blocks  int // how many have text
	pending []wire.Preview
}

func (p *previewer) add(delta model.Delta) {
	switch delta.Type {
	case model.Thinking, model.RedactedThinking:
		if p.ids[delta.Index] == "" {
			p.announce(delta.Index, session.AgentThinking)
		}
	case model.Text:
		p.addText(delta)
	}
}

func (p *previewer) addText(delta model.Delta) {
	block := p.blocks[delta.Index]
	if block == nil {
		block = &textBlock{message: &previewedMessage{first: delta.Index}, place: -1}
		if before := p.blocks[delta.Index-1]; before != nil {
			block.message = before.message
		}
		p.blocks[delta.Index] = block
	}
	if delta.Text == "" {
		return
	}
	m := block.message
	if block.place < 0 {
		block.place = m.blocks
		m.blocks++
	}
	m.pending = append(m.pending, wire.Preview{EventType: session.AgentMessage, Index: block.place, Text: delta.Text})

	// Whitespace alone never becomes an event, so it is not announced.
	if p.ids[m.first] == "" {
		if strings.TrimSpace(delta.Text) == "" {
			return
		}
		p.announce(m.first, session.AgentMessage)
	}
	for _, preview := range m.pending {
		preview.EventID = p.ids[m.first]
		p.send(preview)
	}
	m.pending = m.pending[:0]
}

func (p *previewer) announce(index int, eventType string) {
	p.ids[index] = ids.New("sevt")
	p.send(wire.Preview{EventID: p.ids[index], EventType: eventType})
}

// outputPreviewer returns what shows a call's output to clients while it runs. A set-up call
// is in no event of theirs, so it gets nil.
func (d *driver) outputPreviewer(a harness.Action) func(sandbox.Output) {
	if a.Execute.Setup {
		return nil
	}
	return func(output sandbox.Output) {
		preview := wire.Preview{Thread: a.Thread, EventID: a.ID, EventType: wire.ToolOutput, Text: output.Text, Skipped: output.Skipped}
		d.Store.Preview(d.lease.Session, preview)
	}
}
