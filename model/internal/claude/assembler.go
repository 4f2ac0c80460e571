package claude

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
)

var validCallID = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,128}$`)

// An event is any event of a stream; its type says which fields are set.
type event struct {
	Type    string
	Index   int
	Message struct{ Usage *model.Usage }
	Usage   *model.Usage
	Block   struct {
		Type                                      model.BlockType
		Text, Thinking, Signature, Data, ID, Name string
		Input                                     json.RawMessage
		Citations                                 []json.RawMessage
	} `json:"content_block"`
	Delta struct {
		Text, Thinking, Signature string
		PartialJSON               string `json:"partial_json"`
		Citation                  json.RawMessage
		StopReason                string        `json:"stop_reason"`
		StopDetails               model.Refusal `json:"stop_details"`
	}
}

// A draft is a block that is still arriving.
type draft struct {
	block     model.Block
	position  int
	body      []byte // text, thinking or input
	signature []byte
	citations []json.RawMessage
}

// An assembler builds a reply from a stream's events. Blocks may overlap, so
// all of them stay open until the message ends.
type assembler struct {
	history []model.Message
	advice  advice
	onDelta func(model.Delta)

	drafts  []*draft
	byIndex map[int]*draft // nil for a block of a type that we never ask for
	size    int
	usage   model.Usage
	stop    string
	refusal model.Refusal
	done    bool

	// inCall says that a call's input is being written. Unless a service streams it eagerly,
	// the service holds each value back until the value is complete.
	inCall bool
}

func newAssembler(history []model.Message, fix advice, onDelta func(model.Delta)) *assembler {
	if onDelta == nil {
		onDelta = func(model.Delta) {}
	}
	return &assembler{history: history, advice: fix, onDelta: onDelta, byIndex: map[int]*draft{}}
}

// add takes one event's data, and reports whether it added to the content.
func (a *assembler) add(data []byte) (progress bool, err error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return false, nil
	}
	// Counts are cumulative, so each event overwrites those that it gives.
	e := event{Usage: &a.usage}
	e.Message.Usage = &a.usage
	err = json.Unmarshal(data, &e)
	if a.usage.Speed != model.Standard && a.usage.Speed != model.Fast {
		a.usage.Speed = "" // the API's events allow no other
	}
	if err != nil {
		// A type of event that we do not know may have any shape.
		if e.Type == "" || strings.HasPrefix(e.Type, "message_") || strings.HasPrefix(e.Type, "content_block_") {
			return false, malformed("an event is unreadable: " + err.Error())
		}
		err = nil
	}

	before := a.size
	switch e.Type {
	case "content_block_start":
		a.size += len(data)
		a.inCall = e.Block.Type == model.ToolUse
		err = a.start(&e)
	case "content_block_delta":
		err = a.extend(&e)
	case "content_block_stop":
		a.inCall = false
	case "message_delta":
		a.stop = cmp.Or(e.Delta.StopReason, a.stop)
		a.refusal = cmp.Or(e.Delta.StopDetails, a.refusal)
	case "message_stop":
		a.done = true
	case "error":
		err = a.advice.classify(0, data)
	}
	if a.size > remote.MaxReplyBytes || len(a.byIndex) > remote.MaxBlocks {
		return false, remote.Failure(model.Unavailable, "the model's reply is over %d MB or %d blocks", remote.MaxReplyBytes>>20, remote.MaxBlocks)
	}
	return a.size > before, err
}

func (a *assembler) start(e *event) error {
	if _, ok := a.byIndex[e.Index]; ok {
		return malformed("a block starts twice")
	}
	b := &e.Block
	d := &draft{block: model.Block{Type: b.Type}, position: len(a.drafts)}
	var text string
	switch b.Type {
	case model.Text:
		text = b.Text
		d.citations = b.Citations
	case model.Thinking:
		text = b.Thinking
		d.signature = []byte(b.Signature)
	case model.RedactedThinking:
		d.block.Data = b.Data
	case model.ToolUse:
		d.block.ID = a.callID(b.ID)
		d.block.Name = b.Name
		d.block.Input = b.Input
	default:
		a.byIndex[e.Index] = nil
		return nil
	}
	a.byIndex[e.Index] = d
	a.drafts = append(a.drafts, d)
	a.onDelta(model.Delta{Index: d.position, Type: b.Type, Name: d.block.Name})
	a.write(d, text)
	return nil
}

func (a *assembler) extend(e *event) error {
	d, ok := a.byIndex[e.Index]
	if !ok {
		return malformed("a delta is for a block that never started")
	}
	if d == nil {
		return nil
	}
	switch d.block.Type {
	case model.Text:
		a.write(d, e.Delta.Text)
		if c := e.Delta.Citation; isSet(c) {
			d.citations = append(d.citations, c)
			a.size += len(c)
		}
	case model.Thinking:
		a.write(d, e.Delta.Thinking)
		d.signature = append(d.signature, e.Delta.Signature...)
		a.size += len(e.Delta.Signature)
	case model.ToolUse:
		a.write(d, e.Delta.PartialJSON)
	}
	return nil
}

func (a *assembler) write(d *draft, text string) {
	if text == "" {
		return
	}
	d.body = append(d.body, text...)
	a.size += len(text)
	a.onDelta(model.Delta{Index: d.position, Type: d.block.Type, Name: d.block.Name, Text: text})
}

// callID keeps a call's id if it can, since signatures cover it. Some gateways
// send ids that are missing, malformed or the same on every turn.
func (a *assembler) callID(id string) string {
	quoted := []byte(`"` + id + `"`)
	holdsID := func(block json.RawMessage) bool {
		if rest, isCall := bytes.CutPrefix(block, callStart); isCall {
			return bytes.HasPrefix(rest, quoted)
		}
		return !bytes.HasPrefix(block, textStart) && bytes.Contains(block, quoted)
	}
	if !validCallID.MatchString(id) ||
		slices.ContainsFunc(a.drafts, func(d *draft) bool { return d.block.ID == id }) ||
		slices.ContainsFunc(a.history, func(m model.Message) bool {
			return m.Role == model.Assistant && slices.ContainsFunc(m.Content, holdsID)
		}) {
		return "toolu_" + rand.Text()
	}
	return id
}

// reply returns the message, once the stream has ended.
func (a *assembler) reply() (*model.Reply, error) {
	if !a.done || a.stop == "" {
		return nil, remote.Failure(model.Unavailable, "the model service's stream ended before the reply did")
	}
	stop, problem, err := remote.ReadStopReason(a.stop)
	if err != nil {
		return nil, err
	}
	reply := &model.Reply{Stop: stop, Problem: problem, Usage: a.usage}
	if stop == model.Refused {
		reply.Refusal = a.refusal
	}
	for _, d := range a.drafts {
		block, err := d.finish()
		if err != nil {
			return nil, malformed(err.Error())
		}
		reply.Content = append(reply.Content, block)
	}
	return reply, nil
}

func (d *draft) finish() (b model.Block, err error) {
	b = d.block
	switch b.Type {
	case model.Text:
		b.Text = string(d.body)
		if len(d.citations) > 0 {
			b.Citations, err = json.Marshal(d.citations)
		}
	case model.Thinking:
		b.Thinking = new(string(d.body))
		b.Signature = string(d.signature)
	case model.ToolUse:
		if len(bytes.TrimSpace(d.body)) > 0 {
			b.Input = d.body
		} else if !isSet(b.Input) {
			b.Input = json.RawMessage("{}")
		}
	}
	return b, err
}

func isSet(v json.RawMessage) bool { return len(v) > 0 && string(v) != "null" }

func malformed(why string) error {
	return remote.Failure(model.Unavailable, "the model service's stream is malformed: %s", why)
}
