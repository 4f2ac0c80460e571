package compat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/wakeful/wakeful/internal/standin"
)

type chatPart struct {
	Type, Text string
	Image      struct{ URL string } `json:"image_url"`
	File       struct {
		Filename string
		Data     string `json:"file_data"`
	}
}

func (p chatPart) piece() piece {
	return map[string]piece{"text": {text: p.Text}, "image_url": {image: p.Image.URL}, "file": {filename: p.File.Filename, file: p.File.Data}}[p.Type]
}

type chatMessage struct {
	Role      string
	Content   json.RawMessage
	Reasoning string `json:"reasoning_content"`
	CallID    string `json:"tool_call_id"`
	Calls     []struct {
		ID, Type string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

func readChat(r *request) error {
	var body struct {
		Model   string
		Stream  bool
		Options struct {
			Usage bool `json:"include_usage"`
		} `json:"stream_options"`
		Limit    int    `json:"max_tokens"`
		NewLimit int    `json:"max_completion_tokens"`
		Effort   string `json:"reasoning_effort"`
		Messages []json.RawMessage
		Tools    []struct {
			Type     string
			Function function
		}
	}
	err := decode(r.Body, &body)
	r.limit, r.raw, r.usage = cmp.Or(body.NewLimit, body.Limit), body.Messages, body.Options.Usage
	for _, t := range body.Tools {
		err = cmp.Or(err, r.addTool(t.Type, t.Function))
	}
	previous := ""
	for i, raw := range body.Messages {
		var m chatMessage
		if err := cmp.Or(decode(raw, &m), r.addChat(m, previous)); err != nil {
			return fmt.Errorf("messages[%d]: %w", i, err)
		}
		previous = m.Role
	}
	return cmp.Or(err, r.settle(body.Model, body.Effort, body.Stream), r.checkEnd())
}

func (r *request) addChat(m chatMessage, previous string) error {
	blocks, err := content[chatPart](r, m.Content)
	switch {
	case err != nil:
		return err
	case m.Role != "user" && (len(blocks) > 1 || blocks[0].Type != "text"):
		return errors.New("only a user's message may hold more than text")
	case m.Role == "tool":
		return r.addResult(m.CallID, blocks)
	case len(r.open) > 0:
		return r.checkAnswered()
	case m.Role == previous:
		return errors.New("conversation roles must alternate")
	case m.Role == "system" && previous == "":
		r.System = blocks[0].Text
	case m.Role == "user":
		r.add("user", blocks...)
	case m.Role == "assistant":
		if m.Reasoning != "" {
			r.add("assistant", standin.Think(m.Reasoning))
		}
		if blocks[0].Text != "" || len(m.Calls) == 0 {
			r.add("assistant", blocks...)
		}
		for _, c := range m.Calls {
			err = cmp.Or(err, r.addCall(c.ID, c.Function.Name, c.Function.Arguments))
		}
	default:
		return fmt.Errorf("the role %q cannot be here", m.Role)
	}
	return err
}

func (s *stream) chat() {
	s.failure = object{"error": object{"message": "The server is busy.", "type": "server_error", "code": 503}}
	chunk := func(delta object, finish any) {
		s.send(object{"object": "chat.completion.chunk", "usage": nil, "choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}})
	}
	chunk(object{"role": "assistant", "content": nil}, nil)
	finish, calls := "stop", 0
	for _, b := range s.reply.Blocks {
		field := map[string]string{"text": "content", "thinking": "reasoning_content"}[b.Type]
		word := func(w string) { chunk(object{field: w}, nil) }
		if b.Type == "tool_use" {
			index := calls
			chunk(object{"tool_calls": []object{{"index": index, "id": s.callID(b), "type": "function", "function": object{"name": b.Name, "arguments": ""}}}}, nil)
			word = func(w string) {
				chunk(object{"tool_calls": []object{{"index": index, "function": object{"arguments": w}}}}, nil)
			}
			finish, calls = "tool_calls", calls+1
		}
		if !s.words(b.Text+b.Input, word) {
			return
		}
	}
	if !s.obstruct() {
		return
	}
	if s.reply.Explanation != "" {
		chunk(object{"refusal": s.reply.Explanation}, nil)
	}
	chunk(object{}, cmp.Or(map[string]string{"max_tokens": "length", "refusal": "content_filter", "end_turn": "stop", "tool_use": "tool_calls"}[s.reply.Stop], s.reply.Stop, finish))
	if s.req.usage {
		s.send(object{"choices": []object{}, "usage": object{
			"prompt_tokens": s.req.Tokens, "completion_tokens": tokens(s.sent), "prompt_tokens_details": object{"cached_tokens": s.cached},
		}})
	}
	fmt.Fprint(s.w, "data: [DONE]\n\n")
}
