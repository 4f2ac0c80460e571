package mcp

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// A node is a JSON value that keeps the order of fields and the digits of
// numbers. Its methods that only read take nil as a missing value.
type node struct {
	value  gjson.Result // as it was parsed; for an object or array, only the kind stays up to date
	keys   []string
	fields map[string]*node
	items  []*node
}

func literal(raw string) *node { return parse(gjson.Parse(raw)) }

func stringNode(text string) *node { return literal(string(appendString(nil, text))) }

func arrayOf(items ...*node) *node {
	n := literal("[]")
	n.items = items
	return n
}

func objectOf(key string, value *node) *node {
	n := literal("{}")
	n.set(key, value)
	return n
}

func parse(value gjson.Result) *node {
	n := &node{value: value}
	switch {
	case value.IsObject():
		n.fields = map[string]*node{}
		for key, field := range value.ForEach {
			n.set(key.Str, parse(field))
		}
	case value.IsArray():
		for _, item := range value.ForEach {
			n.items = append(n.items, parse(item))
		}
	}
	return n
}

func (n *node) isObject() bool { return n != nil && n.fields != nil }
func (n *node) isArray() bool  { return n != nil && n.value.IsArray() }
func (n *node) isBool() bool   { return n != nil && n.value.IsBool() }
func (n *node) isSchema() bool { return n.isObject() || n.isBool() }

func (n *node) is(kind gjson.Type) bool { return n != nil && n.value.Type == kind }

func (n *node) str() string {
	if n == nil {
		return ""
	}
	return n.value.Str
}

func (n *node) list() []*node {
	if n == nil {
		return nil
	}
	return n.items
}

func (n *node) get(key string) *node {
	if n == nil {
		return nil
	}
	return n.fields[key]
}

// each yields the fields of an object in order. The loop may set them.
func (n *node) each(yield func(string, *node) bool) {
	if n == nil {
		return
	}
	for _, key := range n.keys {
		if value := n.fields[key]; value != nil && !yield(key, value) {
			return
		}
	}
}

// set replaces or adds a field, or with nil removes it.
func (n *node) set(key string, value *node) {
	if _, known := n.fields[key]; !known {
		n.keys = append(n.keys, key)
	}
	n.fields[key] = value
}

// object returns the object in a field, which it adds if need be.
func (n *node) object(key string) *node {
	if n.get(key) == nil {
		n.set(key, literal("{}"))
	}
	return n.get(key)
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

// resolve follows a reference within n, such as #/$defs/a.
func (n *node) resolve(ref string) *node {
	pointer, err := url.PathUnescape(ref)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		return nil
	}
	for _, step := range steps[1:] {
		if i, err := strconv.Atoi(step); err == nil && 0 <= i && i < len(n.list()) {
			n = n.items[i]
		} else {
			n = n.get(unescapePointer.Replace(step))
		}
	}
	return n
}

func (n *node) String() string { return string(n.append(nil)) }

// append encodes n. It stops early once out is too large for a schema, since a shared node is
// written once for each path that reaches it.
func (n *node) append(out []byte) []byte {
	switch {
	case len(out) > maxSchema:
		return out
	case n.isObject():
		out = append(out, '{')
		for key, value := range n.each {
			out = append(value.append(append(appendString(out, key), ':')), ',')
		}
		return closeWith(out, '}')
	case n.isArray():
		out = append(out, '[')
		for _, item := range n.items {
			out = append(item.append(out), ',')
		}
		return closeWith(out, ']')
	}
	return append(out, n.value.Raw...)
}

func closeWith(out []byte, bracket byte) []byte {
	if out[len(out)-1] == ',' {
		out = out[:len(out)-1]
	}
	return append(out, bracket)
}

// distinct returns nodes without those that repeat an earlier one.
func distinct(nodes []*node) []*node {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool {
		text := n.String()
		defer func() { seen[text] = true }()
		return seen[text]
	})
}
