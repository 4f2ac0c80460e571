package settings

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/internal/brain/modelid"
	"github.com/wakeful/wakeful/internal/brain/price"
)

// sections are the settings that only the file has, each with an example entry.
var sections = map[string]string{
	"providers": "ollama: {type: openai, base-url: http://localhost:11434/v1}",
	"aliases":   "claude-*: ollama/qwen3",
	"prices":    "ollama/*: free",
	"harnesses": "my-agent: {acp: [my-agent, --acp]}",
}

func (s *Settings) readSection(name string, node *yaml.Node, dir string) (err error) {
	switch {
	case node.ShortTag() == "!!null":
	case node.Kind != yaml.MappingNode:
		return at(node, "%s must hold indented lines with no dash, such as `%s`", name, sections[name])
	case name == "providers":
		s.providers, err = readEntries(node, func(key, value *yaml.Node) (provider, error) { return readProvider(key, value, dir) })
	case name == "harnesses":
		s.Programs, err = readEntries(node, readHarness)
	case name == "prices":
		s.Prices, err = readEntries(node, readPrice)
	default:
		s.Aliases, err = readAliases(node)
	}
	return err
}

func readEntries[V any](node *yaml.Node, read func(key, value *yaml.Node) (V, error)) (entries map[string]V, err error) {
	entries = map[string]V{}
	for pair := range slices.Chunk(node.Content, 2) {
		if entries[pair[0].Value], err = read(pair[0], pair[1]); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func readAliases(node *yaml.Node) (aliases modelid.Aliases, err error) {
	aliases, err = readEntries(node, func(key, value *yaml.Node) (string, error) {
		if textIn(value) == "" {
			return "", at(key, "an alias takes one model id, as in `%s`", sections["aliases"])
		}
		return textIn(value), nil
	})
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if err := aliases.Check(pair[0].Value); err != nil {
			return nil, at(pair[0], "this alias cannot be set: %w", err)
		}
	}
	return aliases, nil
}

func readPrice(key, node *yaml.Node) (wakeful.Price, error) {
	if err := modelid.Check(key.Value); err != nil {
		return wakeful.Price{}, at(key, "%w", err)
	}
	if text := textIn(node); strings.EqualFold(text, "free") || text == "0" {
		return wakeful.Price{}, nil
	}
	given := map[string]*float64{}
	err := readFields(node, "a price", []string{"input", "output", "cache-read", "cache-write", "fast-multiplier"}, func(field, value string) error {
		if field == "fast-multiplier" {
			multiple, err := strconv.ParseFloat(value, 64)
			if _, invalid := price.FastPercentOf(multiple); err != nil || invalid != nil {
				return errors.New("must be how many times the standard price the fast speed costs: from 1 to 10, with at most 2 decimals")
			}
			given[field] = &multiple
			return nil
		}
		dollars, err := strconv.ParseFloat(strings.TrimPrefix(value, "$"), 64)
		if _, invalid := price.RateOf(dollars); err != nil || invalid != nil {
			return errors.New("must be dollars per million tokens, such as 0.25: from 0 to 10000, with at most 6 decimals")
		}
		given[field] = &dollars
		return nil
	})
	if err == nil && (given["input"] == nil || given["output"] == nil) {
		err = at(key, "a price is `free`, or has input and output in dollars per million tokens")
	}
	if err != nil {
		return wakeful.Price{}, err
	}
	return wakeful.Price{
		Input: *given["input"], Output: *given["output"], CacheRead: given["cache-read"], CacheWrite: given["cache-write"],
		FastMultiplier: given["fast-multiplier"],
	}, nil
}

// plainWord matches a field name that is safe to quote in an error. In `{api-key:sk-…}`, the
// secret is part of the name.
var plainWord = regexp.MustCompile(`^[A-Za-z-]{1,20}$`)

// readFields hands each field of a mapping to set, once and with one value.
func readFields(node *yaml.Node, what string, known []string, set func(field, value string) error) error {
	seen := map[string]bool{}
	for pair := range slices.Chunk(pairsOf(node), 2) {
		field, value := strings.ReplaceAll(pair[0].Value, "_", "-"), textIn(pair[1])
		switch {
		case !slices.Contains(known, field) && plainWord.MatchString(field):
			return at(pair[0], "%s has no %q; it takes %s", what, field, strings.Join(known, ", "))
		case !slices.Contains(known, field):
			return at(pair[0], "%s takes only %s, each followed by a colon and a space", what, strings.Join(known, ", "))
		case seen[field]:
			return at(pair[0], "%s is set twice", field)
		case value == "":
			return at(pair[0], "%s must have one value", field)
		}
		if err := set(field, value); err != nil {
			return at(pair[0], "%s %w", field, err)
		}
		seen[field] = true
	}
	return nil
}

// pairsOf returns a mapping's keys and values, and nothing for any other node.
func pairsOf(node *yaml.Node) []*yaml.Node {
	if node.Kind != yaml.MappingNode {
		return nil
	}
	return node.Content
}

// textIn returns a scalar's text, and "" for any other node.
func textIn(node *yaml.Node) string {
	if node.Kind != yaml.ScalarNode || node.ShortTag() == "!!null" {
		return ""
	}
	return strings.TrimSpace(node.Value)
}

func at(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", node.Line, fmt.Errorf(format, args...))
}
