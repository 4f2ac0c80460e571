package prompt

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// These texts are sent to the model but are not in the log. Thinking is signed over
// them, so changing one would break every stored session that contains it.
const (
	emptyMessage  = "(empty message)"
	emptyResult   = "(no output)"
	missingResult = "no result was recorded for this call"
	continueText  = "continue"
	failedCall    = "this call failed"
	unusableImage = "an image is left out here: %v"
	truncatedText = "%d characters are left out here"

	fromCoordinator = "a message from the agent that coordinates this session. Your last message before you stop is sent to it as your report."
	fromChild       = "a message from the agent %q (%s), and not from the user."
)

// A Builder folds the entries of one thread into a conversation. The zero Builder is
// ready to use. A request that it has returned is never changed by later entries.
type Builder struct {
	prefix     *Prefix
	prefixSize int
	messages   []model.Message
	parts      [][][]Part // by message and block; only user messages have parts
	answered   position   // the end of the last request that got a reply
	asked      position   // the end of the last request

	// The weights of messages, kept so that a step costs the same however many there are.
	systemWeight, otherWeight int

	system    []json.RawMessage // system messages that wait for the end of the user's turn
	summarize *Summarize        // set if the last request asked for a summary

	reply  []json.RawMessage // the assistant message being read
	calls  []openCall        // its calls, until their results are placed
	paused bool              // the last reply asked to be continued as it is
	ids    map[string]bool   // every call id in the conversation

	thinkingRefused bool // the service refused the thinking in the last request
}

// A position lies before a block of a message.
type position struct{ Message, Block int }

// covers reports whether a block lies before p.
func (p position) covers(message, block int) bool {
	return message < p.Message || message == p.Message && block < p.Block
}

// An openCall is a call whose result is not yet in the conversation.
type openCall struct {
	EventID string
	ID      string // as the model sees it
	Result  slot
}

// Prefix returns the prefix in force, or nil.
func (b *Builder) Prefix() *Prefix { return b.prefix }

// Request returns the request that the last [session.RequestStart] began.
func (b *Builder) Request() *model.Request {
	request := &model.Request{Messages: slices.Clone(b.messages)}
	if p := b.prefix; p != nil {
		request.Model = p.Model
		request.Effort = p.Effort
		request.InferenceGeo = p.InferenceGeo
		request.Speed = p.Speed
		request.System = p.System
		request.Tools = p.Tools
	}
	if len(b.system) > 0 && b.endsOn(model.User) {
		request.Messages = append(request.Messages, model.Message{Role: model.System, Content: slices.Clip(b.system)})
	}
	if b.summarize != nil {
		b.askForSummary(request)
	}
	return request
}

// Apply folds in the next entry.
func (b *Builder) Apply(e session.Entry) {
	switch e.Type {
	case session.Prefix:
		b.closeTurn()
		b.setPrefix(e)
	case session.Mask:
		b.mask(session.PrivateAs[Mask](e))
	case session.AgentCompacted:
		if e.Private != nil {
			b.compact(session.PrivateAs[Compaction](e))
		}
	case session.NewContext:
		b.compact(Compaction{Summary: session.PrivateAs[Context](e).Message})
	case session.SystemMessage:
		for _, block := range session.BodyAs[session.Message](e).Content {
			if block.Type == model.Text && !Blank(block) {
				b.system = append(b.system, wire.JSON(model.TextBlock(block.Text)))
			}
		}
	case session.UserMessage:
		b.addUser(userPieces(e, session.BodyAs[session.Message](e).Content, emptyMessage)...)
	case session.AgentReceived:
		b.addReceived(e)
	case session.Note, session.OutcomeBegun:
		b.addNote(e)
	case session.AgentThinking:
		if isThinking(e.Private) {
			b.addAssistant(e.Private)
		}
	case session.AgentMessage:
		b.addText(e)
	case session.AgentToolUse, session.AgentMCPToolUse, session.AgentCustomToolUse:
		b.addCall(e)
	case session.RequestEnd:
		ending := session.PrivateAs[Ending](e)
		b.thinkingRefused = ending.Failure == model.StaleThinking
		if b.summarize != nil {
			break // a request for a summary does not change the conversation
		}
		b.paused = ending.Stop == model.Paused
		if ending.Stop != "" {
			b.answered = b.asked
		}
		b.endReply()
	case session.AgentToolResult, session.AgentMCPToolResult, session.UserToolResult, session.UserCustomToolResult:
		b.addResult(e)
	case session.WakeEnded: // no request of the thread's ends what an outside harness has said and done
		b.closeTurn()
	case session.RequestStart:
		b.closeTurn()
		b.summarize = session.PrivateAs[*Summarize](e)
		if len(b.messages) == 0 || b.endsOn(model.Assistant) && !b.paused && b.summarize == nil {
			b.addUser(piece{Block: modeltext.Aside(continueText)})
		}
		b.asked = b.end()
	}
}

// setPrefix starts a new prefix, which voids signed thinking. Unbound thinking is
// dropped too if it came from another model, or if the service has just refused it.
func (b *Builder) setPrefix(e session.Entry) {
	prefix := session.PrivateAs[Prefix](e)
	if b.thinkingRefused || b.prefix != nil && b.prefix.Model != prefix.Model {
		b.dropBlocks(isThinking)
	} else {
		b.dropThinking()
	}
	b.prefix = &prefix
	b.prefixSize = len(e.Private)
}

func (b *Builder) endsOn(role model.Role) bool {
	return len(b.messages) > 0 && b.messages[len(b.messages)-1].Role == role
}

func (b *Builder) end() position {
	last := len(b.messages) - 1
	return position{last, len(b.messages[last].Content)}
}

func (b *Builder) addUser(pieces ...piece) {
	b.closeTurn()
	for _, p := range pieces {
		b.push(model.User, p.slot())
	}
}

// addNote adds a harness's text. A mask can hide it only if it is marked as maskable.
func (b *Builder) addNote(e session.Entry) {
	var source session.Entry
	if gjson.GetBytes(e.Private, "maskable").Bool() {
		source = e
	}
	b.addUser(userPieces(source, session.PrivateAs[session.Message](e).Content, emptyMessage)...)
}

func (b *Builder) addReceived(e session.Entry) {
	received := session.BodyAs[session.MessageReceived](e)
	heading := fromCoordinator
	if received.AgentName != "" {
		heading = fmt.Sprintf(fromChild, received.AgentName, received.From)
	}
	b.addUser(piece{Block: modeltext.Aside(heading)})
	b.addUser(userPieces(e, received.Content, emptyMessage)...)
}

func (b *Builder) addAssistant(block json.RawMessage) {
	if len(b.reply) == 0 {
		b.closeTurn()
		if len(b.messages) == 0 {
			b.addUser(piece{Block: modeltext.Aside(continueText)})
		}
	}
	b.reply = append(b.reply, block)
}

func (b *Builder) addText(e session.Entry) {
	content := e.Body
	if e.Private != nil {
		content = e.Private // the same text with its citations
	}
	for _, block := range wire.As[session.Message](content).Content {
		if block.Type == model.Text && !Blank(block) {
			b.addAssistant(wire.JSON(block))
		}
	}
}

func (b *Builder) addCall(e session.Entry) {
	use := session.BodyAs[session.ToolUse](e)
	call := session.PrivateAs[Call](e)
	id := call.ID
	use.Name = cmp.Or(call.Alias, use.Name)
	if call.Written != nil {
		use.Input = call.Written
	}
	if !wire.ValidToolName(id) || b.ids[id] { // ids are spelled like names
		id = e.ID
	}
	if !wire.ValidToolName(use.Name) {
		use.Name = "unknown_tool"
	}
	if len(use.Input) == 0 || use.Input[0] != '{' {
		use.Input = json.RawMessage("{}")
	}
	b.addAssistant(wire.JSON(model.Block{Type: model.ToolUse, ID: id, Name: use.Name, Input: use.Input}))
	b.calls = append(b.calls, openCall{EventID: e.ID, ID: id})
	if b.ids == nil {
		b.ids = map[string]bool{}
	}
	b.ids[id] = true
}

// addResult keeps a call's first result, and ignores any other.
func (b *Builder) addResult(e session.Entry) {
	result := session.BodyAs[session.ToolResult](e)
	for i, call := range b.calls {
		if call.EventID == result.CallID() && call.Result.Block == nil {
			if e.Type != session.AgentToolResult {
				truncateResult(result.Content) // a sandbox bounds its own results
			}
			b.calls[i].Result = resultSlot(call.ID, userPieces(e, result.Content, emptyResult), result.IsError)
		}
	}
}

// endReply adds the assistant's message, which may not end in thinking.
func (b *Builder) endReply() {
	for len(b.reply) > 0 && isThinking(b.reply[len(b.reply)-1]) {
		b.reply = b.reply[:len(b.reply)-1]
	}
	for _, block := range b.reply {
		b.push(model.Assistant, slot{Block: block})
	}
	b.reply = nil
}

// closeTurn ends the reply, and places a result for each of its calls straight after
// it, in the order of the calls.
func (b *Builder) closeTurn() {
	b.endReply()
	for _, call := range b.calls {
		if call.Result.Block == nil {
			call.Result = resultSlot(call.ID, []piece{{Block: modeltext.Aside(missingResult)}}, true)
		}
		b.push(model.User, call.Result)
	}
	b.calls = nil
}

// push adds a block. It only appends, so requests that were returned earlier stay
// as they were.
func (b *Builder) push(role model.Role, s slot) {
	if role == model.Assistant && len(b.system) > 0 && b.endsOn(model.User) {
		b.messages = append(b.messages, model.Message{Role: model.System, Content: b.system})
		b.parts = append(b.parts, nil)
		b.systemWeight += sizeOf(b.system)
		b.system = nil
	}
	if !b.endsOn(role) {
		b.messages = append(b.messages, model.Message{Role: role})
		b.parts = append(b.parts, nil)
	}
	last := len(b.messages) - 1
	b.messages[last].Content = append(b.messages[last].Content, s.Block)
	if role == model.User {
		b.parts[last] = append(b.parts[last], s.Parts)
	}
	b.count(role, s)
}

// dropThinking removes the blocks whose signatures cover an older prefix. Every
// function that rewrites messages must call it last.
func (b *Builder) dropThinking() { b.dropBlocks(isBoundThinking) }

func (b *Builder) dropBlocks(drop func(json.RawMessage) bool) {
	for i, m := range b.messages {
		if m.Role == model.Assistant {
			b.messages[i].Content = slices.DeleteFunc(slices.Clone(m.Content), drop)
		}
	}
	b.recountWeights()
}

func isThinking(block json.RawMessage) bool {
	t := blockType(block)
	return t == model.Thinking || t == model.RedactedThinking
}

func isBoundThinking(block json.RawMessage) bool {
	return isThinking(block) && !gjson.GetBytes(block, "unbound").Bool()
}

func blockType(block json.RawMessage) model.BlockType {
	return model.BlockType(gjson.GetBytes(block, "type").Str)
}
