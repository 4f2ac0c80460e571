package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
)

// A chatParser reads the chunks of a chat completion. A message there has one
// text and one piece of reasoning, so each becomes one block.
type chatParser struct {
	*assembler
	text, thinking *draft
	details        []*detail

	calls   []*chatCall
	byIndex map[int64]*chatCall
	byID    map[string]*chatCall
}

// A chatCall has a draft once its name is known.
type chatCall struct {
	*draft
	id     string
	number int
	early  []byte // arguments that came before the name
}

// A detail is an entry of a gateway's reasoning_details, whose text comes in pieces.
type detail struct {
	fields map[string]json.RawMessage
	key    string
	text   []byte
}

func newChatParser(a *assembler) parser {
	return &chatParser{assembler: a, byIndex: map[int64]*chatCall{}, byID: map[string]*chatCall{}}
}

func (p *chatParser) add(data []byte) error {
	chunk := gjson.ParseBytes(data)
	if u := chunk.Get("usage"); u.IsObject() {
		read := first(chunk, "usage.prompt_tokens_details.cached_tokens", "usage.prompt_cache_hit_tokens", "timings.cache_n")
		p.count(u.Get("prompt_tokens"), u.Get("completion_tokens"), u.Get("total_tokens"), read, u.Get("prompt_tokens_details.cache_write_tokens"))
	}
	if first(chunk, "error").Exists() || chunk.Get("object").Str == "error" {
		return parseError(0, data)
	}
	choice := chunk.Get("choices.0")
	if first(choice, "error").Exists() { // from OpenRouter
		return parseError(0, []byte(choice.Raw))
	}
	delta := choice.Get("delta")
	p.addReasoning(delta)
	p.addContent(delta.Get("content"))
	p.refuse(delta.Get("refusal").Str)
	for _, call := range delta.Get("tool_calls").Array() {
		p.addCall(call)
		if len(p.calls) > remote.MaxBlocks {
			return errTooLarge
		}
	}

	for category, result := range choice.Get("content_filter_results").ForEach { // from Azure
		if result.Get("filtered").Bool() {
			p.filtered = fmt.Sprintf("%.64s", category.Str)
		}
	}
	reason := choice.Get("finish_reason").Str
	if native := choice.Get("native_finish_reason").Str; strings.HasPrefix(native, "MALFORMED_") {
		reason = native // OpenRouter may call this a normal end
	}
	if reason == "" || reason == "null" {
		return nil
	}
	return p.setStop(reason)
}

func (p *chatParser) thought() *draft {
	if p.thinking == nil {
		p.thinking = p.start(model.Block{Type: model.Thinking})
	}
	return p.thinking
}

func (p *chatParser) addReasoning(delta gjson.Result) {
	for _, field := range []string{"reasoning_content", "reasoning"} {
		if text := delta.Get(field).Str; text != "" {
			p.thought().signatureData.Field = field
			p.write(p.thinking, text)
			break // some servers send it under both names
		}
	}
	for _, entry := range delta.Get("reasoning_details").Array() {
		p.addDetail(entry)
	}
}

func (p *chatParser) addDetail(entry gjson.Result) {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(entry.Raw), &fields) != nil || len(fields) == 0 {
		return
	}
	p.thought()
	key := map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}[entry.Get("type").Str]
	n := len(p.details)
	if key == "" || n == 0 || p.details[n-1].key != key || !bytes.Equal(p.details[n-1].fields["index"], fields["index"]) {
		p.details = append(p.details, &detail{fields: map[string]json.RawMessage{}, key: key})
	}
	d := p.details[len(p.details)-1]
	for name, value := range fields {
		switch {
		case key != "" && name == key:
			d.text = append(d.text, entry.Get(key).Str...)
			p.size += len(value)
		case string(value) != "null" && len(d.fields[name]) <= len(`""`):
			p.size += max(len(name)+len(value)-len(d.fields[name]), 0)
			d.fields[name] = value
		}
	}
}

func (p *chatParser) addContent(content gjson.Result) {
	for _, piece := range content.Array() { // a string, or Mistral's list of parts
		for _, thought := range piece.Get("thinking.#.text").Array() {
			if piece.IsObject() {
				p.write(p.thought(), thought.Str)
			}
		}
		text := piece.Str
		if piece.IsObject() {
			text = piece.Get("text").Str
		}
		if text != "" && p.text == nil {
			p.text = p.start(model.Block{Type: model.Text})
		}
		p.write(p.text, text)
	}
}

func (p *chatParser) addCall(piece gjson.Result) {
	id, index, name := piece.Get("id").Str, piece.Get("index").Int(), piece.Get("function.name").Str
	arguments := piece.Get("function.arguments").String() // some servers send an object
	c := p.byIndex[index]
	if known := p.byID[id]; c != nil && c.id != id && known != nil {
		c = known
	}
	if c == nil && id+name+arguments == "" {
		return
	}
	if c == nil || c.isFollowedBy(id, name, arguments) {
		c = &chatCall{id: id, number: len(p.calls)}
		p.calls = append(p.calls, c)
		p.size += len(id)
		if id != "" {
			p.byID[id] = c
		}
	}
	p.byIndex[index] = c

	if extra := piece.Get("extra_content"); extra.IsObject() { // Gemini's signature
		s := &p.thought().signatureData
		if s.Extras == nil {
			s.Extras = map[int]json.RawMessage{}
		}
		s.Extras[c.number] = json.RawMessage(extra.Raw)
		p.size += len(extra.Raw)
	}
	if c.draft == nil && name != "" {
		p.name(c, name)
	}
	if c.draft == nil {
		c.early = append(c.early, arguments...)
		p.size += len(arguments)
	} else {
		p.write(c.draft, arguments)
	}
}

// isFollowedBy reports whether a piece at c's index starts another call. Servers
// put whole calls at one index, with or without ids, and repeat names and ids.
func (c *chatCall) isFollowedBy(id, name, arguments string) bool {
	switch {
	case c.draft == nil || name == "":
		return false
	case id != "" && id != c.id:
		return true
	}
	return strings.HasPrefix(arguments, "{") && bytes.HasSuffix(bytes.TrimSpace(c.body), []byte("}")) && json.Valid(c.body)
}

func (p *chatParser) name(c *chatCall, name string) {
	c.draft = p.startCall(c.id, name, p.thought)
	p.write(c.draft, string(c.early))
}

// followCall keeps a detail pointing at its call, if that call's id was a repeat
// and has been replaced.
func (p *chatParser) followCall(d *detail) {
	c := p.byID[gjson.ParseBytes(d.fields["id"]).Str]
	if c != nil && p.thinking.signatureData.IDs[c.block.ID] == "" {
		d.fields["id"], _ = json.Marshal(c.block.ID) // any string can be encoded
	}
}

func (p *chatParser) end(marked bool) {
	for _, c := range p.calls {
		if c.draft == nil {
			p.name(c, "")
		}
	}
	for _, d := range p.details {
		p.followCall(d)
		if d.key != "" {
			d.fields[d.key], _ = json.Marshal(string(d.text)) // any string can be encoded
		}
		entry, _ := json.Marshal(d.fields) // each value was read as JSON
		p.thinking.signatureData.Details = append(p.thinking.signatureData.Details, entry)
	}
	if marked && len(p.drafts) > 0 {
		p.stop = cmp.Or(p.stop, model.EndTurn)
	}
}
