// Package prompt turns a log into a model request. It guarantees two things
// for any log whatever: the request is valid, and it extends the one before
// it byte for byte unless a prefix, a mask, a fold or a new context lies between
// them. Requests for a summary stand aside from that.
package prompt

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// These become part of histories that thinking is signed over, and are not in
// the log. Changing one would break every stored session that has met it.
const (
	emptyMessage  = "(empty message)"
	emptyResult   = "(no output)"
	missingResult = "no result was recorded for this call"
	carryOn       = "continue"
	failedCall    = "this call failed"
	unusableImage = "an image is left out here: %v"
	clipped       = "%d characters are left out here"

	fromCoordinator = "a message from the agent that coordinates this session. Your last message before you stop is sent to it as your report."
	fromChild       = "a message from the agent %q (%s), and not from the user."
)

// A Builder folds entries into a conversation. The zero Builder is ready.
type Builder struct {
	prefix     *Prefix
	prefixSize int
	messages   []model.Message
	parts      [][][]Part // by message and block; only the user's have any
	answered   position   // the end of the last request that got a reply
	asked      position   // the end of the last request

	// The weights of messages, kept so that a step costs the same however many there are.
	systemWeight, otherWeight int

	system    []json.RawMessage // to follow the user's turn, once that is whole
	summarize *Summarize        // if that is what the last request was for

	reply  []json.RawMessage // the assistant message being read
	calls  []openCall        // its calls, until their results are placed
	paused bool              // the last reply asked to be continued as it is
	ids    map[string]bool   // every call id in the conversation

	thinkingRefused bool // by the service, in the last request
}

// A position lies before a block of a message.
type position struct{ message, block int }

// covers reports whether a block lies before p.
func (p position) covers(message, block int) bool {
	return message < p.message || message == p.message && block < p.block
}

type openCall struct {
	eventID, id string
	result      slot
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
		b.settle()
		b.setPrefix(e)
	case session.Mask:
		b.mask(wire.As[Mask](e.Private))
	case session.AgentCompacted:
		if e.Private != nil {
			b.fold(wire.As[Compaction](e.Private))
		}
	case session.NewContext:
		b.fold(Compaction{Summary: wire.As[Context](e.Private).Message})
	case session.SystemMessage:
		for _, block := range wire.As[session.Message](e.Body).Content {
			if block.Type == model.Text && !Blank(block) {
				b.system = append(b.system, wire.JSON(model.TextBlock(block.Text)))
			}
		}
	case session.UserMessage:
		b.addUser(usable(e, wire.As[session.Message](e.Body).Content, emptyMessage)...)
	case session.AgentReceived:
		b.addMail(e)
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
		ending := wire.As[Ending](e.Private)
		b.thinkingRefused = ending.Failure == model.StaleThinking
		if b.summarize != nil {
			break // the conversation stands where it stood
		}
		b.paused = ending.Stop == model.Paused
		if ending.Stop != "" {
			b.answered = b.asked
		}
		b.endReply()
	case session.AgentToolResult, session.AgentMCPToolResult, session.UserToolResult, session.UserCustomToolResult:
		b.addResult(e)
	case session.RequestStart:
		b.settle()
		b.summarize = wire.As[*Summarize](e.Private)
		if len(b.messages) == 0 || b.endsOn(model.Assistant) && !b.paused && b.summarize == nil {
			b.addUser(piece{Block: modeltext.Aside(carryOn)})
		}
		b.asked = b.end()
	}
}

// setPrefix drops unbound thinking too if the next request cannot use it: because
// it is another model's, or because the service has just refused it.
func (b *Builder) setPrefix(e session.Entry) {
	prefix := wire.As[Prefix](e.Private)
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
	b.settle()
	for _, p := range pieces {
		b.push(model.User, p.slot())
	}
}

// addNote adds Wakeful's own words, which no mask can take out unless they say so.
func (b *Builder) addNote(e session.Entry) {
	var source session.Entry
	if gjson.GetBytes(e.Private, "maskable").Bool() {
		source = e
	}
	b.addUser(usable(source, wire.As[session.Message](e.Private).Content, emptyMessage)...)
}

func (b *Builder) addMail(e session.Entry) {
	mail, heading := wire.As[session.MessageReceived](e.Body), fromCoordinator
	if mail.AgentName != "" {
		heading = fmt.Sprintf(fromChild, mail.AgentName, mail.From)
	}
	b.addUser(piece{Block: modeltext.Aside(heading)})
	b.addUser(usable(e, mail.Content, emptyMessage)...)
}

func (b *Builder) addAssistant(block json.RawMessage) {
	if len(b.reply) == 0 {
		b.settle()
		if len(b.messages) == 0 {
			b.addUser(piece{Block: modeltext.Aside(carryOn)})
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
	use, call := wire.As[session.ToolUse](e.Body), wire.As[Call](e.Private)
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
	b.calls = append(b.calls, openCall{eventID: e.ID, id: id})
	if b.ids == nil {
		b.ids = map[string]bool{}
	}
	b.ids[id] = true
}

// addResult keeps a call's first result, and ignores any other.
func (b *Builder) addResult(e session.Entry) {
	callID := projection.AnsweredCall(e)
	for i, call := range b.calls {
		if call.eventID == callID && call.result.block == nil {
			result := wire.As[session.ToolResult](e.Body)
			if e.Type != session.AgentToolResult {
				clip(result.Content) // a hand bounds its own results
			}
			b.calls[i].result = resultSlot(call.id, usable(e, result.Content, emptyResult), result.IsError)
		}
	}
}

// endReply adds the assistant's message, which may not end in thinking.
func (b *Builder) endReply() {
	for len(b.reply) > 0 && isThinking(b.reply[len(b.reply)-1]) {
		b.reply = b.reply[:len(b.reply)-1]
	}
	for _, block := range b.reply {
		b.push(model.Assistant, slot{block: block})
	}
	b.reply = nil
}

// settle gives every open call its result, in call order, straight after it.
func (b *Builder) settle() {
	b.endReply()
	for _, call := range b.calls {
		if call.result.block == nil {
			call.result = resultSlot(call.id, []piece{{Block: modeltext.Aside(missingResult)}}, true)
		}
		b.push(model.User, call.result)
	}
	b.calls = nil
}

// push only ever appends, so requests that were handed out stay as they were.
func (b *Builder) push(role model.Role, s slot) {
	if role == model.Assistant && len(b.system) > 0 && b.endsOn(model.User) {
		b.messages, b.parts = append(b.messages, model.Message{Role: model.System, Content: b.system}), append(b.parts, nil)
		b.system, b.systemWeight = nil, b.systemWeight+sizeOf(b.system)
	}
	if !b.endsOn(role) {
		b.messages, b.parts = append(b.messages, model.Message{Role: role}), append(b.parts, nil)
	}
	last := len(b.messages) - 1
	b.messages[last].Content = append(b.messages[last].Content, s.block)
	if role == model.User {
		b.parts[last] = append(b.parts[last], s.parts)
	}
	b.count(role, s)
}

// dropThinking removes the blocks whose signatures cover an older prefix. Whatever
// rewrites messages ends with it.
func (b *Builder) dropThinking() { b.dropBlocks(isBoundThinking) }

func (b *Builder) dropBlocks(drop func(json.RawMessage) bool) {
	for i, m := range b.messages {
		if m.Role == model.Assistant {
			b.messages[i].Content = slices.DeleteFunc(slices.Clone(m.Content), drop)
		}
	}
	b.reweigh()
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
