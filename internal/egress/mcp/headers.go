package mcp

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"
)

// A headerParam is what a schema says of arguments that a stateless server also
// wants in HTTP headers, so that a proxy can route by them.
type headerParam struct {
	Type       any                    `json:"type"`
	Header     any                    `json:"x-mcp-header"`
	Properties map[string]headerParam `json:"properties"`
}

// headerParamsIn reads a tool's input schema, and reports whether its annotations are valid.
func headerParamsIn(schema string) (root headerParam, valid bool) {
	if len(schema) > maxSchema || !strings.Contains(schema, `"x-mcp-header"`) {
		return root, true
	}
	_ = json.Unmarshal([]byte(schema), &root) // it skips the parts that have another shape
	root.Header = nil                         // only properties may have one
	return root, root.check(map[string]bool{})
}

// check reports whether each annotation has a name of its own and a simple type. It removes
// the properties that have no annotation in or below them.
func (p headerParam) check(taken map[string]bool) bool {
	for _, property := range p.Properties {
		if property.Header != nil {
			name, _ := property.Header.(string)
			kind, _ := property.Type.(string)
			simple := kind == "string" || kind == "integer" || kind == "boolean"
			if !simple || !httpguts.ValidHeaderFieldName(name) || taken[strings.ToLower(name)] {
				return false
			}
			taken[strings.ToLower(name)] = true
		}
		if !property.check(taken) {
			return false
		}
	}
	maps.DeleteFunc(p.Properties, func(_ string, p headerParam) bool { return p.Header == nil && len(p.Properties) == 0 })
	return true
}

// setHeaders copies the annotated arguments to header.
func (p headerParam) setHeaders(header http.Header, argument gjson.Result) {
	if name, ok := p.Header.(string); ok {
		if value, simple := headerValue(argument); simple {
			header.Set("Mcp-Param-"+name, value)
		}
	}
	if len(p.Properties) == 0 || !argument.IsObject() {
		return
	}
	for name, value := range argument.ForEach {
		p.Properties[name.Str].setHeaders(header, value)
	}
}

func headerValue(argument gjson.Result) (value string, simple bool) {
	const prefix, suffix = "=?base64?", "?="
	switch argument.Type {
	case gjson.True, gjson.False:
		return argument.Raw, true
	case gjson.Number:
		n := int64(argument.Num)
		return strconv.FormatInt(n, 10), float64(n) == argument.Num && -1<<53 < n && n < 1<<53
	case gjson.String:
		s := argument.Str
		unprintable := strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
		if unprintable || strings.TrimSpace(s) != s || strings.HasPrefix(s, prefix) && strings.HasSuffix(s, suffix) {
			s = prefix + base64.StdEncoding.EncodeToString([]byte(s)) + suffix
		}
		return s, true
	default:
		return "", false
	}
}
