package toolschema

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// The keywords that hold schemas: by name, and in a list.
var (
	schemaMaps  = []string{"properties", "$defs", "definitions", "patternProperties"}
	schemaLists = []string{"anyOf", "oneOf", "allOf", "prefixItems"}
)

// flattenRoot makes a schema one plain object, as OpenAI and Anthropic demand. It
// offers the properties of every alternative, and describes how they combine.
func flattenRoot(root gjson.Result) *object {
	schema := objectOf(root)
	schema.merge(objectOf(resolve(root, schema.take("$ref").Str)))
	removed := newObject()
	for _, keyword := range []string{"allOf", "anyOf", "oneOf", "not", "enum"} {
		value := schema.take(keyword)
		if !value.Exists() {
			continue
		}
		removed.set(keyword, value.Raw)
		if !value.IsArray() {
			continue
		}
		for _, branch := range toMerge(value) {
			if target := resolve(root, objectOf(branch).get("$ref").Str); target.Exists() {
				branch = target
			}
			if properties := branch.Get("properties"); properties.IsObject() {
				offered := newObject()
				offered.set("properties", properties.Raw)
				schema.merge(offered)
			}
		}
	}
	schema.set("type", `"object"`)
	schema.note(removed)
	return schema
}

// resolve follows a reference within root. It finds nothing for any other reference.
func resolve(root gjson.Result, ref string) gjson.Result {
	pointer, isLocal := strings.CutPrefix(ref, "#/")
	if !isLocal {
		return gjson.Result{}
	}
	unescape := strings.NewReplacer("~1", "/", "~0", "~")
	for step := range strings.SplitSeq(pointer, "/") {
		root = root.Get(gjson.Escape(unescape.Replace(step)))
	}
	return root
}

// mend rewrites schema and those within it. The schema `true` becomes `{}` by way
// of [objectOf].
func mend(schema *object, depth int) *object {
	if depth > maxDepth {
		return newObject()
	}
	inner := func(value gjson.Result) string { return mend(objectOf(value), depth+1).String() }
	mendOldDrafts(schema)
	for _, keyword := range schemaMaps {
		if !schema.has(keyword) {
			continue
		}
		members := objectOf(schema.get(keyword))
		for _, name := range members.keys {
			members.set(name, inner(members.get(name)))
		}
		schema.set(keyword, members.String())
	}
	for _, keyword := range schemaLists {
		var members []string
		for _, member := range schema.get(keyword).Array() {
			members = append(members, inner(member))
		}
		if members != nil {
			schema.set(keyword, list(members))
		}
	}
	if schema.has("items") || slices.Contains(typesOf(schema), "array") {
		schema.set("items", inner(schema.get("items")))
	}
	if more := schema.get("additionalProperties"); more.IsObject() {
		schema.set("additionalProperties", inner(more))
	}
	return schema
}

// mendOldDrafts rewrites the forms that JSON Schema 2020-12 no longer has.
func mendOldDrafts(schema *object) {
	schema.take("$schema")
	if schema.has("required") && !schema.get("required").IsArray() {
		schema.take("required")
	}
	if schema.get("items").IsArray() {
		if tuple := schema.take("items"); len(tuple.Array()) > 0 {
			schema.set("prefixItems", tuple.Raw)
		}
	}
	for _, side := range []string{"Minimum", "Maximum"} {
		flag, bound := "exclusive"+side, strings.ToLower(side)
		if !schema.get(flag).IsBool() {
			continue
		}
		isExclusive := schema.take(flag).Bool()
		if isExclusive && schema.has(bound) {
			schema.set(flag, schema.take(bound).Raw)
		}
	}
}

func typesOf(schema *object) (types []string) {
	for _, name := range schema.get("type").Array() {
		types = append(types, name.Str)
	}
	return types
}
