// Package terminal is what the commands show to a person and read from one: tables,
// JSON, a session's events as they happen, prompts and signals.
//
// Text from a server or an agent is untrusted. It passes through [Printable] or [Cell],
// so that it cannot send escape sequences to the terminal.
package terminal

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

// A Printer puts results on Stdout, for a person or as JSON, and remarks on Stderr.
type Printer struct {
	Stdout, Stderr io.Writer
	JSON           bool
}

// AddFlag gives a command --json, and points the printer at the standard streams.
func (p *Printer) AddFlag(cmd *cobra.Command) {
	p.Stdout = os.Stdout
	p.Stderr = os.Stderr
	cmd.Flags().BoolVar(&p.JSON, "json", false, "print JSON")
}

// Result prints value as JSON under --json, and otherwise prints line.
func (p *Printer) Result(value any, line string) error {
	if !p.JSON {
		_, err := fmt.Fprintln(p.Stdout, Printable(line))
		return err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, wire.JSON(value), "", "  "); err != nil {
		return err
	}
	_, err := fmt.Fprintln(p.Stdout, printableJSON(indented.String()))
	return err
}

// PrintID prints a new object's id alone, for a script to keep.
func (p *Printer) PrintID(object gjson.Result, err error) error {
	if err != nil {
		return err
	}
	return p.Result(Raw(object), object.Get("id").Str)
}

// Object prints all of an object, as YAML.
func (p *Printer) Object(object gjson.Result) error {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(nodeOf(object)); err != nil {
		return err
	}
	return p.Result(Raw(object), strings.TrimSuffix(text.String(), "\n"))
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

// A Column shows the field at a path, through format if there is one.
type Column struct {
	Title, Path string
	Format      func(gjson.Result) string
}

// cellWidth keeps one long title from pushing a table off the screen.
const cellWidth = 100

// Table prints a row for each object, or a JSON array.
func (p *Printer) Table(columns []Column, objects []gjson.Result) error {
	if p.JSON {
		return p.Result(Raws(objects), "")
	}
	w, row := tabwriter.NewWriter(p.Stdout, 0, 0, 2, ' ', 0), make([]string, len(columns))
	for i, c := range columns {
		row[i] = c.Title
	}
	fmt.Fprintln(w, strings.Join(row, "\t"))
	for _, object := range objects {
		for i, c := range columns {
			value := object.Get(c.Path)
			text := value.String()
			if c.Format != nil && value.Type != gjson.Null {
				text = c.Format(value)
			}
			if letters := []rune(text); len(letters) > cellWidth {
				text = string(letters[:cellWidth-1]) + "…"
			}
			row[i] = Cell(text)
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	return w.Flush()
}

// Cell quotes text that could control a terminal, hide itself or look like another row.
func Cell(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return cmp.Or(text, "-")
}

// AsTime formats a timestamp, to the minute.
func AsTime(value gjson.Result) string { return value.Time().UTC().Format("2006-01-02T15:04Z") }

// AsSize formats a number of bytes.
func AsSize(value gjson.Result) string { return humanize.Bytes(value.Uint()) }

// AsCost formats a number of cents.
func AsCost(value gjson.Result) string { return InDollars(value.Int()) }

// AsDuration formats a duration, with tenths of a second below a minute.
func AsDuration(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}

// Content prints text exactly, except to a terminal.
func (p *Printer) Content(text string) error {
	if IsTerminal(p.Stdout) {
		text = Printable(text)
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
	}
	_, err := io.WriteString(p.Stdout, text)
	return err
}

// Remark prints a line on standard error.
func (p *Printer) Remark(format string, args ...any) {
	fmt.Fprintln(p.Stderr, Printable(fmt.Sprintf(format, args...)))
}

// Raw returns an object's JSON as the server sent it.
func Raw(object gjson.Result) json.RawMessage { return json.RawMessage(object.Raw) }

// Raws is [Raw] for a list.
func Raws(objects []gjson.Result) []json.RawMessage {
	all := make([]json.RawMessage, len(objects))
	for i, object := range objects {
		all[i] = Raw(object)
	}
	return all
}

// printableJSON escapes the control characters that JSON allows in a string. Unlike
// [Printable], it loses nothing.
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

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// InDollars formats cents as dollars.
func InDollars(cents int64) string { return fmt.Sprintf("$%d.%02d", cents/100, cents%100) }

// ShellQuote makes text one word of a shell command.
func ShellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
