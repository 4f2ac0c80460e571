package remote

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/model"
)

// InlinePrefix begins the signature of thinking that a [Splitter] took out of a text.
const InlinePrefix = "inline:"

const (
	space = " \t\r\n"
	// maxLeadingSpace is how many bytes of space may come before reasoning.
	maxLeadingSpace = 64
)

// reasoningTags holds the tag that closes a section of reasoning, by the one that opens it.
var reasoningTags = map[string]string{
	"<think>":      "</think>",
	"<seed:think>": "</seed:think>",
	"[THINK]":      "[/THINK]", // Mistral
}

// An inlineSignature records which model wrote the thinking, and what stood around it in the text.
type inlineSignature struct {
	Model  string `json:"model"`
	Before string `json:"before"`
	After  string `json:"after"`
}

// InlineReasoning returns a block as the model with the given id wrote it, tags
// included, if it is thinking that a [Splitter] took out of that model's text.
func InlineReasoning(b model.Block, modelID string) (text string, ok bool) {
	data, ok := strings.CutPrefix(b.Signature, InlinePrefix)
	var seal inlineSignature
	if !ok || b.Thinking == nil || json.Unmarshal([]byte(data), &seal) != nil || seal.Model != modelID {
		return "", false
	}
	return seal.Before + *b.Thinking + seal.After, true
}

// A phase is what a [Splitter] knows of the reply's first text.
type phase int

const (
	beforeText phase = iota
	undecided        // the text so far may be the start of an opening tag
	// The tag has a space after it, as in a sentence about the tag. It opens
	// reasoning only if the closing tag ends a line.
	maybeMention
	inReasoning
	afterReasoning // only space has followed the closing tag
	inAnswer
	noReasoning
)

// A Splitter makes a thinking block of the reasoning that begins a reply's text, as
// servers with no reasoning parser send it. It stands between an adapter and the
// receiver of its deltas, so that no part of the reasoning is passed on as text.
type Splitter struct {
	req     *model.Request
	onDelta func(model.Delta)

	phase  phase
	index  int    // of the first text; blocks after it move up by one if it is split
	held   []byte // that text, until its answer begins
	opener string
	// The reasoning is held[start:end], and the answer begins at answerAt.
	start, end, answerAt int
}

// NewSplitter returns a splitter for the reply to req. onDelta may be nil.
func NewSplitter(req *model.Request, onDelta func(model.Delta)) *Splitter {
	if onDelta == nil {
		onDelta = func(model.Delta) {}
	}
	return &Splitter{req: req, onDelta: onDelta}
}

// Add takes a delta of the reply as the server sent it.
func (s *Splitter) Add(d model.Delta) {
	switch {
	case s.phase == beforeText && d.Type == model.Text:
		s.phase = undecided
		s.index = d.Index
	case s.phase == beforeText || d.Index < s.index:
		s.onDelta(d)
	case d.Index == s.index:
		s.addText(d.Text)
	default:
		s.release() // a later block's position depends on the decision
		if s.phase != noReasoning {
			d.Index++
		}
		s.onDelta(d)
	}
}

func (s *Splitter) addText(text string) {
	switch s.phase {
	case noReasoning:
		s.send(s.index, model.Text, text)
		return
	case inAnswer:
		s.send(s.index+1, model.Text, text)
		return
	}
	s.held = append(s.held, text...)
	// One piece of text can take the splitter through several phases.
	if s.phase == undecided {
		s.findOpener()
	}
	if s.phase == maybeMention || s.phase == inReasoning {
		s.findCloser()
	}
	if s.phase == afterReasoning {
		s.findAnswer()
	}
}

func (s *Splitter) findOpener() {
	text := strings.TrimLeft(string(s.held), space)
	leading := len(s.held) - len(text)
	for opener := range reasoningTags {
		switch {
		case leading > maxLeadingSpace || strings.Contains(s.req.System, opener):
			// A system prompt that names the tag has asked for it in the answer.
		case strings.HasPrefix(opener, text):
			return // the next piece decides
		case strings.HasPrefix(text, opener):
			s.opener = opener
			s.start = leading + len(opener)
			s.end = s.start
			s.phase = maybeMention
			if text[len(opener)] != ' ' {
				s.announce()
			}
			return
		}
	}
	s.release()
}

// findCloser moves s.end past the text that cannot be a part of the closing tag.
func (s *Splitter) findCloser() {
	closer := reasoningTags[s.opener]
	if s.phase == maybeMention {
		closer += "\n"
	}
	at := bytes.Index(s.held[s.end:], []byte(closer))
	if at < 0 {
		s.end = max(s.end, len(s.held)-len(closer))
		return
	}
	if s.phase == maybeMention {
		s.announce()
	}
	s.end += at
	s.answerAt = s.end + len(closer)
	s.phase = afterReasoning
	s.send(s.index, model.Thinking, string(s.held[s.start:s.end]))
}

func (s *Splitter) findAnswer() {
	answer := bytes.TrimLeft(s.held[s.answerAt:], space)
	s.answerAt = len(s.held) - len(answer)
	if len(answer) > 0 {
		s.phase = inAnswer
		s.send(s.index+1, model.Text, string(answer))
	}
}

// announce starts the two blocks that the text becomes.
func (s *Splitter) announce() {
	s.phase = inReasoning
	s.onDelta(model.Delta{Index: s.index, Type: model.Thinking})
	s.onDelta(model.Delta{Index: s.index + 1, Type: model.Text})
}

// release passes on the text as it is, unless it is known to hold reasoning.
func (s *Splitter) release() {
	if s.phase != undecided && s.phase != maybeMention {
		return
	}
	s.phase = noReasoning
	s.onDelta(model.Delta{Index: s.index, Type: model.Text})
	s.send(s.index, model.Text, string(s.held))
}

func (s *Splitter) send(index int, kind model.BlockType, text string) {
	if text != "" {
		s.onDelta(model.Delta{Index: index, Type: kind, Text: text})
	}
}

// Finish splits the reply as its deltas were split. It makes the reply
// [model.Malformed] if the reasoning has no end, or other markup is left in the text.
func (s *Splitter) Finish(reply *model.Reply) {
	s.release()
	if s.phase == inReasoning {
		s.end = len(s.held)
		s.answerAt = len(s.held)
		markMalformed(reply, reasoningProblem, s.opener)
	}
	if s.phase != beforeText && s.phase != noReasoning {
		answer := &reply.Content[s.index]
		answer.Text = answer.Text[s.answerAt:]
		reply.Content = slices.Insert(reply.Content, s.index, s.thinking())
	}
	checkMarkup(s.req, reply)
}

func (s *Splitter) thinking() model.Block {
	seal, _ := json.Marshal(inlineSignature{ // it holds only strings
		Model:  s.req.Model,
		Before: string(s.held[:s.start]),
		After:  string(s.held[s.end:s.answerAt]),
	})
	return model.Block{
		Type:      model.Thinking,
		Thinking:  new(string(s.held[s.start:s.end])),
		Signature: InlinePrefix + string(seal),
		Unbound:   true,
	}
}
