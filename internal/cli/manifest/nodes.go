package manifest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wakeful/wakeful/internal/wire"
)

// field returns the value of a mapping's key, or nil.
func field(node *yaml.Node, key string) *yaml.Node {
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return node.Content[i+1]
		}
	}
	return nil
}

// without copies a node, leaving out the fields at the given paths. prefix is the node's own path.
func without(node *yaml.Node, prefix string, paths []string) *yaml.Node {
	if node.Kind != yaml.MappingNode {
		return node
	}
	rest := *node
	rest.Content = nil
	for pair := range slices.Chunk(node.Content, 2) {
		if path := prefix + pair[0].Value; !slices.Contains(paths, path) {
			rest.Content = append(rest.Content, pair[0], without(pair[1], path+".", paths))
		}
	}
	return &rest
}

func scalarsAt(node *yaml.Node, path []string) (found []*yaml.Node) {
	switch {
	case node == nil:
	case len(path) == 0:
		if node.Kind == yaml.ScalarNode && node.ShortTag() != "!!null" {
			found = append(found, node)
		}
	case path[0] != "*":
		return scalarsAt(field(node, path[0]), path[1:])
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			found = append(found, scalarsAt(item, path[1:])...)
		}
	}
	return found
}

// encode writes a tree as JSON, with some scalars replaced. It keeps the order of
// keys, which a model reads in a tool's schema.
func encode(root *yaml.Node, replaced map[*yaml.Node]string) (out []byte) {
	var write func(*yaml.Node)
	write = func(node *yaml.Node) {
		if text, ok := replaced[node]; ok {
			out = append(out, wire.JSON(text)...)
			return
		} else if node.Kind == yaml.ScalarNode {
			out = append(out, scalar(node)...)
			return
		}
		isMapping, brackets := node.Kind == yaml.MappingNode, "[]"
		if isMapping {
			brackets = "{}"
		}
		out = append(out, brackets[0])
		for i, child := range node.Content {
			isKey := isMapping && i%2 == 0
			if i > 0 && (isKey || !isMapping) {
				out = append(out, ',')
			}
			if isKey {
				out = append(append(out, wire.JSON(child.Value)...), ':')
			} else {
				write(child)
			}
		}
		out = append(out, brackets[1])
	}
	write(root)
	return out
}

// scalar takes only JSON's spellings for numbers, so that 010 is never read as 8.
func scalar(node *yaml.Node) []byte {
	switch tag, lower := node.ShortTag(), strings.ToLower(node.Value); {
	case tag == "!!null":
		return []byte("null")
	case tag == "!!bool" && (lower == "true" || lower == "false"):
		return []byte(lower)
	case (tag == "!!int" || tag == "!!float") && strings.IndexAny(lower, "-0123456789") == 0 && json.Valid([]byte(lower)):
		return []byte(node.Value)
	}
	return wire.JSON(node.Value)
}

// switches are the words that older YAML reads as true or false.
var switches = map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}

// whole matches an integer that is quoted, or written as a float such as 3.0.
var whole = regexp.MustCompile(`^(0|[1-9]\d*)(\.0)?$`)

// retype converts a scalar to the type that a validation error asks for, if that is
// unambiguous: 1.10 is a string when it is a name, and yes is true when it is a switch. It
// reports whether it converted the scalar.
func retype(node *yaml.Node, refusal string) bool {
	if node.Kind != yaml.ScalarNode {
		return false
	}
	switch tag, meant := node.ShortTag(), switches[strings.ToLower(node.Value)]; {
	case strings.Contains(refusal, ": must be a string, not ") && tag != "!!str" && tag != "!!null":
		node.Tag = "!!str"
	case strings.Contains(refusal, ": must be true or false, not ") && meant != "" && node.Style == 0:
		node.Tag = "!!bool"
		node.Value = meant
	case strings.Contains(refusal, ": must be a whole number") && tag != "!!int" && whole.MatchString(node.Value):
		node.Tag, node.Value, node.Style = "!!int", whole.FindStringSubmatch(node.Value)[1], 0
	default:
		return false
	}
	return true
}

// locate follows the field path at the start of an error, as far as that path exists in the tree.
func locate(node *yaml.Node, line int, refusal string) (int, *yaml.Node) {
	after := func(step string) (string, bool) {
		rest, ok := strings.CutPrefix(refusal, step)
		return rest, ok && strings.IndexAny(rest, ":.[") == 0
	}
	if node.Kind == yaml.SequenceNode {
		for i, item := range node.Content {
			if rest, ok := after(fmt.Sprintf("[%d]", i)); ok {
				return locate(item, item.Line, rest)
			}
		}
		return line, node
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, quoted := pair[0], wire.Quote(pair[0].Value)
		if strings.HasPrefix(strings.TrimPrefix(refusal, ": "), "unknown field "+quoted) {
			return key.Line, node
		}
		for _, step := range []string{key.Value, "." + key.Value, "[" + quoted + "]"} {
			if rest, ok := after(step); ok {
				return locate(pair[1], key.Line, rest)
			}
		}
	}
	return line, node
}
