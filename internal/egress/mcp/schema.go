package mcp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/wire"
)

const (
	maxSchema = 256 << 10
	maxDepth  = wire.MaxDepth
)

var (
	propertyName = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)

	errLargeSchema = fmt.Errorf("its input schema is larger than %d KiB", maxSchema>>10)
	errDeepSchema  = fmt.Errorf("its input schema is nested more than %d deep", maxDepth)
	errNotObject   = errors.New("its input schema does not describe an object")
	errTangled     = errors.New("its input schema refers to itself at the top level, or to the same parts too often")
	errBadRef      = errors.New("its input schema has a $ref at the top level that is not a path within it")
)

// adaptSchema turns compact JSON into an input schema that the Messages API
// accepts: valid under draft 2020-12, of type object, with plain property
// names, and with no $ref, oneOf, anyOf or allOf at the top level.
func adaptSchema(raw []byte) (json.RawMessage, error) {
	text := string(raw)
	if text == "" || text == "null" || text == "true" {
		text = "{}"
	}
	if wire.TooDeep(raw) { // so that parse never recurses too deep
		return nil, errDeepSchema
	}
	root := literal(text)
	if !root.isObject() {
		return nil, errNotObject
	}
	f := flattener{targets: map[string]*node{}, budget: 16 * len(text)}
	f.findRefs(root, root)
	modernize(root)
	flat, err := f.flatten(root, 0)
	if err != nil {
		return nil, err
	}
	flat.set("type", stringNode("object"))
	moveInvalidNames(flat)
	f.repairRefs(flat, root)
	// Modernize again: a $ref may have pointed at something that is not a schema, which
	// flattening then changed.
	adapted := modernize(flat).append(nil)
	if len(adapted) > maxSchema {
		return nil, errLargeSchema
	}
	return adapted, nil
}

// A flattener merges the parts of a schema's top level into one object.
type flattener struct {
	refs    []*node          // objects with a $ref
	targets map[string]*node // where each $ref led before anything moved
	budget  int              // bytes that it may still visit, since references multiply
}

func (f *flattener) findRefs(root, n *node) {
	if ref := n.get("$ref").str(); ref != "" {
		f.refs = append(f.refs, n)
		f.targets[ref] = root.resolve(ref)
	}
	for keyword, value := range n.each {
		switch keyword {
		case "const", "enum", "default", "examples": // data, not schemas
		case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
			for _, schema := range value.each {
				f.findRefs(root, schema)
			}
		default:
			f.findRefs(root, value)
		}
	}
	for _, item := range n.items {
		f.findRefs(root, item)
	}
}

// repairRefs repairs the references whose targets have moved or been removed, by putting those
// targets in $defs.
func (f *flattener) repairRefs(flat, root *node) {
	moved := map[*node]string{}
	next := 0
	for _, n := range f.refs {
		ref := n.get("$ref").str()
		target := f.targets[ref]
		if !target.isSchema() || target == root || target == flat.resolve(ref) {
			continue
		}
		for defs := flat.object("$defs"); moved[target] == ""; {
			next++
			if name := fmt.Sprint("part", next); defs.get(name) == nil {
				defs.set(name, target)
				moved[target] = "#/$defs/" + name
			}
		}
		n.set("$ref", stringNode(moved[target]))
	}
}

// flatten returns a new object, whose own maps of schemas may be changed.
func (f *flattener) flatten(schema *node, level int) (*node, error) {
	f.budget -= len(schema.value.Raw)
	if f.budget < 0 || level > maxDepth {
		return nil, errTangled
	}
	if !allowsObject(schema) {
		return nil, errNotObject
	}
	parts := []*node{schema}
	all := schema.get("allOf").list()
	if ref := schema.get("$ref"); ref != nil {
		target := f.targets[ref.str()]
		if !target.isSchema() {
			return nil, errBadRef
		}
		all = append([]*node{modernize(target)}, all...)
	}
	for _, part := range all {
		flat, err := f.flatten(part, level+1)
		if err != nil {
			return nil, err
		}
		parts = append(parts, flat)
	}
	for _, keyword := range []string{"oneOf", "anyOf"} {
		if forms := schema.get(keyword); forms != nil {
			flat, err := f.union(forms.items, level+1)
			if err != nil {
				return nil, err
			}
			parts = append(parts, flat)
		}
	}
	return intersect(parts), nil
}

func allowsObject(schema *node) bool {
	isObject := func(t *node) bool { return t.str() == "object" }
	t := schema.get("type")
	return schema.value.Raw != "false" && (t == nil || isObject(t) || slices.ContainsFunc(t.items, isObject))
}

// intersect merges schemas that must all hold.
func intersect(parts []*node) *node {
	flat := objectOf("type", stringNode("object"))
	var required, descriptions []*node
	for i, part := range parts {
		required = append(required, part.get("required").list()...)
		for keyword, value := range part.each {
			switch keyword {
			case "$ref", "allOf", "oneOf", "anyOf":
			case "description":
				descriptions = append(descriptions, value)
				flat.set(keyword, value)
			case "$defs", "patternProperties":
				for name, schema := range value.each {
					merged := flat.object(keyword)
					merged.set(name, cmp.Or(merged.get(name), schema))
				}
			default:
				if flat.get(keyword) == nil && (i == 0 || !strings.HasPrefix(keyword, "$")) {
					flat.set(keyword, value)
				}
			}
		}
	}
	if len(descriptions) > 1 {
		flat.set("description", stringNode(join(distinct(descriptions), "\n")))
	}
	flat.set("properties", mergeProperties(parts, "allOf"))
	if required != nil {
		flat.set("required", arrayOf(distinct(required)...))
	}
	return flat
}

// union merges schemas of which one must hold. It allows the properties of
// each, requires what all require, and describes the forms in words.
func (f *flattener) union(schemas []*node, level int) (*node, error) {
	var forms, outlines []*node
	needed := map[string]int{}
	for _, schema := range schemas {
		form, err := f.flatten(schema, level)
		if errors.Is(err, errNotObject) {
			continue // such as null
		} else if err != nil {
			return nil, err
		}
		forms = append(forms, form)
		outlines = append(outlines, stringNode(outline(form)))
		for _, name := range form.get("required").list() {
			needed[name.str()]++
		}
	}
	if len(forms) == 0 {
		return nil, errNotObject
	} else if len(forms) == 1 {
		return forms[0], nil
	}
	flat := objectOf("properties", mergeProperties(forms, "anyOf"))
	optional := func(name *node) bool { return needed[name.str()] < len(forms) }
	if required := slices.DeleteFunc(forms[0].get("required").list(), optional); len(required) > 0 {
		flat.set("required", arrayOf(required...))
	}
	flat.set("description", stringNode("The input takes one of these forms:\n"+join(outlines, "\n")))
	return flat, nil
}

// outline sums a form up, as in `- kind = "file", path, mode (optional): Reads a file`.
func outline(form *node) string {
	required := map[string]bool{}
	names := literal("{}")
	for name, property := range form.get("properties").each {
		names.set(name, property)
	}
	for _, name := range form.get("required").list() {
		required[name.str()] = true
		names.object(name.str())
	}
	var words []string
	for name, property := range names.each {
		word := name
		if values := property.get("enum").list(); len(values) == 1 {
			word += " = " + values[0].String()
		} else if value := property.get("const"); value != nil {
			word += " = " + value.String()
		}
		if !required[name] {
			word += " (optional)"
		}
		words = append(words, word)
	}
	text := "- " + cmp.Or(strings.Join(words, ", "), "nothing")
	if description := form.get("description").str(); description != "" {
		text += ": " + description
	}
	return text
}

// mergeProperties joins with keyword the schemas that differ for one name.
func mergeProperties(parts []*node, keyword string) *node {
	merged := literal("{}")
	for _, part := range parts {
		for name, schema := range part.get("properties").each {
			merged.set(name, arrayOf(append(merged.get(name).list(), schema)...))
		}
	}
	for name, all := range merged.each {
		if schemas := distinct(all.items); len(schemas) == 1 {
			merged.set(name, schemas[0])
		} else {
			merged.set(name, objectOf(keyword, arrayOf(schemas...)))
		}
	}
	return merged
}

// moveInvalidNames restates as patterns the properties whose names the API
// refuses, such as $top or filter[id]. The schema means the same.
func moveInvalidNames(flat *node) {
	properties := flat.get("properties")
	for name, schema := range properties.each {
		if !propertyName.MatchString(name) {
			properties.set(name, nil)
			flat.object("patternProperties").set("^"+regexp.QuoteMeta(name)+"$", schema)
		}
	}
}

func join(texts []*node, separator string) string {
	var parts []string
	for _, text := range texts {
		parts = append(parts, text.str())
	}
	return strings.Join(parts, separator)
}
