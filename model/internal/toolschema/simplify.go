package toolschema

import (
	"slices"

	"github.com/tidwall/gjson"
)

// maxInlined bounds the bytes that references add to one schema, since a few
// that name each other can double it at each step.
const maxInlined = 256 << 10

// lookupCost is the least that a reference counts as, since each one scans the schema.
const lookupCost = 128

var (
	plainTypes = []string{"string", "number", "integer", "boolean", "array", "object"}

	// unneeded holds the keywords that are not worth a place in a description.
	unneeded = []string{"$defs", "definitions", "$id", "$comment", "title", "type"}
)

// A simplifier rewrites one tool's mended schema.
type simplifier struct {
	root     gjson.Result
	inlining map[string]bool // the references that lead to the current schema
	inlined  int             // bytes
}

// simplify returns a schema with one type or one anyOf, and no references. It modifies its
// argument, which must not be used again.
func (s *simplifier) simplify(schema *object, depth int) *object {
	if depth > maxDepth {
		return objectOf(gjson.Parse(`{"type":"object"}`))
	}
	if schema.has("$ref") {
		return s.inline(schema, depth)
	}
	if parts := toMerge(schema.take("allOf")); len(parts) > 0 {
		for _, part := range parts {
			schema.merge(objectOf(part))
		}
		return s.simplify(schema, depth+1)
	}
	if choices := s.choices(schema); len(choices) > 0 {
		var simplified []string
		for _, choice := range choices {
			simplified = append(simplified, s.simplify(choice, depth+1).String())
		}
		if len(simplified) == 1 {
			return objectOf(gjson.Parse(simplified[0]))
		}
		// Gemini takes no other keyword beside this one.
		return objectOf(gjson.Parse(`{"anyOf":` + list(simplified) + `}`))
	}
	return s.single(schema, depth)
}

// inline puts what a schema refers to in its place. A recursive reference becomes
// any object.
func (s *simplifier) inline(schema *object, depth int) *object {
	ref := schema.take("$ref").Str
	var target gjson.Result
	if !s.inlining[ref] && s.inlined <= maxInlined {
		target = resolve(s.root, ref)
		s.inlined += max(len(target.Raw), lookupCost)
	}
	if !target.IsObject() {
		schema.set("type", `"object"`)
		return s.simplify(schema, depth+1)
	}
	s.inlining[ref] = true
	defer delete(s.inlining, ref)
	schema.merge(objectOf(target))
	return s.simplify(schema, depth+1)
}

// choices takes a schema's alternatives out of it, except null. Each of them gets what remains
// of the schema.
func (s *simplifier) choices(schema *object) (choices []*object) {
	for _, branch := range slices.Concat(schema.take("anyOf").Array(), schema.take("oneOf").Array()) {
		if branch.Get("type").Str != "null" {
			choices = append(choices, objectOf(branch))
		}
	}
	if choices == nil && schema.get("type").IsArray() {
		for _, name := range schema.take("type").Array() {
			if name.Str != "null" {
				choices = append(choices, objectOf(gjson.Parse(`{"type":`+quote(name.Str)+`}`)))
			}
		}
	}
	shared := len(schema.String())
	for i, choice := range choices {
		if i > 0 {
			s.inlined += shared // copies multiply as references do
		}
		if s.inlined <= maxInlined || i == 0 {
			choice.merge(schema)
		}
	}
	return choices
}

// single simplifies a schema that has no alternatives.
func (s *simplifier) single(schema *object, depth int) *object {
	if schema.has("const") {
		schema.set("enum", "["+schema.take("const").Raw+"]")
	}
	kind := typeOf(schema)
	simple := newObject()
	simple.set("type", quote(kind))
	if text := schema.take("description").Str; text != "" {
		simple.set("description", quote(text))
	}
	properties, required, items := schema.take("properties"), schema.take("required"), schema.take("items")
	switch kind {
	case "object":
		s.addProperties(simple, objectOf(properties), required, depth)
	case "array":
		if tuple := schema.get("prefixItems"); tuple.IsArray() && len(objectOf(items).keys) == 0 {
			items = gjson.Parse(`{"anyOf":` + tuple.Raw + `}`)
		}
		simple.set("items", s.simplify(objectOf(items), depth+1).String())
	case "string":
		values := schema.get("enum").Array()
		if len(values) > 0 && !slices.ContainsFunc(values, func(v gjson.Result) bool { return v.Str == "" }) {
			simple.set("enum", schema.take("enum").Raw)
		}
	}
	for _, keyword := range unneeded {
		schema.take(keyword)
	}
	simple.note(schema)
	return simple
}

func (s *simplifier) addProperties(simple, properties *object, required gjson.Result, depth int) {
	if len(properties.keys) == 0 {
		return
	}
	for _, name := range properties.keys {
		properties.set(name, s.simplify(objectOf(properties.get(name)), depth+1).String())
	}
	simple.set("properties", properties.String())
	var names []string
	for _, name := range required.Array() {
		if properties.has(name.Str) {
			names = append(names, quote(name.Str))
		}
	}
	if names != nil {
		simple.set("required", list(names))
	}
}

// typeOf returns the type that a schema names or implies. A schema that allows anything must
// still be given a type, and a string can express the most.
func typeOf(schema *object) string {
	example := schema.get("enum").Get("0")
	switch named := schema.get("type").Str; {
	case slices.Contains(plainTypes, named):
		return named
	case schema.has("properties"):
		return "object"
	case schema.has("items"):
		return "array"
	case example.Type == gjson.Number:
		return "number"
	case example.IsBool():
		return "boolean"
	}
	return "string"
}
