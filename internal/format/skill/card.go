// Package skill reads skills as people really save and pack them. It refuses
// what is broken, too large or points outside the skill, and names the cause.
package skill

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/wakeful/wakeful/internal/format/yamlfile"
)

// Manifest is the file that makes a folder a skill.
const Manifest = "SKILL.md"

const (
	maxDescription = 1024 // characters
	// MaxFrontMatter is how much of a manifest [Parse] needs at most.
	MaxFrontMatter = 64 << 10
)

// A Card is all that a model is told of a skill until the model reads the skill.
type Card struct{ Name, Description string }

var (
	validName  = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)
	separators = regexp.MustCompile(`[\s_]+`)
	// Unquoted text with a colon in it is not valid YAML, but many descriptions are written
	// that way.
	bareColon = regexp.MustCompile(`(?m)^(description:)[ \t]+([^\s"'|>\[{&*!#].*:[ \t].*?)[ \t]*$`)
)

// Parse reads the front matter at the start of a manifest. The folder, which may
// be empty, names a skill that does not name itself.
func Parse(start []byte, folder string) (Card, error) {
	return parseWith(start, folder, kindOfText)
}

// kindOfText returns the kind of text in the field at a path of keys.
func kindOfText(keys []string) yamlfile.Kind {
	switch strings.ToLower(strings.Join(keys, ".")) {
	case "description":
		return yamlfile.Prose
	case "name":
		return yamlfile.Label
	}
	return yamlfile.Token
}

// parseStored is [Parse] for a skill that a server has accepted, perhaps with a cut description.
func parseStored(start []byte, folder string) (Card, error) {
	return parseWith(start, folder, func([]string) yamlfile.Kind { return yamlfile.Token })
}

func parseWith(start []byte, folder string, kindOf func([]string) yamlfile.Kind) (Card, error) {
	card, err := parse(start, folder, kindOf)
	if err != nil {
		return card, fmt.Errorf("%s: %w", Manifest, err)
	}
	return card, nil
}

func parse(start []byte, folder string, kindOf func([]string) yamlfile.Kind) (card Card, err error) {
	front, err := frontMatter(start)
	if err != nil {
		return card, err
	}
	root, err := yamlfile.Parse(front)
	if err != nil {
		quoted := bareColon.ReplaceAllFunc(front, quoteValue)
		var again error
		root, again = yamlfile.Parse(quoted)
		if again != nil {
			return card, locate(front, err)
		}
		front = quoted
	}
	if root == nil || root.Kind != yaml.MappingNode {
		return card, errors.New(`line 2: the front matter must have the lines "name: …" and "description: …"`)
	}
	if err := yamlfile.CheckComments(front, []*yaml.Node{root}, kindOf); err != nil {
		return card, err
	}

	lines := map[string]int{"name": 1, "description": 1}
	for pair := range slices.Chunk(root.Content, 2) {
		key, value := strings.ToLower(pair[0].Value), pair[1]
		field := map[string]*string{"name": &card.Name, "description": &card.Description}[key]
		if field == nil || value.ShortTag() == "!!null" {
			continue
		}
		if value.Kind != yaml.ScalarNode {
			return card, fmt.Errorf("line %d: the %s must be text; put quotes around it", value.Line, key)
		}
		*field = strings.TrimSpace(value.Value)
		lines[key] = value.Line
	}
	given := cmp.Or(card.Name, folder)
	card.Name = separators.ReplaceAllString(strings.ToLower(given), "-")
	switch {
	case given == "":
		return card, errors.New(`line 1: the front matter has no name; add a line such as "name: tidy-tables"`)
	case !validName.MatchString(card.Name) || len(card.Name) > 64:
		return card, fmt.Errorf("line %d: the name %.80q must be 1 to 64 ASCII letters and digits, with single hyphens between words", lines["name"], given)
	case card.Description == "":
		return card, fmt.Errorf("line %d: the front matter has no description; say there what the skill is for", lines["description"])
	case utf8.RuneCountInString(card.Description) > maxDescription:
		return card, fmt.Errorf("line %d: the description is over the limit of %d characters", lines["description"], maxDescription)
	}
	return card, nil
}

var parsersLine = regexp.MustCompile(`^line \d+: `)

// locate names the line of the first key that is broken by itself. The parser may
// name the line before the first key.
func locate(front []byte, err error) error {
	lines := bytes.SplitAfter(bareColon.ReplaceAllFunc(front, quoteValue), []byte("\n"))
	for start, end := 0, 1; end <= len(lines); end++ {
		if end < len(lines) && !bytes.ContainsFunc(lines[end][:min(1, len(lines[end]))], unicode.IsLetter) {
			continue
		}
		if _, broken := yamlfile.Parse(bytes.Join(lines[start:end], nil)); broken != nil && !strings.Contains(err.Error(), "(line ") {
			return fmt.Errorf("line %d: %s", start+1, parsersLine.ReplaceAllString(broken.Error(), ""))
		}
		start = end
	}
	return err
}

func quoteValue(line []byte) []byte {
	parts := bareColon.FindSubmatch(line)
	return fmt.Appendf(nil, "%s '%s'", parts[1], bytes.ReplaceAll(parts[2], []byte("'"), []byte("''")))
}

// frontMatter returns the YAML between the two "---" lines, padded so that line numbers stay
// the same.
func frontMatter(start []byte) ([]byte, error) {
	text, err := yamlfile.Decode(start)
	if err != nil {
		return nil, err
	}
	var front []byte
	opened := false
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))) {
		switch bare := strings.TrimRight(line, " \t\n"); {
		case opened && (bare == "---" || bare == "..."):
			return front, nil
		case opened:
			front = append(front, line...)
		case bare == "---" || bare == "":
			opened = bare != ""
			front = append(front, '\n')
		default:
			return nil, fmt.Errorf(`line %d: the file must begin with front matter: a line "---", a name and a description, and "---" again`, len(front)+1)
		}
	}
	if !opened {
		return nil, errors.New("line 1: the file is empty")
	}
	return nil, fmt.Errorf(`line 1: the front matter has no closing line "---" within %d KiB`, MaxFrontMatter>>10)
}
