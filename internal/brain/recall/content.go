package recall

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A content is an event rendered as one text, in which offsets count bytes. A short line of
// text stands for each image or PDF.
type content struct {
	strings.Builder
	media []mediaBlock
}

type mediaBlock struct {
	offset int
	block  model.Block
}

func contentOf(e session.Entry) *content {
	c := new(content)
	body := gjson.ParseBytes(e.Body)
	if input := body.Get("input"); input.IsObject() {
		c.writeMembers(input, "\n")
	} else if blocks := body.Get("content"); blocks.IsArray() {
		// A large image is replaced by its scaled copy, which is all that a model accepts and
		// is what the model was given.
		scaled := wire.As[wire.Scaled](e.Private).Blocks
		for i, block := range wire.As[[]model.Block](json.RawMessage(blocks.Raw)) {
			if scaled[i] == nil {
				c.add(block)
			}
			c.add(scaled[i]...)
		}
	} else {
		c.writeMembers(body, "\n")
	}
	return c
}

func (c *content) add(blocks ...model.Block) {
	for _, b := range blocks {
		c.line(b.Title)
		c.line(b.Context)
		switch {
		case b.Source == nil:
			c.line(b.Text)
		case b.Type == model.SearchResult:
			c.line(b.Source.URL)
			c.add(b.Content...)
		case b.Source.Type == "text":
			c.line(b.Source.Data)
		default:
			mark := fmt.Sprintf("[%s]", b.Type)
			c.line(mark)
			c.media = append(c.media, mediaBlock{c.Len() - len(mark), b})
		}
	}
}

func (c *content) line(text string) {
	if c.Len() > 0 && text != "" {
		c.WriteByte('\n')
	}
	c.WriteString(text)
}

// writeMembers writes the members of an object or an array with their strings decoded, so that
// a search finds a command as it was typed.
func (c *content) writeMembers(v gjson.Result, between string) {
	sep := ""
	for key, item := range v.ForEach {
		c.WriteString(sep)
		sep = between
		if v.IsObject() {
			c.WriteString(key.Str + ": ")
		}
		switch item.Type {
		case gjson.String:
			c.WriteString(item.Str)
		case gjson.JSON:
			c.WriteByte(item.Raw[0])
			c.writeMembers(item, ", ")
			c.WriteByte(item.Raw[len(item.Raw)-1])
		default:
			c.WriteString(item.Raw)
		}
	}
}

// find returns the offset of the first case-insensitive match, and the number of matches.
func find(text, search string) (offset, matches int) {
	folded, search := foldCase(text), foldCase(search)
	before, _, found := strings.Cut(folded, search)
	if !found {
		return 0, 0
	}
	// Case folding keeps the number of characters, but not their sizes.
	for range before {
		_, size := utf8.DecodeRuneInString(text[offset:])
		offset += size
	}
	return offset, strings.Count(folded[len(before):], search)
}

func foldCase(s string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, s)
}

// boundary returns the last offset, up to n, that does not split a character.
func boundary(s string, n int) int {
	if n >= len(s) {
		return len(s)
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return max(n, 0)
}

const ellipsis = "…"

func shorten(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return s[:boundary(s, n-len(ellipsis))] + ellipsis
}
