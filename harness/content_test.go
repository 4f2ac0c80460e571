package harness_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strconv"
	"strings"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// runContent carries out the commands that deal in large content and media.
func (p *play) runContent(verb, rest string) {
	switch id, spec, _ := strings.Cut(rest, " "); verb {
	case "send":
		p.queue(session.NewEvent(session.UserMessage, session.Message{Content: content(rest)}))
	case "return":
		p.append(session.NewEvent(session.UserCustomToolResult, session.ToolResult{CustomToolUseID: id, Content: content(spec)}))
	case "unreadable":
		failure := &model.Error{Kind: model.BadMedia, Message: "unreadable"}
		for path := range strings.FieldsSeq(rest) {
			failure.Paths = append(failure.Paths, wire.As[[]int]([]byte(path)))
		}
		p.record(harness.Outcome{Err: failure})
	case "instructed":
		agent := p.agentWith("")
		agent.System = &content(rest)[0].Text
		p.append(session.NewEvent(session.Updated, session.Update{Agent: &agent}))
	}
}

// content reads a list such as "text:5000 images:3 pdf:100", where the numbers
// are bytes, or a count for images.
func content(spec string) (blocks []model.Block) {
	attach := func(kind model.BlockType, mediaType string, data []byte) model.Block {
		return model.Block{Type: kind, Source: &model.Source{Type: "base64", MediaType: mediaType, Data: base64.StdEncoding.EncodeToString(data)}}
	}
	for item := range strings.FieldsSeq(spec) {
		kind, number, _ := strings.Cut(item, ":")
		switch n, _ := strconv.Atoi(number); kind {
		case "text":
			blocks = append(blocks, model.TextBlock(strings.Repeat("a", n)))
		case "pdf":
			blocks = append(blocks, attach(model.Document, "application/pdf", []byte("%PDF-"+strings.Repeat(" ", n)+"%%EOF")))
		case "images":
			var file bytes.Buffer
			_ = png.Encode(&file, image.NewGray(image.Rect(0, 0, 1, 1))) // a buffer cannot fail
			blocks = append(blocks, slices.Repeat([]model.Block{attach(model.Image, "image/png", file.Bytes())}, n)...)
		}
	}
	return blocks
}

// brief keeps large content out of a transcript.
func brief(s string) string {
	if len(s) > 500 {
		return fmt.Sprintf("%.20s… (%d bytes)", s, len(s))
	}
	return s
}
