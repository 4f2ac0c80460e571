package toolspec

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Coerce gives each field of an input the type that the JSON Schema asks for,
// where the value has one clear meaning in that type. It leaves everything else
// as it is, for the tool's own check to refuse.
func Coerce(schema, input json.RawMessage) json.RawMessage {
	if !json.Valid(input) {
		return input
	}
	object := gjson.ParseBytes(input)
	if !object.IsObject() {
		return input
	}
	properties := gjson.GetBytes(schema, "properties").Map()
	var fields []string
	for key, value := range object.ForEach {
		fields = append(fields, key.Raw+":"+coerce(value, properties[key.Str]))
	}
	return json.RawMessage("{" + strings.Join(fields, ",") + "}")
}

// coerce returns the JSON of a value in the type of its schema, if it can.
func coerce(value, schema gjson.Result) string {
	switch wanted := schema.Get("type").Str; {
	case wanted == "string" && value.Type == gjson.Number:
		return strconv.Quote(value.Raw)
	case wanted == "array":
		return coerceList(value, schema.Get("items"))
	case wanted == "integer", wanted == "boolean":
		return unquote(value).Raw
	}
	return value.Raw
}

func coerceList(value, itemSchema gjson.Result) string {
	list := unquote(value)
	if list.Type == gjson.Null {
		return list.Raw
	}
	if !list.IsArray() {
		if value.Type == gjson.String && itemSchema.Get("type").Str == "string" {
			return "[" + value.Raw + "]"
		}
		return value.Raw
	}
	var items []string
	for _, item := range list.Array() {
		items = append(items, coerce(item, itemSchema))
	}
	return "[" + strings.Join(items, ",") + "]"
}

// unquote parses a string that holds a JSON value, or Python's True, False or None. An empty
// string is null, since some models fill in every field.
func unquote(value gjson.Result) gjson.Result {
	if value.Type != gjson.String {
		return value
	}
	text := strings.TrimSpace(value.Str)
	switch lower := strings.ToLower(text); {
	case lower == "true", lower == "false":
		return gjson.Parse(lower)
	case lower == "", lower == "none":
		return gjson.Parse("null")
	case json.Valid([]byte(text)):
		return gjson.Parse(text)
	}
	return value
}
