package modelapi

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

var noResult = []model.Block{modeltext.Aside("this call has no result.")}

// A conversation assembles blocks, in any order that a dialect allows, into messages that every
// provider accepts. A message depends only on what came before the next reply, so a longer
// history begins with the same bytes.
type conversation struct {
	system   []string
	format   string // ends the system prompt
	steering []model.Block

	turns   []turn
	scratch []byte
	callIDs map[string]bool // as the provider gets them

	// The open exchange: the assistant's last message, and what has followed it.
	reply    []model.Block
	thinking []model.Block    // joins the reply once something follows it there
	results  []model.Block    // one for each of the reply's calls
	waiting  map[string][]int // the indexes of results that have not come, by the caller's id
	input    []model.Block
	notes    []model.Block // system messages
	answered bool          // something has followed the reply
}

// add takes the blocks of one of the caller's messages.
func (c *conversation) add(role model.Role, blocks ...model.Block) error {
	for _, block := range blocks {
		fromModel := isThinking(block) || block.Type == model.ToolUse
		switch {
		case isBlank(block):
		case block.Type != model.Text && (role == model.System || fromModel != (role == model.Assistant)):
			return wire.Invalid("", "a message with the role %s cannot hold %s content", role, block.Type)
		case isThinking(block):
			c.thinking = append(c.thinking, block)
		case role == model.Assistant:
			c.addOutput(block)
		case role == model.System && len(c.reply)+len(c.input) == 0:
			c.system = append(c.system, block.Text)
		default:
			c.addInput(role, block)
		}
	}
	return nil
}

func (c *conversation) addOutput(block model.Block) {
	if c.answered || len(c.reply) == 0 {
		c.closeExchange()
	}
	if block.Type == model.ToolUse {
		callerID := block.ID
		block.ID = c.newCallID(callerID)
		c.waiting[callerID] = append(c.waiting[callerID], len(c.results))
		c.results = append(c.results, model.Block{
			Type:      model.ToolResult,
			ToolUseID: block.ID,
			Content:   noResult,
			IsError:   true,
		})
	}
	c.reply = append(append(c.reply, c.thinking...), block)
	c.thinking = nil
}

// newCallID keeps a call's id if every provider accepts it, and no earlier call has it.
func (c *conversation) newCallID(id string) string {
	if c.callIDs == nil {
		c.callIDs = map[string]bool{}
	}
	id = identifier(id)
	for c.callIDs[id] {
		id = "call_" + digest(fmt.Sprint(id, len(c.callIDs)))
	}
	c.callIDs[id] = true
	return id
}

func (c *conversation) addInput(role model.Role, block model.Block) {
	c.answered = true
	c.thinking = nil // no provider takes a message that ends with thinking
	switch {
	case role == model.System:
		c.notes = append(c.notes, block)
	case block.Type != model.ToolResult:
		c.input = append(c.input, block)
	case len(c.waiting[block.ToolUseID]) == 0:
		// A caller that trims its history can cut a result off from its call.
		c.input = append(c.input, modeltext.Aside("what follows is the result of an earlier call."))
		c.input = append(c.input, block.Content...)
	default:
		indexes := c.waiting[block.ToolUseID]
		c.waiting[block.ToolUseID] = indexes[1:]
		block.ToolUseID = c.results[indexes[0]].ToolUseID
		c.results[indexes[0]] = fitError(block)
	}
}

// fitError meets the rule that a result which is flagged as an error holds text, and only text.
func fitError(result model.Block) model.Block {
	hasMedia := slices.ContainsFunc(result.Content, func(b model.Block) bool { return b.Type != model.Text })
	if result.IsError && (hasMedia || len(result.Content) == 0) {
		result.Content = slices.Insert(result.Content, 0, modeltext.Aside("the call failed."))
		result.IsError = !hasMedia
	}
	return result
}

// closeExchange writes the open exchange as messages, of which one is always the user's.
func (c *conversation) closeExchange() {
	c.results = append(c.results, c.input...)
	if len(c.results) == 0 {
		c.results = append(c.results, modeltext.Aside("go on."))
	}
	c.write(model.Assistant, c.reply)
	c.write(model.User, c.results)
	c.write(model.System, c.notes)
	c.reply = c.reply[:0]
	c.results = c.results[:0]
	c.waiting = map[string][]int{}
	c.input = c.input[:0]
	c.notes = c.notes[:0]
	c.answered = false
}

// steer adds an instruction for this request alone. It comes last, where it costs no cached prefix.
func (c *conversation) steer(instruction string) {
	c.steering = append(c.steering, modeltext.Aside(instruction))
}

// finish ends the conversation with something for the model to answer.
func (c *conversation) finish() error {
	switch {
	case len(c.reply)+len(c.input)+len(c.system) == 0:
		return wire.Invalid("", "the conversation is empty: send at least one message that is not blank")
	case len(c.reply) > 0 && !c.answered: // recent models refuse to continue a message of their own
		c.steer("continue your last message from where it stops, and do not repeat it.")
	}
	c.notes = append(c.notes, c.steering...)
	c.closeExchange()
	if c.format != "" {
		c.system = append(c.system, c.format)
	}
	return nil
}

// isBlank reports whether a block is the zero block, or text that a provider would refuse.
func isBlank(block model.Block) bool {
	return block.Type == "" || block.Type == model.Text && strings.TrimSpace(block.Text) == ""
}
