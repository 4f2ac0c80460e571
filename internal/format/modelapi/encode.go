package modelapi

import (
	"crypto/sha256"
	"encoding/json"
	"strings"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

// A turn is a message whose thinking has not been judged yet. That takes the request's tools,
// which a caller may declare last.
type turn struct {
	model.Message               // with nil for each block of thinking
	thinking      []model.Block // in order
}

// write adds a message, unless it has no blocks. It keeps no reference to the list.
func (c *conversation) write(role model.Role, blocks []model.Block) {
	if len(blocks) == 0 {
		return
	}
	t := turn{Message: model.Message{Role: role, Content: make([]json.RawMessage, len(blocks))}}
	for i := range blocks {
		if isThinking(blocks[i]) {
			t.thinking = append(t.thinking, blocks[i])
			continue
		}
		c.scratch = appendBlock(c.scratch[:0], &blocks[i])
		t.Content[i] = append(json.RawMessage(nil), c.scratch...)
	}
	c.turns = append(c.turns, t)
}

// encode returns the finished request, without thinking that has gone stale, and the request's stamp.
func (c *conversation) encode(tools []model.Tool) (*model.Request, string) {
	request := &model.Request{System: strings.Join(c.system, "\n\n"), Tools: tools}
	prefix := sha256.New() // of all but thinking
	prefix.Write(wire.JSON(request))
	request.Messages = make([]model.Message, len(c.turns))
	for i, t := range c.turns {
		var before string
		if len(t.thinking) > 0 {
			before = shortHash(prefix.Sum(nil))
		}
		c.scratch = append(c.scratch[:0], t.Role...)
		prefix.Write(c.scratch)
		kept := t.Content[:0]
		for _, block := range t.Content {
			if block != nil {
				prefix.Write(block)
				kept = append(kept, block)
				continue
			}
			if thinking, valid := unstamped(t.thinking[0], before); valid {
				kept = append(kept, wire.JSON(thinking))
			}
			t.thinking = t.thinking[1:]
		}
		request.Messages[i] = model.Message{Role: t.Role, Content: kept}
	}
	return request, shortHash(prefix.Sum(nil))
}

// appendBlock writes the bytes that [wire.JSON] would. Every step decodes its whole history
// again, so the commonest blocks are written without reflection.
func appendBlock(b []byte, block *model.Block) []byte {
	switch block.Type {
	case model.Text:
		b = appendString(append(b, `{"type":"text","text":`...), block.Text)
	case model.ToolUse:
		b = appendString(append(b, `{"type":"tool_use","id":`...), block.ID)
		b = appendString(append(b, `,"name":`...), block.Name)
		b = append(append(b, `,"input":`...), block.Input...)
	case model.ToolResult:
		b = appendString(append(b, `{"type":"tool_result","tool_use_id":`...), block.ToolUseID)
		separator := `,"content":[`
		for i := range block.Content {
			b = appendBlock(append(b, separator...), &block.Content[i])
			separator = ","
		}
		if len(block.Content) > 0 {
			b = append(b, ']')
		}
		if block.IsError {
			b = append(b, `,"is_error":true`...)
		}
	default:
		return append(b, wire.JSON(*block)...)
	}
	return append(b, '}')
}

func appendString(b []byte, text string) []byte {
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			return append(b, wire.JSON(text)...)
		}
	}
	return append(append(append(b, '"'), text...), '"')
}
