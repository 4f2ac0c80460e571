package openai

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
)

const (
	// The last event of the Responses API repeats the whole reply, escaped.
	maxEventBytes = 4 * remote.MaxReplyBytes
	// The longest name that every provider takes back in a history.
	maxCalledName = 128
	maxTokenCount = 1 << 40
)

// A draft is a block that is still arriving.
type draft struct {
	block         model.Block
	position      int
	body          []byte // text, thinking or input
	signatureData signatureData
}

// An assembler builds a reply from what a [parser] finds in a stream.
type assembler struct {
	prompt  *prompt
	onDelta func(model.Delta)

	drafts   []*draft
	size     int
	usage    model.Usage
	stop     model.StopReason // empty until the reply is whole
	problem  string
	refusal  []byte
	filtered string // the category of content that a filter named
	done     bool   // nothing more is to be read
}

func newAssembler(p *prompt, onDelta func(model.Delta)) *assembler {
	if onDelta == nil {
		onDelta = func(model.Delta) {}
	}
	return &assembler{prompt: p, onDelta: onDelta}
}

// read gives p the server-sent events in r, and calls grew when they add content.
func (a *assembler) read(r io.Reader, p parser, grew func()) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxEventBytes)
	var data []byte
	for more := true; more && !a.done; {
		more = lines.Scan()
		if err := lines.Err(); !more && err != nil {
			return err
		}
		switch field, value, _ := bytes.Cut(lines.Bytes(), []byte(":")); {
		case len(lines.Bytes()) == 0:
			before := a.size
			if err := a.add(bytes.TrimSpace(data), p); err != nil {
				return cmp.Or(lines.Err(), err) // a broken connection leaves half an event
			}
			data = data[:0]
			if a.size > before {
				grew()
			}
		case string(field) == "data":
			data = append(append(data, value...), '\n')
		case string(field) == "error": // from llama.cpp
			return parseError(0, value)
		}
	}
	p.end(a.done)
	return nil
}

func (a *assembler) add(data []byte, p parser) error {
	switch {
	case len(data) == 0:
		return nil
	case string(data) == "[DONE]":
		a.done = true
		return nil
	case !json.Valid(data):
		return remote.Failure(model.Unavailable, "the model service's stream is malformed: an event is not JSON")
	}
	err := p.add(data)
	if a.size > remote.MaxReplyBytes || len(a.drafts) > remote.MaxBlocks {
		return errTooLarge
	}
	return err
}

var errTooLarge = remote.Failure(model.Unavailable, "the model's reply is over %d MB or %d blocks", remote.MaxReplyBytes>>20, remote.MaxBlocks)

func (a *assembler) start(b model.Block) *draft {
	d := &draft{block: b, position: len(a.drafts), signatureData: signatureData{API: a.prompt.api, Model: a.prompt.Model}}
	a.drafts = append(a.drafts, d)
	a.size++
	a.onDelta(model.Delta{Index: d.position, Type: b.Type, Name: b.Name})
	return d
}

// startCall starts a call to which the server gave the id serverID. If that id has to be kept
// in a signature, it calls carrier for the thinking block that is to hold it.
func (a *assembler) startCall(serverID, name string, carrier func() *draft) *draft {
	id, mustStore := a.prompt.ids.admit(serverID)
	a.size += len(serverID)
	if mustStore {
		s := &carrier().signatureData
		if s.IDs == nil {
			s.IDs = map[string]string{}
		}
		s.IDs[id] = serverID
	}
	if i := slices.IndexFunc(a.prompt.Tools, func(t model.Tool) bool { return toolName(t.Name) == name }); i >= 0 {
		name = a.prompt.Tools[i].Name
	} else {
		name = shorten(cmp.Or(name, "unnamed"), maxCalledName)
	}
	return a.start(model.Block{Type: model.ToolUse, ID: id, Name: name})
}

// writesCall reports whether the model may be writing a call's input, which many
// gateways hold back until it is whole.
func (a *assembler) writesCall() bool {
	return a.stop == "" && len(a.drafts) > 0 && a.drafts[len(a.drafts)-1].block.Type == model.ToolUse
}

func (a *assembler) write(d *draft, text string) {
	if text == "" {
		return
	}
	d.body = append(d.body, text...)
	a.size += len(text)
	a.onDelta(model.Delta{Index: d.position, Type: d.block.Type, Name: d.block.Name, Text: text})
}

func (a *assembler) refuse(text string) {
	a.refusal = append(a.refusal, text...)
	a.size += len(text)
}

// count records usage. Both APIs count cached tokens among the input.
func (a *assembler) count(input, output, total, read, written gjson.Result) {
	n := func(r gjson.Result) int64 { return min(max(r.Int(), 0), maxTokenCount) }
	u := model.Usage{Input: n(input), Output: n(output), CacheRead: n(read), CacheWrite: n(written)}
	if cached := u.CacheRead + u.CacheWrite; cached <= u.Input { // otherwise this server does not count them there
		u.Input -= cached
	}
	// Gemini and Grok bill reasoning as output, but count it only in the total.
	if input.Exists() {
		u.Output = max(u.Output, n(total)-u.Input-u.CacheRead-u.CacheWrite)
	}
	a.usage = u
}

// setStop records a server's reason for ending the reply. Some servers give a second reason,
// and a normal end then does not replace a more specific one.
func (a *assembler) setStop(reason string) error {
	stop, problem, err := remote.ReadStopReason(reason)
	if a.stop == "" || a.stop == model.EndTurn || a.stop == model.CallTools && stop != model.EndTurn {
		a.stop = stop
		a.problem = problem
	}
	return err
}

// reply returns the message, once the stream has ended.
func (a *assembler) reply() (*model.Reply, error) {
	if a.stop == "" {
		return nil, remote.Failure(model.Unavailable, "the model service's stream ended before the reply did; a local server's own log may give the cause")
	}
	reply := &model.Reply{Stop: a.stop, Problem: a.problem, Usage: a.usage}
	if a.stop == model.Refused {
		reply.Refusal.Category = a.filtered
	}
	if len(a.refusal) > 0 {
		reply.Stop = model.Refused
		reply.Refusal.Explanation = string(a.refusal)
	}
	for _, d := range a.drafts {
		b, err := d.finish()
		if err != nil {
			return nil, err
		}
		if b.Type == model.ToolUse && reply.Stop == model.EndTurn {
			reply.Stop = model.CallTools
		}
		reply.Content = append(reply.Content, b)
	}
	return reply, nil
}

func (d *draft) finish() (b model.Block, err error) {
	b = d.block
	switch b.Type {
	case model.Text:
		b.Text = string(d.body)
	case model.Thinking:
		b.Thinking = new(string(d.body))
		b.Unbound = d.signatureData.unbound()
		b.Signature, err = d.signatureData.signature()
	case model.ToolUse:
		b.Input = d.body
		if len(bytes.TrimSpace(d.body)) == 0 {
			b.Input = json.RawMessage("{}")
		}
	}
	return b, err
}

// first returns the first of the values at paths that is there and not null.
func first(in gjson.Result, paths ...string) gjson.Result {
	for _, path := range paths {
		if r := in.Get(path); r.Type != gjson.Null {
			return r
		}
	}
	return gjson.Result{}
}
