package compaction

import (
	"math"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A summary can lose what the user asked for or forbade. So the user's messages that it
// replaces follow it word for word, as far as a budget allows.
const (
	verbatimShare = 10 // percent of the room for messages

	maxVerbatimBytes    = 64_000
	maxVerbatimMessages = 200

	// A message that does not fit is shown by its start and end, if so many bytes are left.
	leastExcerpt = 200

	messageOpen  = "\n<message>\n"
	messageClose = "\n</message>"
)

var verbatimHeading = "\n\n" + modeltext.Aside("these are the user's own messages from that part, oldest first. They still hold, unless a later one says otherwise.").Text

// A userMessage is the text of one from the user or, for a child thread, from its coordinator.
type userMessage struct{ EventID, Text string }

func (c Compactor) applyUserMessages(e session.Entry) {
	switch e.Type {
	case session.UserMessage, session.AgentReceived:
		if e.Type == session.AgentReceived && e.Thread == "" {
			return // a child's report is not the user's word
		}
		text := modeltext.Plain(wire.As[session.Message](e.Body).Content)
		if !prompt.Blank(model.TextBlock(text)) {
			c.UserMessages = within(append(c.UserMessages, userMessage{e.ID, text}), maxVerbatimBytes)
		}
	case session.Mask: // what a service has refused must not come back
		masked := wire.As[prompt.Mask](e.Private)
		for _, ref := range masked.Blocks {
			c.UserMessages = slices.DeleteFunc(c.UserMessages, func(m userMessage) bool { return m.EventID == ref.EventID })
		}
		if masked.Summary {
			c.forgetSummarized()
		}
	case session.AgentCompacted:
		if summary := wire.As[prompt.Compaction](e.Private).Summary; summary != "" && !strings.Contains(summary, verbatimHeading) {
			c.forgetSummarized()
		}
	case session.NewContext:
		c.UserMessages = nil
	}
}

// forgetSummarized keeps only the messages that the conversation still has as such.
func (c Compactor) forgetSummarized() {
	present := c.Prompt.EventsInLast(math.MaxInt)
	c.UserMessages = slices.DeleteFunc(c.UserMessages, func(m userMessage) bool { return !present[m.EventID] })
}

// within returns the messages that fit in so many bytes, in their order. The first
// often says what the session is for, so it stays if it is short. Then the newest are
// taken, but a long one does not push out the shorter ones before it.
func within(messages []userMessage, budget int) []userMessage {
	const framing = len(messageOpen + messageClose)
	var first []userMessage
	if len(messages) > 0 && len(messages[0].Text)+framing <= budget/4 {
		first = messages[:1]
		messages = messages[1:]
		budget -= len(first[0].Text) + framing
	}
	messages = slices.Clone(messages[max(len(messages)-maxVerbatimMessages, 0):])
	var tooLong []int
	for i, m := range slices.Backward(messages) {
		if size := len(m.Text) + framing; size <= budget {
			budget -= size
		} else {
			tooLong = append(tooLong, i)
		}
	}
	for _, i := range tooLong { // from the last, so deleting moves none that is yet to come
		if budget-framing < leastExcerpt {
			messages = slices.Delete(messages, i, i+1)
			continue
		}
		messages[i].Text = modeltext.Shorten(messages[i].Text, budget-framing)
		budget = 0
	}
	return slices.Concat(first, messages)
}

// verbatim returns what follows a summary that replaces all but the last so many messages.
func (c Compactor) verbatim(keep int) string {
	kept := c.Prompt.EventsInLast(keep)
	replaced := slices.DeleteFunc(slices.Clone(c.UserMessages), func(m userMessage) bool { return kept[m.EventID] })
	replaced = within(replaced, c.Gauge.weight(c.space().share(verbatimShare)))
	if len(replaced) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString(verbatimHeading)
	for _, m := range replaced {
		text.WriteString(messageOpen + m.Text + messageClose)
	}
	return text.String()
}
