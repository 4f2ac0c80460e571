// Package yamlfile reads YAML and JSON as people really save them: in any
// Unicode encoding, with any line endings. Its errors name the line and the
// likely cause, and no file can cost more than a bounded amount of memory.
package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const maxFileBytes = 1 << 20

// jsonEscape finds a JSON string's escapes, a surrogate pair as one.
var jsonEscape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\.`)

// commonMistakes are the mistakes that pasting from a page or a chat leaves in YAML.
var commonMistakes = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("^```"), "is a Markdown fence: remove it"},
	{regexp.MustCompile(`^\s*(//|/\*)`), "is a comment, which JSON does not have and YAML begins with #: remove it"},
	{regexp.MustCompile(`^\t`), "is indented with a tab: use spaces"},
	{regexp.MustCompile(`^[ -]*(\w+:)?\x{a0}`), "has a no-break space: type an ordinary one"},
	{regexp.MustCompile(`^ *- +(\*\.|\[[\w:]*\]:\d)`), "begins with * or [: put quotes around it"},
	{regexp.MustCompile(`^[ -]*\w+: +\pL[^#]* [^# ]+ #\S`), "has a #, at which YAML ends the text: put quotes around the whole text"},
	{regexp.MustCompile(`: +[\[{]([^"']|"[^"]*"|'[^']*')*\$\{`), "has ${…} inside brackets or braces: put quotes around that item"},
	{regexp.MustCompile(`(^ *- +|: +\[([^"']*, *)?)@`), "has an item that begins with @: put quotes around it"},
}

// Read returns a file's bytes. Its errors leave naming the file to the caller.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, e.Err
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadFrom(f)
}

// ReadFrom is [Read] for a stream.
func ReadFrom(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("the file is over %d MB, which is the limit", maxFileBytes>>20)
	}
	return data, nil
}

// Parse returns a file's one document, with aliases and merges resolved and no
// key repeated, or nil if it has none.
func Parse(data []byte) (*yaml.Node, error) {
	roots, starts, err := parse(data)
	switch {
	case len(starts) > 1:
		return nil, fmt.Errorf("line %d: a second document starts: keep one in each file", starts[1])
	case err != nil || roots == nil:
		return nil, err
	}
	return roots[0], nil
}

// ParseAll is [Parse] for a file of any number of documents: YAML with --- between
// them, or one JSON value after another.
func ParseAll(data []byte) ([]*yaml.Node, error) {
	roots, _, err := parse(data)
	return roots, err
}

// parse also returns the line on which each document starts.
func parse(data []byte) (roots []*yaml.Node, starts []int, err error) {
	if data, err = toUTF8(data); err != nil {
		return nil, nil, err
	}
	if values, ok := jsonValues(data); ok {
		data = jsonToYAML(bytes.Join(values, []byte(",")))
		if len(values) > 1 {
			roots, _, err = documents(slices.Concat([]byte("["), data, []byte("]")))
			if err != nil {
				return nil, nil, err
			}
			for _, root := range roots[0].Content {
				starts = append(starts, root.Line)
			}
			return roots[0].Content, starts, nil
		}
	}
	return documents(data)
}

// jsonValues splits a file that is all JSON objects and arrays, or one JSON
// value, and keeps the space ahead of each.
func jsonValues(data []byte) (values [][]byte, ok bool) {
	if json.Valid(data) {
		return [][]byte{data}, true
	}
	for dec := json.NewDecoder(bytes.NewReader(data)); ; {
		var value json.RawMessage
		from := dec.InputOffset()
		if err := dec.Decode(&value); err != nil || value[0] != '{' && value[0] != '[' {
			return values, errors.Is(err, io.EOF)
		}
		values = append(values, data[from:dec.InputOffset()])
	}
}

func documents(data []byte) (roots []*yaml.Node, starts []int, _ error) {
	e := expander{lines: sourceLines(data)}
	for dec := yaml.NewDecoder(bytes.NewReader(data)); e.err == nil; {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, nil, explain(err, data)
		}
		if len(doc.Content) > 0 && doc.Content[0].ShortTag() != "!!null" {
			roots = append(roots, e.expand(doc.Content[0], 0))
			starts = append(starts, doc.Line)
		}
	}
	return roots, starts, e.err
}

// explain adds to the parser's error the likeliest cause, which the parser never names.
func explain(err error, data []byte) error {
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	isJSON := bytes.IndexAny(bytes.TrimSpace(data), "{[") == 0
	for i, line := range strings.Split(string(data), "\n") {
		if isJSON { // where tabs do no harm
			line = strings.TrimLeft(line, "\t")
		}
		for _, mistake := range commonMistakes {
			if mistake.pattern.MatchString(line) {
				return fmt.Errorf("%s (line %d %s)", problem, i+1, mistake.advice)
			}
		}
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok && isJSON {
		line := 1 + bytes.Count(bytes.TrimRight(data[:syntax.Offset], "\n"), []byte("\n"))
		return fmt.Errorf("%s (line %d is not JSON: check the commas, quotes and brackets up to there)", problem, line)
	}
	return fmt.Errorf(`%s (check the indentation, and put quotes around text that holds ": ")`, problem)
}

// Decode undoes the Unicode encodings that editors and shells save text in. It leaves any
// other encoding as it is.
func Decode(data []byte) (_ []byte, err error) {
	switch head := string(data[:min(4, len(data))]); {
	case head == "\xff\xfe\x00\x00" || head == "\x00\x00\xfe\xff":
		data, err = utf32.UTF32(utf32.BigEndian, utf32.ExpectBOM).NewDecoder().Bytes(data)
	case strings.HasPrefix(head, "\xfe\xff") || strings.IndexByte(head, 0) == 0:
		data, err = unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Bytes(data)
	case strings.HasPrefix(head, "\xff\xfe") || strings.IndexByte(head, 0) == 1:
		data, err = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: save the file as UTF-8", err)
	}
	return bytes.TrimLeft(data, "\ufeff"), nil
}

func toUTF8(data []byte) ([]byte, error) {
	data, err := Decode(data)
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d: the text is not UTF-8 or UTF-16: save the file as UTF-8", i+1)
		}
	}
	return data, err
}

// jsonToYAML rewrites what JSON allows and the YAML parser does not, keeping
// every value on its line.
func jsonToYAML(data []byte) []byte {
	data = bytes.ReplaceAll(data, []byte("\t"), []byte(" "))
	return jsonEscape.ReplaceAllFunc(data, func(escape []byte) []byte {
		var s string
		if json.Unmarshal([]byte(`"`+string(escape)+`"`), &s) == nil && (s == "/" || len(s) > 1) {
			return []byte(s)
		}
		return escape
	})
}
