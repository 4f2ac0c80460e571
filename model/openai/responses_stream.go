package openai

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
)

// A responsesParser reads the events of a response. Each output item becomes a block.
type responsesParser struct {
	*assembler
	items   map[itemKey]*draft
	current map[model.BlockType]*draft // for servers that do not number their items
}

type itemKey struct {
	index int64
	kind  model.BlockType
}

var itemKinds = map[string]model.BlockType{"message": model.Text, "reasoning": model.Thinking, "function_call": model.ToolUse}

func newResponsesParser(a *assembler) parser {
	return &responsesParser{a, map[itemKey]*draft{}, map[model.BlockType]*draft{}}
}

func (p *responsesParser) add(data []byte) error {
	e := gjson.ParseBytes(data)
	switch strings.TrimPrefix(e.Get("type").Str, "response.") {
	case "output_item.added":
		if kind, ok := itemKinds[e.Get("item.type").Str]; ok {
			delete(p.current, kind)
			p.item(e, kind)
		}
	case "output_text.delta":
		p.write(p.item(e, model.Text), e.Get("delta").Str)
	case "function_call_arguments.delta":
		p.write(p.item(e, model.ToolUse), e.Get("delta").Str)
	case "reasoning_summary_part.added":
		if d := p.item(e, model.Thinking); len(d.body) > 0 {
			p.write(d, "\n\n")
		}
	case "reasoning_summary_text.delta", "reasoning_text.delta":
		p.write(p.item(e, model.Thinking), e.Get("delta").Str)
	case "refusal.delta":
		p.refuse(e.Get("delta").Str)
	case "output_item.done":
		if kind, ok := itemKinds[e.Get("item.type").Str]; ok {
			p.complete(p.item(e, kind), e.Get("item"))
		}
	case "completed", "incomplete":
		return p.finish(e.Get("response"), strings.TrimPrefix(e.Get("type").Str, "response."))
	case "failed":
		p.countUsage(e.Get("response.usage"))
		return parseError(0, []byte(e.Get("response").Raw))
	case "error":
		return parseError(0, data)
	case "":
		if first(e, "error").Exists() {
			return parseError(0, data)
		}
	}
	return nil
}

// item returns the draft that an event is about, and starts it if need be.
func (p *responsesParser) item(e gjson.Result, kind model.BlockType) *draft {
	index := e.Get("output_index")
	key := itemKey{index.Int(), kind}
	d := p.items[key]
	if !index.Exists() {
		d = p.current[kind]
	}
	switch {
	case d != nil:
	case kind == model.ToolUse:
		carrier := func() *draft { return p.start(model.Block{Type: model.Thinking}) }
		d = p.startCall(e.Get("item.call_id").Str, e.Get("item.name").Str, carrier)
	default:
		d = p.start(model.Block{Type: kind})
	}
	p.items[key] = d
	p.current[kind] = d
	return d
}

// complete takes from a whole item what its deltas did not bring.
func (p *responsesParser) complete(d *draft, item gjson.Result) {
	whole := item.Get("arguments").String() + joined(item.Get("content.#.text"), "")
	if d.block.Type == model.Thinking {
		d.signatureData.ID = item.Get("id").Str
		d.signatureData.Encrypted = item.Get("encrypted_content").Str
		p.size += len(d.signatureData.ID) + len(d.signatureData.Encrypted)
		if whole != "" {
			d.signatureData.Field = "content"
		} else {
			whole = joined(item.Get("summary.#.text"), "\n\n")
		}
	}
	if rest, ok := strings.CutPrefix(whole, string(d.body)); ok {
		p.write(d, rest)
	}
}

func joined(list gjson.Result, between string) string {
	var texts []string
	for _, text := range list.Array() {
		texts = append(texts, text.Str)
	}
	return strings.Join(texts, between)
}

func (p *responsesParser) finish(response gjson.Result, event string) error {
	p.done = true
	p.countUsage(response.Get("usage"))
	return p.setStop(cmp.Or(response.Get("incomplete_details.reason").Str, response.Get("status").Str, event))
}

func (p *responsesParser) countUsage(u gjson.Result) {
	details := u.Get("input_tokens_details")
	p.count(u.Get("input_tokens"), u.Get("output_tokens"), u.Get("total_tokens"), details.Get("cached_tokens"), details.Get("cache_write_tokens"))
}

func (*responsesParser) end(bool) {}
