package prompt

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/format/media"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// MaxResultChars is how much of a custom or MCP tool's text a model gets.
const MaxResultChars = 100_000

// A piece is a block for a user message, and the block in the log that it came from.
type piece struct {
	model.Block
	from Ref // zero for Wakeful's own words
}

// Blank reports whether a block is text that a model service would refuse.
func Blank(b model.Block) bool { return b.Type == model.Text && strings.TrimSpace(b.Text) == "" }

// userPieces returns an entry's blocks as they may appear in a user message. If none
// is left, it returns the placeholder.
func userPieces(e session.Entry, blocks []model.Block, placeholder string) (pieces []piece) {
	scaled := session.PrivateAs[wire.Scaled](e).Blocks
	for i := range blocks {
		shown := scaled[i]
		if shown == nil {
			shown = blocks[i : i+1]
		}
		for _, block := range shown {
			if block, ok := sanitize(block); ok {
				pieces = append(pieces, piece{block, Ref{e.ID, i}})
			}
		}
	}
	if len(pieces) == 0 {
		return []piece{{Block: model.TextBlock(placeholder)}}
	}
	return pieces
}

// sanitize returns a block in a form that model services accept, and false if the
// block must be left out.
func sanitize(b model.Block) (model.Block, bool) {
	switch {
	case b.Type == model.Text:
		return b, !Blank(b)
	case b.Source == nil:
		return b, false
	case b.Source.Type == "url" || b.Source.Type == "file": // only an imported log lacks the fetched copy
		return modeltext.Aside("an image or document is left out here, because its content is not in the log."), true
	case b.Type == model.Image:
		if err := media.CheckEncodedImage(b.Source.MediaType, b.Source.Data); err != nil {
			return modeltext.Aside(fmt.Sprintf(unusableImage, err)), true
		}
		return b, true
	case b.Type == model.SearchResult:
		b.Content = slices.DeleteFunc(b.Content, func(c model.Block) bool { return c.Type != model.Text || Blank(c) })
		return b, len(b.Content) > 0
	}
	return b, b.Type == model.Document
}

// fitResult meets two rules for a tool result: search results stand only among
// their own kind, and an error holds only text. It reports whether the result
// can still be flagged as an error; if not, it says so in words, since a failed
// step's screenshot is worth more than the flag.
func fitResult(pieces []piece, isError bool) ([]piece, bool) {
	if isError || slices.ContainsFunc(pieces, func(p piece) bool { return p.Type != model.SearchResult }) {
		for i, p := range pieces {
			if p.Type == model.SearchResult {
				pieces[i].Block = searchText(p.Block)
			}
		}
	}
	if isError && slices.ContainsFunc(pieces, func(p piece) bool { return p.Type != model.Text }) {
		return slices.Insert(pieces, 0, piece{Block: modeltext.Aside(failedCall)}), false
	}
	return pieces, isError
}

func searchText(b model.Block) model.Block {
	lines := []string{b.Title, b.Source.URL}
	for _, c := range b.Content {
		lines = append(lines, c.Text)
	}
	return model.TextBlock(strings.Join(lines, "\n"))
}

// truncateResult cuts the middle out of the text that blocks hold between them. It leaves
// blocks blank where nothing remains of them.
func truncateResult(blocks []model.Block) {
	var texts []*string
	for i := range blocks {
		texts = append(texts, &blocks[i].Text)
		for j := range blocks[i].Content {
			texts = append(texts, &blocks[i].Content[j].Text)
		}
	}
	total := 0
	for _, text := range texts {
		total += utf8.RuneCountInString(*text)
	}
	if total <= MaxResultChars {
		return
	}
	// The cut, counted from the start of each text in turn.
	from, to := MaxResultChars/2, total-MaxResultChars/2
	for _, text := range texts {
		n, note := utf8.RuneCountInString(*text), ""
		if 0 <= from && from < n {
			note = "\n" + modeltext.Aside(fmt.Sprintf(truncatedText, total-MaxResultChars)).Text + "\n"
		}
		*text = (*text)[:offset(*text, from)] + note + (*text)[offset(*text, to):]
		from -= n
		to -= n
	}
}

// offset returns the length in bytes of the first n characters of s.
func offset(s string, n int) int {
	for i := range s {
		if n <= 0 {
			return i
		}
		n--
	}
	return len(s)
}

// Content returns the blocks of a message, a note or a call's result as a model may be sent
// them: with the content of files and URLs, scaled images, and at least one block.
func Content(e session.Entry) (blocks []model.Block) {
	var pieces []piece
	switch e.Type {
	case session.UserMessage, session.SystemMessage:
		pieces = userPieces(e, session.BodyAs[session.Message](e).Content, emptyMessage)
	case session.Note, session.OutcomeBegun:
		pieces = userPieces(session.Entry{}, session.PrivateAs[session.Message](e).Content, emptyMessage)
	default:
		content := session.BodyAs[session.ToolResult](e).Content
		if e.Type != session.AgentToolResult {
			truncateResult(content)
		}
		pieces = userPieces(e, content, emptyResult)
	}
	for _, p := range pieces {
		blocks = append(blocks, p.Block)
	}
	return blocks
}
