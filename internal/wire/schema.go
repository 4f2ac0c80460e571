package wire

import (
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"
)

var (
	propertyName = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)
	schemaTypes  = []string{"object", "array", "string", "number", "integer", "boolean", "null"}
)

// checkSchema refuses now what a model service would refuse at every request. It uses no
// JSON Schema library, whose start-up cost every sandbox would pay.
func checkSchema(schema gjson.Result) error {
	if schema.Get("type").Str != "object" {
		return Invalid("type", `must be "object"`)
	}
	return eachField(schema, func(keyword string, v gjson.Result) error {
		switch {
		case keyword == "oneOf" || keyword == "anyOf" || keyword == "allOf":
			return Invalid("", "models do not take this at the top level; move it inside a property")
		case (keyword == "properties" || keyword == "required") && v.Type == gjson.Null:
			return nil
		case keyword == "properties" && v.IsObject():
			for name := range v.ForEach {
				if !propertyName.MatchString(name.Str) {
					return Invalid("", "a name must be 1 to 64 letters, digits, underscores, dots or hyphens, not %s", Quote(name.Str))
				}
			}
		}
		return checkKeyword(keyword, v)
	})
}

func checkSubschema(v gjson.Result) error {
	if v.IsBool() {
		return nil
	}
	return eachField(v, checkKeyword)
}

// checkKeyword checks a value as draft 2020-12 does, which allows any keyword
// that it does not know.
func checkKeyword(keyword string, v gjson.Result) error {
	switch keyword {
	case "type":
		unknown := func(t gjson.Result) bool { return !slices.Contains(schemaTypes, t.Str) }
		names := v.Array()
		return must(len(names) > 0 && distinctStrings(names) && !slices.ContainsFunc(names, unknown),
			"object, array, string, number, integer, boolean or null, or an array of these")
	case "items", "contains", "additionalProperties", "propertyNames", "if", "then", "else", "not",
		"unevaluatedItems", "unevaluatedProperties", "contentSchema":
		return checkSubschema(v)
	case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
		return eachField(v, func(_ string, v gjson.Result) error { return checkSubschema(v) })
	case "allOf", "anyOf", "oneOf", "prefixItems":
		schemas := v.Array()
		for i, item := range schemas {
			if err := checkSubschema(item); err != nil && v.IsArray() {
				return Within(fmt.Sprintf("[%d]", i), err)
			}
		}
		return must(v.IsArray() && len(schemas) > 0, "an array of at least one schema")
	case "required":
		return must(v.IsArray() && distinctStrings(v.Array()), "an array of strings, each given once")
	case "dependentRequired":
		return eachField(v, func(_ string, v gjson.Result) error { return checkKeyword("required", v) })
	case "enum", "examples":
		return must(v.IsArray(), "an array")
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		return must(v.Type == gjson.Number, "a number")
	case "multipleOf":
		return must(v.Num > 0, "a number above 0")
	case "minLength", "maxLength", "minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties":
		return must(v.Type == gjson.Number && v.Num >= 0 && v.Num == math.Trunc(v.Num), "a whole number, 0 or more")
	case "uniqueItems", "deprecated", "readOnly", "writeOnly":
		return must(v.IsBool(), "true or false")
	case "title", "description", "pattern", "format", "contentEncoding", "contentMediaType",
		"$id", "$schema", "$ref", "$anchor", "$dynamicRef", "$dynamicAnchor", "$comment":
		return must(v.Type == gjson.String, "a string")
	}
	return nil
}

func eachField(object gjson.Result, check func(name string, v gjson.Result) error) error {
	if !object.IsObject() {
		return mismatch("an object", object)
	}
	for name, v := range object.ForEach {
		if err := check(name.Str, v); err != nil {
			return Within(name.Str, err)
		}
	}
	return nil
}

func distinctStrings(values []gjson.Result) bool {
	seen := map[string]bool{}
	for _, v := range values {
		if v.Type != gjson.String || seen[v.Str] {
			return false
		}
		seen[v.Str] = true
	}
	return true
}

func must(ok bool, be string) error {
	if ok {
		return nil
	}
	return Invalid("", "must be %s", be)
}
