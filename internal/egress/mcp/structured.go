package mcp

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// A string of this many bytes or more is not shown a second time.
	longString = 200

	repeatedString = "[the same as an item above]"
)

// structured adds a result's structured content, unless its items hold the same
// data. MCP asks servers to repeat that data as text, but many give only a summary.
func (c *content) structured(data, items gjson.Result) {
	if data.Type == gjson.Null || c.repeats(data, items) {
		return
	}
	shown := map[string]bool{}
	for _, text := range slices.Concat(c.texts, c.encoded) {
		if len(text) >= longString {
			shown[text] = true
		}
	}
	c.write(string(c.scrub.jsonWith([]byte(data.Raw), func(text string) string {
		if shown[text] {
			return repeatedString
		}
		return c.scrub.text(text)
	})))
}

// repeats reports whether the items say all that the data says.
func (c *content) repeats(data, items gjson.Result) bool {
	if len(c.blocks) == 0 {
		return false
	}
	if slices.Contains(c.texts, data.Raw) {
		return true // the usual case, which needs no decoding
	}
	value := decode(data.Raw)
	if c.holds(value) {
		return true
	}
	fields, isObject := value.(map[string]any)
	if !isObject || len(fields) > 1 {
		return false
	}
	// Until 2026 the data had to be an object, so servers wrap any other value in
	// one field, and give the bare value as text.
	for _, inner := range fields {
		return c.holds(inner) || reflect.DeepEqual(inner, decode(items.Raw))
	}
	return true
}

// holds reports whether one of the texts represents the value or, for an array, whether the
// texts represent its elements in order.
func (c *content) holds(value any) bool {
	if slices.ContainsFunc(c.texts, func(text string) bool { return representsValue(text, value) }) {
		return true
	}
	elements, isArray := value.([]any)
	return isArray && len(elements) > 0 && slices.EqualFunc(c.texts, elements, representsValue)
}

// representsValue reports whether a text represents a value, verbatim or as JSON in any layout. An
// object or an array may have prose or a code fence around it.
func representsValue(text string, value any) bool {
	switch value := value.(type) {
	case nil:
		return false
	case string:
		if text == value {
			return true
		}
	case map[string]any:
		text = between(text, '{', '}')
	case []any:
		text = between(text, '[', ']')
	}
	return reflect.DeepEqual(decode(text), value)
}

// between returns the text from the first opening byte to the last closing one.
func between(text string, opening, closing byte) string {
	start := strings.IndexByte(text, opening)
	end := strings.LastIndexByte(text, closing)
	if start < 0 || end < start {
		return ""
	}
	return text[start : end+1]
}

// decode returns nil for what is not JSON.
func decode(text string) any {
	var value any
	if json.Unmarshal([]byte(text), &value) != nil {
		return nil
	}
	return value
}
