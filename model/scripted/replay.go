package scripted

import (
	"slices"
	"strings"

	"github.com/wakeful/wakeful/model"
)

const (
	notePrefix    = "[Wakeful: " // starts the text blocks that the harness adds
	interruptNote = notePrefix + "the user interrupted"
	noteBytes     = 400 // the end of a result, where notes follow the output
)

// A role decides what to reply. It finds its place by living through the
// conversation again.
type role interface {
	hear(text string)      // a message from the user
	observe(output string) // a tool's result
	interrupt()            // the user stopped the work in hand
	next() []step          // the next reply, which moves the role past it

	save(*place)
	restore(*place) // nil if the place is lost: the role must then repeat nothing
}

// replay takes r through a conversation.
func replay(messages []model.Message, r role) error {
	for _, m := range messages {
		if m.Role == model.Assistant {
			r.next()
			continue
		}
		blocks, err := m.Blocks()
		if err != nil {
			return err
		}
		// An interrupt ends a turn, so the conversation only goes on with new text.
		resumed := slices.ContainsFunc(blocks, isUserText)
		for _, b := range blocks {
			switch {
			case isUserText(b):
				r.hear(b.Text)
			case b.Type == model.ToolResult:
				output := resultText(b)
				r.observe(output)
				if resumed && b.IsError && mayShowInterrupt(output) {
					r.interrupt()
				}
			case b.Type == model.Text && strings.HasPrefix(b.Text, interruptNote):
				r.interrupt()
			}
		}
	}
	return nil
}

func isUserText(b model.Block) bool {
	return b.Type == model.Text && !strings.HasPrefix(b.Text, notePrefix)
}

// mayShowInterrupt takes a masked failure for an interrupt too: to be wrong that
// way skips work, and the other way repeats it.
func mayShowInterrupt(failure string) bool {
	masked := strings.HasPrefix(failure, notePrefix) && strings.Contains(failure, "get_events")
	return masked || mentionsInterrupt(failure[max(0, len(failure)-noteBytes):])
}

func mentionsInterrupt(note string) bool {
	return strings.Contains(strings.ToLower(note), "interrupted")
}

func resultText(result model.Block) string {
	parts := make([]string, len(result.Content))
	for i, b := range result.Content {
		parts[i] = strings.TrimRight(b.Text, "\r\n")
		if b.Type != model.Text {
			parts[i] = "[" + string(b.Type) + "]"
		}
	}
	return strings.Join(parts, "\n")
}
