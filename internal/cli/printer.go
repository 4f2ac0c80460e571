package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"
	"golang.org/x/term"

	"github.com/wakeful/wakeful/internal/wire"
)

// A printer puts results on out, for a person or as JSON, and remarks on aside.
type printer struct {
	out, aside io.Writer
	json       bool
}

func (p *printer) addFlag(cmd *cobra.Command) {
	p.out = os.Stdout
	p.aside = os.Stderr
	cmd.Flags().BoolVar(&p.json, "json", false, "print JSON")
}

// result prints a value as JSON, or else the line that stands for it.
func (p *printer) result(value any, line string) error {
	if !p.json {
		_, err := fmt.Fprintln(p.out, printable(line))
		return err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, wire.JSON(value), "", "  "); err != nil {
		return err
	}
	_, err := fmt.Fprintln(p.out, printableJSON(indented.String()))
	return err
}

// made prints a new object's id alone, for a script to keep.
func (p *printer) made(object gjson.Result, err error) error {
	if err != nil {
		return err
	}
	return p.result(raw(object), object.Get("id").Str)
}

// object prints all of an object, as YAML.
func (p *printer) object(object gjson.Result) error {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(nodeOf(object)); err != nil {
		return err
	}
	return p.result(raw(object), strings.TrimSuffix(text.String(), "\n"))
}

func nodeOf(value gjson.Result) *yaml.Node {
	node := &yaml.Node{Kind: yaml.SequenceNode}
	switch {
	case value.Type == gjson.String:
		node.SetString(value.Str)
		return node
	case value.Type != gjson.JSON:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: value.Raw}
	case value.IsObject():
		node.Kind = yaml.MappingNode
	}
	for key, item := range value.ForEach {
		if value.IsObject() {
			node.Content = append(node.Content, nodeOf(key))
		}
		node.Content = append(node.Content, nodeOf(item))
	}
	return node
}

// A column shows the field at a path, through format if there is one.
type column struct {
	title, path string
	format      func(gjson.Result) string
}

// cellWidth keeps one long title from pushing a table off the screen.
const cellWidth = 100

func (p *printer) table(columns []column, objects []gjson.Result) error {
	if p.json {
		return p.result(raws(objects), "")
	}
	w, row := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0), make([]string, len(columns))
	for i, c := range columns {
		row[i] = c.title
	}
	fmt.Fprintln(w, strings.Join(row, "\t"))
	for _, object := range objects {
		for i, c := range columns {
			value := object.Get(c.path)
			text := value.String()
			if c.format != nil && value.Type != gjson.Null {
				text = c.format(value)
			}
			if letters := []rune(text); len(letters) > cellWidth {
				text = string(letters[:cellWidth-1]) + "…"
			}
			row[i] = cell(text)
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	return w.Flush()
}

// cell quotes text that could steer a terminal, hide itself or forge a row.
func cell(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return cmp.Or(text, "-")
}

func asTime(value gjson.Result) string { return value.Time().UTC().Format("2006-01-02T15:04Z") }
func asSize(value gjson.Result) string { return humanize.Bytes(value.Uint()) }
func asCost(value gjson.Result) string { return inDollars(value.Int()) }

func asDuration(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}

// content prints text exactly, except to a terminal.
func (p *printer) content(text string) error {
	if isTerminal(p.out) {
		text = printable(text)
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
	}
	_, err := io.WriteString(p.out, text)
	return err
}

func (p *printer) remark(format string, args ...any) {
	fmt.Fprintln(p.aside, printable(fmt.Sprintf(format, args...)))
}

func raw(object gjson.Result) json.RawMessage { return json.RawMessage(object.Raw) }

func raws(objects []gjson.Result) []json.RawMessage {
	all := make([]json.RawMessage, len(objects))
	for i, object := range objects {
		all[i] = raw(object)
	}
	return all
}

// printableJSON is [printable] without loss: it escapes the controls that JSON allows in a string.
func printableJSON(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if r > '~' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
