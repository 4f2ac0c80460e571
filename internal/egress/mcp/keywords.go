package mcp

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

var (
	schemaTypes = []string{"object", "array", "string", "number", "integer", "boolean", "null"}
	anchorName  = regexp.MustCompile(`^[A-Za-z_][-A-Za-z0-9._]*$`)
)

// modernize makes a schema valid under draft 2020-12, which the Messages API
// checks. It translates the keywords of older drafts and removes those with a
// bad value. That can only allow more, and the server still checks its input.
func modernize(schema *node) *node {
	if !schema.isSchema() {
		return literal("{}")
	}
	if schema.isObject() {
		translate(schema)
		for keyword, value := range schema.each {
			if !repairKeyword(keyword, value) {
				schema.set(keyword, nil)
			}
		}
	}
	return schema
}

func translate(schema *node) {
	schema.set("$schema", nil)
	if items := schema.get("items"); items.isArray() {
		schema.set("prefixItems", items)
		schema.set("items", schema.get("additionalItems"))
		schema.set("additionalItems", nil)
	}
	for _, bound := range [][2]string{{"exclusiveMinimum", "minimum"}, {"exclusiveMaximum", "maximum"}} {
		if schema.get(bound[0]).is(gjson.True) {
			schema.set(bound[0], schema.get(bound[1]))
			schema.set(bound[1], nil)
		}
	}
	for name, property := range schema.get("properties").each {
		if property.get("required").is(gjson.True) {
			if !schema.get("required").isArray() {
				schema.set("required", arrayOf())
			}
			required := schema.get("required")
			required.items = append(required.items, stringNode(name))
		}
	}
}

// repairKeyword repairs a keyword's value in place, and reports whether it is now valid.
func repairKeyword(keyword string, v *node) bool {
	switch keyword {
	case "items", "contains", "additionalProperties", "propertyNames", "if", "then", "else", "not",
		"unevaluatedItems", "unevaluatedProperties", "contentSchema":
		return modernize(v) == v
	case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
		for name, schema := range v.each {
			v.set(name, modernize(schema))
		}
		return v.isObject()
	case "allOf", "anyOf", "oneOf", "prefixItems":
		for i, schema := range v.items {
			v.items[i] = modernize(schema)
		}
		return len(v.items) > 0
	case "dependencies", "dependentRequired":
		for name, needs := range v.each {
			if !repairKeyword("required", needs) && (keyword == "dependentRequired" || modernize(needs) != needs) {
				v.set(name, nil)
			}
		}
		return v.isObject()
	case "required":
		v.items = distinct(slices.DeleteFunc(v.items, func(name *node) bool { return !name.is(gjson.String) }))
		return v.isArray()
	case "type":
		v.items = distinct(v.items)
		unknown := func(t *node) bool { return !slices.Contains(schemaTypes, t.str()) }
		return !unknown(v) || len(v.items) > 0 && !slices.ContainsFunc(v.items, unknown)
	}
	return valid(keyword, v)
}

func valid(keyword string, v *node) bool {
	number := v.value.Num
	isNumber := v.is(gjson.Number) && !math.IsInf(number, 0)
	switch keyword {
	case "enum", "examples":
		return v.isArray()
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		return isNumber
	case "multipleOf":
		return isNumber && number > 0
	case "minLength", "maxLength", "minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties":
		return isNumber && number >= 0 && number == math.Trunc(number)
	case "uniqueItems", "deprecated", "readOnly", "writeOnly":
		return v.isBool()
	case "title", "description", "pattern", "format", "contentEncoding", "contentMediaType", "$ref", "$dynamicRef", "$comment":
		return v.is(gjson.String)
	case "$id":
		return v.is(gjson.String) && !strings.Contains(v.str(), "#")
	case "$anchor", "$dynamicAnchor":
		return anchorName.MatchString(v.str())
	case "$vocabulary", "$recursiveAnchor", "$recursiveRef":
		return false
	}
	return true
}
