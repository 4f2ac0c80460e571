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

// A responder decides what to reply. It finds its position by replaying the conversation.
type responder interface {
	onUserText(text string) // a message from the user
	onResult(output string) // a tool's result
	interrupt()             // the user stopped the current work
	next() []step           // returns the next reply, and moves past it

	save(*position)
	restore(*position) // nil if the position is lost: the responder must then repeat nothing
}

// replay takes r through a conversation.
func replay(messages []model.Message, r responder) error {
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
				r.onUserText(b.Text)
			case b.Type == model.ToolResult:
				output := resultText(b)
				r.onResult(output)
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

// mayShowInterrupt reports whether a failed result may be due to an interrupt. A masked
// failure counts too: a wrong yes skips work, while a wrong no would repeat work.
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
