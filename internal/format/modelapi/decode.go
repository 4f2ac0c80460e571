package modelapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

const (
	maxFields = 100 // at a request's top level
	maxValues = 2_000_000
	maxItems  = 200_000 // in all the lists that are read: messages, blocks, calls and tools

	// A call's input may be as deep as wire.MaxDepth, and comes back inside a request.
	maxBodyDepth = wire.MaxDepth + 16
	// An input or a schema is logged inside an entry, which has to stay within wire.MaxDepth.
	maxObjectDepth = wire.MaxDepth - 16
)

// The reasons for refusals that several dialects have.
const (
	notStored = "this gateway stores no conversations or prompts: send the whole conversation in each request, with store set to false"
	notHosted = "this gateway runs no tools on the provider's side: declare a tool that your program runs"
	notInline = "this gateway fetches no URLs and stores no files: send the content in base64"
)

// fields holds the top level of a request, so that each look-up does not scan the whole body.
type fields map[string]gjson.Result

// A decoder holds what has been read of one request.
type decoder struct {
	conversation
	toolset
	shape Shape
	items int
}

// Decode reads a request. It sets only System, Tools and Messages, since the session's agent
// chooses the model and its settings. The shape is valid even with an error, which is a
// [*model.Error] that is worded for the caller.
func Decode(dialect Dialect, body []byte) (*model.Request, Shape, error) {
	d := decoder{shape: Shape{Dialect: dialect}}
	if len(body) > MaxBody {
		return nil, d.shape, &model.Error{Kind: model.Overflow, Message: fmt.Sprintf("the request is over %d MB", MaxBody>>20)}
	}
	request, err := d.decode(body)
	if err != nil {
		return nil, d.shape, &model.Error{Kind: model.Rejected, Message: err.Error()}
	}
	return request, d.shape, nil
}

func (d *decoder) decode(body []byte) (*model.Request, error) {
	top, err := parse(body)
	if err != nil {
		return nil, err
	}
	d.shape.Stream = top["stream"].Type == gjson.True
	switch d.shape.Dialect {
	case Messages:
		err = d.readMessages(top)
	case Responses:
		err = d.readResponses(top)
	case Chat:
		err = d.readChat(top)
	default:
		err = wire.Invalid("", "no model API is served at %s", wire.Quote(string(d.shape.Dialect)))
	}
	if err != nil {
		return nil, err
	}
	if err := d.finish(); err != nil {
		return nil, err
	}
	request, stamp := d.encode(d.tools)
	d.shape.Stamp = stamp
	d.shape.Namespaces = d.namespaces
	d.shape.Aliases = d.aliases()
	return request, nil
}

func parse(body []byte) (fields, error) {
	if wire.Exceeds(body, maxBodyDepth, maxValues) {
		return nil, wire.Invalid("", "the body may have at most %d levels and %d values", maxBodyDepth, maxValues)
	}
	root := gjson.Parse(clean(string(body)))
	if !root.IsObject() || !gjson.ValidBytes(body) {
		return nil, wire.Invalid("", "the body must be a JSON object, without compression")
	}
	top := fields{}
	for key, value := range root.ForEach {
		top[key.Str] = value
		if len(top) > maxFields {
			return nil, wire.Invalid("", "the body may have at most %d fields", maxFields)
		}
	}
	return top, nil
}

// clean is [wire.Clean], with a quick path for text that has nothing to replace.
func clean(text string) string {
	if utf8.ValidString(text) && !strings.Contains(text, `\ud`) && !strings.Contains(text, `\uD`) {
		return text
	}
	return string(wire.Clean([]byte(text)))
}

// refuse returns an error if one of the named fields holds something.
func (f fields) refuse(reason string, names ...string) error {
	for _, name := range names {
		if value := f[name]; value.String() != "" && value.Type != gjson.False && value.Raw != "[]" {
			return wire.Invalid(name, "%s", reason)
		}
	}
	return nil
}

// each reads the objects in a list, which may be absent. An error gains the object's path.
func (d *decoder) each(name string, list gjson.Result, read func(gjson.Result) error) error {
	if list.Type == gjson.Null {
		return nil
	}
	if !list.IsArray() {
		return wire.Invalid(name, "must be a list")
	}
	for index, item := range list.ForEach {
		d.items++
		var err error
		switch {
		case d.items > maxItems:
			err = wire.Invalid("", "a request may have at most %d messages, blocks and tools in all", maxItems)
		case !item.IsObject():
			err = wire.Invalid("", "must be an object")
		default:
			err = read(item)
		}
		if err != nil {
			return wire.Within(fmt.Sprintf("%s[%d]", name, index.Int()), err)
		}
	}
	return nil
}

// A partReader converts one part of some content. It returns the zero block for a part that is left out.
type partReader func(part gjson.Result) (model.Block, error)

// content reads a string or a list of parts, and leaves out blank text.
func (d *decoder) content(name string, value gjson.Result, read partReader) (blocks []model.Block, err error) {
	keep := func(block model.Block) {
		if !isBlank(block) {
			blocks = append(blocks, block)
		}
	}
	if value.Type == gjson.String {
		keep(model.TextBlock(value.Str))
		return blocks, nil
	}
	err = d.each(name, value, func(part gjson.Result) error {
		block, err := read(part)
		keep(block)
		return err
	})
	return blocks, err
}

// textField returns the text block for a field that must be a string.
func textField(part gjson.Result, name string) (model.Block, error) {
	text := part.Get(name)
	if text.Type != gjson.String {
		return model.Block{}, wire.Invalid(name, "must be a string")
	}
	return model.TextBlock(text.Str), nil
}

// unsupported returns the error for an object whose type is not served in its place.
func unsupported(object gjson.Result, served string) error {
	return wire.Invalid("type", "this gateway does not take %s here: use %s", wire.Quote(object.Get("type").Str), served)
}

// compactObject returns the one encoding of a JSON object that is logged and sent. It keeps the
// order of keys, which models follow. It returns nil for anything else, or if it is too deep.
func compactObject(text string, maxDepth int) json.RawMessage {
	data := []byte(clean(text))
	var compact bytes.Buffer
	if wire.Exceeds(data, maxDepth, maxValues) || json.Compact(&compact, data) != nil || compact.Bytes()[0] != '{' {
		return nil
	}
	return compact.Bytes()
}

// requireJSON stands in for a service's constrained output. The schema may be absent. The
// instruction joins the system prompt, because a caller gives the same format at every step.
func (d *decoder) requireJSON(schema gjson.Result) {
	d.shape.JSON = true
	instruction := "Your final answer is read by a program. It must be one JSON object, with no other text and no code fence."
	if compact := compactObject(schema.Raw, maxBodyDepth); compact != nil {
		instruction += " It must match this JSON Schema: " + string(compact)
	}
	d.format = instruction
}

// chooseTool stands in for a tool choice other than "auto". The mode is "none" or "required", and
// the names, if there are any, are the tools to choose from.
func (d *decoder) chooseTool(mode string, names ...string) {
	switch {
	case len(d.tools) == 0:
	case mode == "none":
		d.steer("do not call any tool in this reply.")
	case mode == "required" && len(names) == 0:
		d.steer("you must call a tool in this reply.")
	case mode == "required":
		d.steer(fmt.Sprintf("you must call a tool in this reply, and it must be one of %q.", names))
	case len(names) > 0:
		d.steer(fmt.Sprintf("if you call a tool in this reply, it must be one of %q.", names))
	}
}
