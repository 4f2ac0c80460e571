package openai

import (
	"cmp"
	"slices"

	"github.com/wakeful/wakeful/model"
)

type responsesRequest struct {
	Model     string   `json:"model"`
	Stream    bool     `json:"stream"`
	Store     bool     `json:"store"` // the log is the only record
	Include   []string `json:"include,omitempty"`
	Limit     int      `json:"max_output_tokens,omitempty"`
	Reasoning struct {
		Effort  string `json:"effort,omitempty"`
		Summary string `json:"summary,omitempty"`
	} `json:"reasoning,omitzero"`
	Tools        []responsesTool `json:"tools,omitempty"`
	Instructions string          `json:"instructions,omitempty"`
	Input        []object        `json:"input"`
}

type responsesTool struct {
	Type string `json:"type"`
	function
	Strict bool `json:"strict"` // if left out, optional parameters become required
}

func encodeResponses(p *prompt, d dialect) any {
	r := responsesRequest{Model: p.Model, Stream: true, Limit: d.limit, Instructions: p.System}
	if !d.noReasoning {
		r.Include = []string{"reasoning.encrypted_content"}
		r.Reasoning.Effort = d.effort
		if !d.noSummary {
			r.Reasoning.Summary = "auto"
		}
	}
	for _, f := range declare(p.Tools, d) {
		r.Tools = append(r.Tools, responsesTool{Type: "function", function: f})
	}
	p.sources = nil
	add := func(item object, sources ...[]int) {
		r.Input = append(r.Input, item)
		p.sources = append(p.sources, sources)
	}
	for _, t := range p.turns {
		for _, item := range p.outputItems(t.output, d) {
			add(item)
		}
		for _, res := range t.results {
			add(object{"type": "function_call_output", "call_id": p.ids.sent(res.callID, d), "output": inputContent(res.parts)}, res.path)
		}
		if len(t.parts) > 0 {
			role := "user"
			if t.role == model.System {
				role = "developer"
			}
			add(object{"type": "message", "role": role, "content": inputContent(t.parts)}, pathsOf(t.parts)...)
		}
	}
	return r
}

func inputContent(parts []part) any {
	if text, media := split(parts); len(media) == 0 {
		return cmp.Or(text, noOutput)
	}
	content := make([]object, len(parts))
	for i, p := range parts {
		switch {
		case p.image != "":
			content[i] = object{"type": "input_image", "image_url": p.image, "detail": "auto"}
		case p.pdf != "":
			content[i] = object{"type": "input_file", "filename": pdfName, "file_data": p.pdf}
		default:
			content[i] = object{"type": "input_text", "text": p.text}
		}
	}
	return content
}

func (p *prompt) outputItems(output []assistantBlock, d dialect) (items []object) {
	phase := "final_answer"
	if slices.ContainsFunc(output, func(u assistantBlock) bool { return u.Type == model.ToolUse }) {
		phase = "commentary"
	}
	for _, u := range output {
		switch {
		case u.Type == model.ToolUse:
			items = append(items, object{"type": "function_call", "call_id": p.ids.sent(u.ID, d), "name": toolName(u.Name), "arguments": u.arguments()})
		case u.Type == model.Text:
			item := object{"type": "message", "role": "assistant", "content": u.Text}
			if d.phases {
				item["phase"] = phase
			}
			items = append(items, item)
		case u.signatureData.Encrypted != "" || u.signatureData.Field != "": // an id alone names nothing, as nothing is stored
			items = append(items, reasoningItem(u))
		}
	}
	return items
}

func reasoningItem(u assistantBlock) object {
	item := object{"type": "reasoning", "id": u.signatureData.ID, "summary": []object{}}
	if u.signatureData.Encrypted != "" {
		item["encrypted_content"] = u.signatureData.Encrypted
	}
	switch text := *u.Thinking; {
	case u.signatureData.Field != "":
		item["content"] = []object{{"type": "reasoning_text", "text": text}}
	case text != "":
		item["summary"] = []object{{"type": "summary_text", "text": text}}
	}
	return item
}
