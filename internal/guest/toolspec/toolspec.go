// Package toolspec owns what a model is told about the six sandbox tools, and how their
// inputs are parsed. It does no I/O, so the harness and the guest share it.
//
// Models write inputs loosely: a number in quotes, or a field under the name that another
// agent gives it. An input with one clear meaning is accepted, and rewritten to match the
// schema. Anything else is refused, and nothing is ignored.
package toolspec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
)

// A Tool is the interface of a sandbox tool.
type Tool struct {
	Name     string
	ReadOnly bool

	// summary is true of every worker's implementation, and details only of ours.
	summary, details string
	fields           []field

	// rewrite converts alternative fields to the schema's own. It may be nil.
	rewrite func(Input) error

	forWorker bool
}

var tools = []Tool{Bash, Read, Write, Edit, Glob, Grep}

// Find returns the tool of that name.
func Find(name string) (Tool, bool) {
	for _, t := range tools {
		if t.Name == name {
			return t, true
		}
	}
	return Tool{}, false
}

// ForWorker returns the tool as the Managed Agents API defines it. Any worker may claim a
// session, and Anthropic's workers ignore the fields that they do not know.
func (t Tool) ForWorker() Tool {
	t.forWorker = true
	return t
}

// descriptions holds both forms of each tool, since a harness asks at every step.
var descriptions = sync.OnceValue(func() map[form]model.Tool {
	all := map[form]model.Tool{}
	for _, t := range tools {
		all[form{t.Name, false}] = t.describe()
		all[form{t.Name, true}] = t.ForWorker().describe()
	}
	return all
})

type form struct {
	name      string
	forWorker bool
}

// Describe returns what a model is told of the tool.
func (t Tool) Describe() model.Tool { return descriptions()[form{t.Name, t.forWorker}] }

// Describes reports whether a tool takes this package's inputs, and is not another
// provider's tool of the same name.
func Describes(tool model.Tool) bool {
	spec, found := Find(tool.Name)
	if !found {
		return false
	}
	return bytes.Equal(tool.InputSchema, spec.Describe().InputSchema) ||
		bytes.Equal(tool.InputSchema, spec.ForWorker().Describe().InputSchema)
}

func (t Tool) describe() model.Tool {
	properties := map[string]any{}
	required := []string{}
	for _, f := range t.offered() {
		property := f.kind.schema.Value().(map[string]any)
		property["description"] = f.description
		properties[f.name] = property
		if f.required {
			required = append(required, f.name)
		}
	}
	schema, _ := json.Marshal(map[string]any{ // plain data cannot fail
		"type": "object", "properties": properties, "required": required, "additionalProperties": false,
	})
	description := t.summary
	if !t.forWorker {
		description += "\n" + t.details
	}
	return model.Tool{Name: t.Name, Description: description, InputSchema: schema}
}

func (t Tool) offered() []field {
	return slices.DeleteFunc(slices.Clone(t.fields), func(f field) bool {
		return f.description == "" || f.extension && t.forWorker
	})
}

// Parse checks an input, and returns it under the fields' own names and types.
func (t Tool) Parse(raw []byte) (Input, error) {
	in, err := t.parse(raw)
	if err != nil {
		return nil, fmt.Errorf("invalid input for %s: %w", t.Name, err)
	}
	return in, nil
}

func (t Tool) parse(raw []byte) (Input, error) {
	given := gjson.ParseBytes(raw)
	if !json.Valid(raw) || !given.IsObject() {
		return nil, errors.New("it must be a JSON object")
	}
	in := Input{}
	// A field that is written twice is seen twice. JSON parsers differ on which one
	// counts, so a user could otherwise confirm one command and get another.
	for name, value := range given.ForEach {
		if err := t.parseField(in, name.Str, value); err != nil {
			return nil, err
		}
	}
	if t.rewrite != nil {
		if err := t.rewrite(in); err != nil {
			return nil, err
		}
	}
	for _, f := range t.fields {
		if f.required && in[f.name] == nil {
			return nil, fmt.Errorf("the field %q is required", f.name)
		}
		if f.extension && t.forWorker {
			if hasEffect(f.name, in[f.name]) {
				return nil, fmt.Errorf("a self-hosted worker does not take %q; the fields are %s", f.name, t.fieldNames())
			}
			delete(in, f.name)
		}
	}
	return in, nil
}

func (t Tool) parseField(in Input, name string, given gjson.Result) error {
	i := slices.IndexFunc(t.fields, func(f field) bool { return f.name == name || slices.Contains(f.aliases, name) })
	if i < 0 {
		return fmt.Errorf("unknown field %.80q; the fields are %s", name, t.fieldNames())
	}
	f := t.fields[i]
	var value any
	err := json.Unmarshal([]byte(coerce(given, f.kind.schema)), &value)
	switch {
	case err == nil && f.kind.isAbsent(value):
		return nil
	case err != nil || !f.kind.fits(value):
		return fmt.Errorf("the field %q must be %s", name, f.kind.name)
	}
	return in.set(f.name, value)
}

func (t Tool) fieldNames() string {
	var names []string
	for _, f := range t.offered() {
		names = append(names, f.name)
	}
	return strings.Join(names, ", ")
}

// hasEffect reports whether dropping an extension field with this value would change what a
// call does.
func hasEffect(name string, value any) bool {
	switch {
	case value == nil, name == label:
		return false
	case name == "output_mode":
		return value != Content
	}
	return !reflect.ValueOf(value).IsZero()
}

// An Input has been checked against its tool. An absent field reads as zero.
type Input map[string]any

func (in Input) set(name string, value any) error {
	if in[name] != nil && !reflect.DeepEqual(in[name], value) {
		return fmt.Errorf("two fields stand for %q, and they disagree; give that one alone", name)
	}
	in[name] = value
	return nil
}

// take removes a field, and returns its value or nil.
func (in Input) take(name string) any {
	value := in[name]
	delete(in, name)
	return value
}

// Equals reports whether raw decodes to the same input, so that it needs no rewriting.
func (in Input) Equals(raw []byte) bool {
	var written Input
	return json.Unmarshal(raw, &written) == nil && reflect.DeepEqual(in, written)
}

// String returns a field that is a string.
func (in Input) String(name string) string {
	s, _ := in[name].(string)
	return s
}

// Bool returns a field that is true or false.
func (in Input) Bool(name string) bool { return in[name] == true }

// Count returns a field that is a whole number.
func (in Input) Count(name string) int64 {
	f, _ := in[name].(float64)
	return int64(f)
}

// Range returns a field that is a pair of numbers, and whether it is present.
func (in Input) Range(name string) (first, last int64, ok bool) {
	pair, ok := in[name].([]any)
	if !ok {
		return 0, 0, false
	}
	return int64(pair[0].(float64)), int64(pair[1].(float64)), true
}
