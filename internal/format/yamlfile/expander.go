package yamlfile

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxExpandedBytes = 16 << 20
	maxDepth         = 100
	nodeBytes        = 160 // about what a node costs in memory
)

// An expander copies a tree with its aliases written out, within a budget:
// a few lines of aliases can stand for gigabytes, or for themselves.
type expander struct {
	lines [][]rune // the source
	size  int
	err   error // the first
}

func (e *expander) fail(n *yaml.Node, format string, args ...any) {
	if e.err == nil {
		e.err = fmt.Errorf("line %d: %s", n.Line, fmt.Sprintf(format, args...))
	}
}

func (e *expander) expand(n *yaml.Node, depth int) *yaml.Node {
	e.size += nodeBytes + len(n.Value)
	if e.size > maxExpandedBytes || depth > maxDepth {
		e.fail(n, "with its aliases written out, the file is over %d MB or %d levels deep: simplify it",
			maxExpandedBytes>>20, maxDepth)
	}
	if e.err != nil {
		return n
	}
	if n.Kind == yaml.AliasNode {
		return e.expand(n.Alias, depth+1)
	}
	if n.Kind == yaml.ScalarNode && e.hasLocalTag(n) {
		e.fail(n, "YAML takes a leading ! for a tag: put quotes around this text")
	}
	c := *n
	c.Content = make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		c.Content[i] = e.expand(child, depth+1)
	}
	if c.Kind == yaml.MappingNode && e.err == nil {
		c.Content = e.merge(c.Content)
	}
	return &c
}

// hasLocalTag looks at the source, because the parser drops a lone "!" without
// a trace, which would turn the command "! grep x" into its opposite.
func (e *expander) hasLocalTag(n *yaml.Node) bool {
	if n.Style&yaml.TaggedStyle != 0 {
		return !strings.HasPrefix(n.ShortTag(), "!!")
	}
	row, column := n.Line-1, n.Column-1
	return row >= 0 && row < len(e.lines) && column >= 0 && column < len(e.lines[row]) && e.lines[row][column] == '!'
}

// merge checks a mapping's keys and replaces "<<" with the pairs that it names.
func (e *expander) merge(content []*yaml.Node) []*yaml.Node {
	var pairs, sources []*yaml.Node
	seen := map[string]bool{}
	for pair := range slices.Chunk(content, 2) {
		switch key, value := pair[0], pair[1]; {
		case key.Kind != yaml.ScalarNode:
			e.fail(key, "a key must be text: put quotes around text that starts with {{")
		case seen[key.Value]:
			e.fail(key, "%q appears twice: remove one, or start a new item with a dash", key.Value)
		case key.ShortTag() != "!!merge":
			seen[key.Value] = true
			pairs = append(pairs, pair...)
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, value)
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			e.fail(source, "<< must name keys with values")
			break
		}
		for pair := range slices.Chunk(source.Content, 2) {
			if !seen[pair[0].Value] {
				seen[pair[0].Value] = true
				pairs = append(pairs, pair...)
			}
		}
	}
	return pairs
}
