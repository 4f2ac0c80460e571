package yamlfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// A Kind says what sort of text a field holds, and so whether a # that follows
// its unquoted value could be a part of that value.
type Kind int

const (
	// Token is an id, a keyword or a number. A # after it begins a comment.
	Token Kind = iota
	// Label is a short text, such as a name. A # is ambiguous after several
	// words, or with no space after it, as in "Team #2".
	Label
	// Prose is sentences. Any # is ambiguous, since it may begin a heading too.
	Prose
)

// CheckComments refuses unquoted text that a comment may have cut. The roots are
// those that were parsed from data. kindOf gets the keys that lead to each value.
func CheckComments(data []byte, roots []*yaml.Node, kindOf func(keys []string) Kind) error {
	text, err := toUTF8(data)
	if err != nil || !slices.Contains(text, '#') {
		return err
	}
	if _, isJSON := jsonValues(text); isJSON {
		return nil
	}
	c := commentChecker{lines: sourceLines(text), kindOf: kindOf}
	for _, root := range roots {
		if err := c.walk(root, nil, nil); err != nil {
			return err
		}
	}
	return nil
}

// lineBreaks holds every character that the parser counts as a line break.
const lineBreaks = "\r\n\u0085\u2028\u2029"

var lineBreak = regexp.MustCompile("\r\n|[" + lineBreaks + "]")

// sourceLines returns text such that a node's line and column point into it.
func sourceLines(text []byte) (lines [][]rune) {
	for _, line := range lineBreak.Split(string(text), -1) {
		lines = append(lines, []rune(line))
	}
	return lines
}

// A commentChecker reads the source, because the parser gives a comment to
// whichever node is near, and drops some.
type commentChecker struct {
	lines  [][]rune
	kindOf func(keys []string) Kind
}

// walk checks a node and all below it. The key is nil for an item of a list.
func (c commentChecker) walk(node, key *yaml.Node, keys []string) error {
	switch node.Kind {
	case yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			if err := c.walk(pair[1], pair[0], append(keys, pair[0].Value)); err != nil {
				return err
			}
		}
	case yaml.SequenceNode:
		for _, item := range node.Content {
			if err := c.walk(item, nil, keys); err != nil {
				return err
			}
		}
	default:
		if len(keys) > 0 && node.Style&^yaml.TaggedStyle == 0 {
			return c.checkPlain(node, key, keys)
		}
	}
	return nil
}

// checkPlain checks a scalar that has neither quotes nor a block's indicator.
func (c commentChecker) checkPlain(node, key *yaml.Node, keys []string) error {
	kind := c.kindOf(keys)
	if kind == Token {
		return nil
	}
	isText := node.ShortTag() == "!!str" || node.Value == ""
	anyComment := isText && (kind == Prose || strings.ContainsAny(node.Value, " \n"))

	end := c.endOf(node)
	comment := c.commentAt(end)
	isTight := len(comment) > 1 && !unicode.IsSpace([]rune(comment)[1])
	if comment != "" && (anyComment || isTight && (isText || kind == Prose)) {
		return errCut(end.row, keys, comment)
	}
	if kind != Prose || !isText || key == nil {
		return nil
	}

	// A line of the text's own that begins with # is dropped whole, at its start or its end.
	rows := []int{end.row + 1}
	for row := node.Line - 2; row >= key.Line && c.commentAt(position{row, 0}) != ""; row-- {
		rows = append(rows, row)
	}
	for _, row := range rows {
		comment := c.commentAt(position{row, 0})
		if comment != "" && slices.Index(c.lines[row], '#') >= key.Column {
			return errCut(row, keys, comment)
		}
	}
	return nil
}

func errCut(row int, keys []string, comment string) error {
	return fmt.Errorf("line %d: %.80s: YAML takes %.40q for a comment, which would cut the text there; "+
		"put quotes around the whole text or write it as a block after |, and put any real comment on the line above",
		row+1, keys[len(keys)-1], comment)
}

// A position is a place in the source, counted from zero.
type position struct{ row, column int }

func (c commentChecker) rest(at position) []rune {
	if at.row < 0 || at.row >= len(c.lines) {
		return nil
	}
	line := c.lines[at.row]
	return line[min(max(at.column, 0), len(line)):]
}

// skip moves along a line for as long as its characters match.
func (c commentChecker) skip(at position, matches func(rune) bool) position {
	for _, r := range c.rest(at) {
		if !matches(r) {
			break
		}
		at.column++
	}
	return at
}

// commentAt returns the comment that is next on a line, if anything is.
func (c commentChecker) commentAt(at position) string {
	rest := c.rest(c.skip(at, isBlank))
	if len(rest) == 0 || rest[0] != '#' {
		return ""
	}
	return strings.TrimSpace(string(rest))
}

// endOf returns where a plain scalar ends. Its value differs from its source only in white
// space.
func (c commentChecker) endOf(node *yaml.Node) position {
	at := position{node.Line - 1, node.Column - 1}
	for { // an anchor or a tag may come first
		rest := c.rest(at)
		if len(rest) == 0 || rest[0] != '&' && rest[0] != '!' {
			break
		}
		at = c.skip(at, func(r rune) bool { return !isBlank(r) })
		at = c.skip(at, isBlank)
	}
	for _, want := range node.Value {
		if isBlank(want) || strings.ContainsRune(lineBreaks, want) {
			continue
		}
		at = c.skip(at, isBlank)
		for len(c.rest(at)) == 0 && at.row < len(c.lines) {
			at = c.skip(position{at.row + 1, 0}, isBlank)
		}
		at.column++
	}
	return at
}

func isBlank(r rune) bool { return r == ' ' || r == '\t' }
