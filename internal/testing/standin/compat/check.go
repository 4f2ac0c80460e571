package compat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

var (
	validName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)
	imageURL  = regexp.MustCompile(`^data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/]+=*$`)
	pdfURL    = regexp.MustCompile(`^data:application/pdf;base64,[A-Za-z0-9+/]+=*$`)

	efforts = []string{"", "none", "minimal", "low", "medium", "high", "xhigh", "max"}
)

// decode refuses fields that v lacks.
func decode(data []byte, v any) error {
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	return d.Decode(v)
}

func (r *request) settle(model, effort string, streams bool) error {
	r.Model = model
	r.Effort = effort
	if model == "" || !streams || !slices.Contains(efforts, effort) {
		return errors.New("a request needs a model, a known effort and stream: true")
	}
	return nil
}

type function struct {
	Name, Description string
	Parameters        map[string]any
}

func (r *request) addTool(kind string, f function) error {
	if kind != "function" || !validName.MatchString(f.Name) || slices.Contains(r.Tools, f.Name) {
		return fmt.Errorf("tools[%d]: not a function with a valid name of its own", len(r.Tools))
	}
	if f.Parameters["type"] != "object" || f.Parameters["properties"] == nil {
		return fmt.Errorf("invalid schema for function '%s': object schema missing properties", f.Name)
	}
	r.Tools = append(r.Tools, f.Name)
	return nil
}

// add joins blocks to the last message if it has the same role.
func (r *request) add(role string, blocks ...standin.Block) {
	if n := len(r.Messages); n == 0 || r.Messages[n-1].Role != role {
		r.Messages = append(r.Messages, standin.Message{Role: role})
	}
	last := &r.Messages[len(r.Messages)-1]
	last.Blocks = append(last.Blocks, blocks...)
}

func (r *request) addCall(id, name, arguments string) error {
	if id == "" || len(id) > 40 || slices.Contains(r.open, id) || !validName.MatchString(name) || !json.Valid([]byte(arguments)) {
		return errors.New("a call needs an id of its own of at most 40 characters, a valid name, and JSON arguments")
	}
	r.open = append(r.open, id)
	r.add("assistant", standin.Block{Type: "tool_use", ID: id, Name: name, Input: arguments})
	return nil
}

func (r *request) addResult(id string, content []standin.Block) error {
	i := slices.Index(r.open, id)
	if i < 0 {
		return fmt.Errorf("no call %q is waiting for a result", id)
	}
	r.open = slices.Delete(r.open, i, i+1)
	result := standin.Block{Type: "tool_result", ID: id, Content: content}
	for _, b := range content {
		result.Text += b.Text
	}
	r.add("user", result)
	return nil
}

func (r *request) checkAnswered() error {
	if len(r.open) > 0 {
		return fmt.Errorf("the calls %q have no result", r.open)
	}
	return nil
}

func (r *request) checkEnd() error {
	if n := len(r.Messages); n == 0 || r.Messages[n-1].Role == "assistant" {
		return errors.New("the conversation leaves nothing to answer")
	}
	return r.checkAnswered()
}

// A piece is a content part, in terms that both APIs have.
type piece struct{ text, image, filename, file string }

// content reads a string, or a list of parts of the type P.
func content[P interface{ piece() piece }](r *request, raw json.RawMessage) (blocks []standin.Block, _ error) {
	var text string
	if json.Unmarshal(raw, &text) == nil {
		return []standin.Block{standin.Say(text)}, nil
	}
	var parts []P
	if err := decode(raw, &parts); err != nil || len(parts) == 0 {
		return nil, errors.Join(errors.New("content is neither a string nor a list of parts"), err)
	}
	for _, part := range parts {
		p := part.piece()
		switch r.media += len(p.image) + len(p.file); {
		case p.text != "":
			blocks = append(blocks, standin.Say(p.text))
		case imageURL.MatchString(p.image):
			blocks = append(blocks, standin.Block{Type: "image"})
		case pdfURL.MatchString(p.file) && p.filename != "":
			blocks = append(blocks, standin.Block{Type: "document"})
		default:
			return nil, errors.New("a content part is empty, malformed or of an unknown type")
		}
	}
	return blocks, nil
}
