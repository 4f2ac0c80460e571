package settings

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"
)

// parseHeaders reads lines of `Name: value`. Its errors never quote the input, because any
// part may be a secret.
func parseHeaders(text string) (http.Header, error) {
	headers := http.Header{}
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		name, value, _ := strings.Cut(line, ":")
		name = strings.TrimSpace(name)
		value = strings.TrimSpace(value)
		switch {
		case !httpguts.ValidHeaderFieldName(name) || value == "" || !httpguts.ValidHeaderFieldValue(value):
			return nil, errors.New("must hold one `Name: value` for each header, a line apart")
		case headers.Get(name) != "":
			return nil, errors.New("names a header twice")
		}
		headers.Set(name, value)
	}
	return headers, nil
}

// withHeaderLines returns a provider's entry with any mapping under headers written
// as lines, so that the field has one value like the others.
func withHeaderLines(entry *yaml.Node) *yaml.Node {
	copied := *entry
	copied.Content = slices.Clone(entry.Content)
	for pair := range slices.Chunk(pairsOf(&copied), 2) {
		if pair[0].Value != "headers" || pair[1].Kind != yaml.MappingNode {
			continue
		}
		var lines strings.Builder
		for header := range slices.Chunk(pair[1].Content, 2) {
			line := header[0].Value + ": " + textIn(header[1])
			if strings.Contains(line, "\n") || textIn(header[1]) == "" {
				line = ":" // which is refused, and not read as some other header
			}
			lines.WriteString(line + "\n")
		}
		pair[1] = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: lines.String()}
	}
	return &copied
}
