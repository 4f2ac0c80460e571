package claude

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
)

// A request may hold four cache marks. One follows the tools and the system prompt, which an
// agent's sessions share. The others end the last three messages: the service looks only 20
// blocks back from a mark, so one of them has to sit where the previous request ended, two
// messages ago. System messages are not counted: the documented place for a mark is before or
// after a system message, not on it.
const (
	markedMessages = 3
	cacheMark      = `,"cache_control":{"type":"ephemeral"}}`
)

// settings holds the fields of a request that are not part of the prompt.
type settings struct {
	Model     string          `json:"model"`
	MaxTokens int             `json:"max_tokens"`
	Stream    bool            `json:"stream"`
	Thinking  json.RawMessage `json:"thinking,omitempty"`
	Output    struct {
		Effort string `json:"effort"`
	} `json:"output_config,omitzero"`
	InferenceGeo string `json:"inference_geo,omitempty"`
	Speed        string `json:"speed,omitempty"`
}

// Encode implements [model.Encoder]. Equal requests give equal bytes. They are
// the body that is sent first: if the service refuses its tools, Generate amends it.
func (p *Provider) Encode(req *model.Request) ([]byte, error) { return p.encode(req, dialect{}) }

func (p *Provider) encode(req *model.Request, d dialect) ([]byte, error) {
	of, _ := lookup(req.Model)
	of = of.limitedTo(p.cfg.MaxOutputTokens)
	s := settings{
		Model:        req.Model,
		MaxTokens:    of.output,
		Stream:       true,
		Thinking:     json.RawMessage(of.thinking),
		InferenceGeo: req.InferenceGeo,
		Speed:        req.Speed,
	}
	s.Output.Effort = req.Effort
	head, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	b := append(make([]byte, 0, sizeHint(req)), head[:len(head)-1]...)

	hasSystem := strings.TrimSpace(req.System) != ""
	if len(req.Tools) > 0 {
		tools, err := marshalEach(d.tools(req.Tools)...)
		if err != nil {
			return nil, err
		}
		b = appendArray(append(b, `,"tools":`...), tools, !hasSystem)
	}
	if hasSystem {
		system, err := marshalEach(model.TextBlock(req.System))
		if err != nil {
			return nil, err
		}
		b = appendArray(append(b, `,"system":`...), system, true)
	}

	b = appendMessages(append(b, `,"messages":`...), req.Messages, of)
	return append(b, '}'), nil
}

func appendMessages(b []byte, messages []model.Message, p profile) []byte {
	firstMarked := len(messages)
	for left := markedMessages; left > 0 && firstMarked > 0; {
		firstMarked--
		if messages[firstMarked].Role != model.System {
			left--
		}
	}
	b = append(b, '[')
	for i, m := range messages {
		if i > 0 {
			b = append(b, ',')
		}
		mark := i >= firstMarked && m.Role != model.System
		m = p.adapt(m)
		b = append(b, `{"role":"`...)
		b = append(b, m.Role...)
		b = append(b, `","content":`...)
		b = appendArray(b, m.Content, mark)
		b = append(b, '}')
	}
	return append(b, ']')
}

// appendArray joins encoded objects. If mark is set, the last one that can
// hold a cache mark gets one.
func appendArray(b []byte, objects []json.RawMessage, mark bool) []byte {
	marked := -1
	if mark {
		marked = lastMarkable(objects)
	}
	b = append(b, '[')
	for i, object := range objects {
		if i > 0 {
			b = append(b, ',')
		}
		if i == marked {
			b = append(b, bytes.TrimSuffix(bytes.TrimSpace(object), []byte("}"))...)
			b = append(b, cacheMark...)
		} else {
			b = append(b, object...)
		}
	}
	return append(b, ']')
}

func lastMarkable(objects []json.RawMessage) int {
	for i, object := range slices.Backward(objects) {
		if t := model.BlockType(gjson.GetBytes(object, "type").Str); t != model.Thinking && t != model.RedactedThinking {
			return i
		}
	}
	return -1
}

func marshalEach[T any](values ...T) (objects []json.RawMessage, err error) {
	objects = make([]json.RawMessage, len(values))
	for i, v := range values {
		if objects[i], err = json.Marshal(v); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// sizeHint estimates a body's size, so that a long history is copied once.
func sizeHint(req *model.Request) int {
	n := 1024 + 2*len(req.System)
	for _, t := range req.Tools {
		n += 256 + len(t.Description) + len(t.InputSchema)
	}
	for _, m := range req.Messages {
		n += 40
		for _, block := range m.Content {
			n += len(block) + 1
		}
	}
	return n
}
