package compat

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

type inputPart struct {
	Type, Text, Detail, Filename string

	Image string `json:"image_url"`
	File  string `json:"file_data"`
}

func (p inputPart) piece() piece {
	return map[string]piece{"input_text": {text: p.Text}, "input_image": {image: p.Image}, "input_file": {filename: p.Filename, file: p.File}}[p.Type]
}

type item struct {
	Type, ID, Role, Phase, Name, Arguments string

	Content, Output json.RawMessage
	Summary         *[]struct{ Type, Text string }
	CallID          string `json:"call_id"`
	Encrypted       string `json:"encrypted_content"`
}

func readResponses(r *request) error {
	var body struct {
		Model, Instructions string

		Stream    bool
		Store     *bool
		Include   []string
		Limit     int `json:"max_output_tokens"`
		Reasoning struct{ Effort, Summary string }
		Input     []json.RawMessage
		Tools     []struct {
			function
			Type   string
			Strict *bool
		}
	}
	err := decode(r.Body, &body)
	r.limit = body.Limit
	r.raw = body.Input
	r.System = body.Instructions
	r.reasons = slices.Contains(body.Include, "reasoning.encrypted_content")
	if body.Store == nil || *body.Store {
		err = cmp.Or(err, errors.New("this server stores nothing: store must be false"))
	}
	for _, t := range body.Tools {
		err = cmp.Or(err, r.addTool(t.Type, t.function))
		if t.Strict == nil {
			err = cmp.Or(err, errors.New("a function must say whether it is strict"))
		}
	}
	previous := ""
	for i, raw := range body.Input {
		var it item
		if err := cmp.Or(decode(raw, &it), r.addItem(it, previous)); err != nil {
			return fmt.Errorf("input[%d]: %w", i, err)
		}
		previous = it.Type
	}
	return cmp.Or(err, r.settle(body.Model, body.Reasoning.Effort, body.Stream), r.checkEnd())
}

func (r *request) addItem(it item, previous string) error {
	switch {
	case it.Type == "reasoning" && (it.Summary == nil || it.Encrypted != encrypt(it.ID)):
		return fmt.Errorf("the encrypted content for item %s could not be verified", it.ID)
	case it.Type == "reasoning":
		r.add("assistant", standin.Think(""))
		return nil
	case it.Type == "function_call":
		return r.addCall(it.CallID, it.Name, it.Arguments)
	case previous == "reasoning" && it.Role != "assistant":
		return errors.New("an item of type 'reasoning' was provided without its required following item")
	case it.Type == "function_call_output":
		blocks, err := content[inputPart](r, it.Output)
		return cmp.Or(err, r.addResult(it.CallID, blocks))
	}
	role := map[string]string{"user": "user", "assistant": "assistant", "developer": "system", "system": "system"}[it.Role]
	if it.Type != "message" || role == "" {
		return errors.New("unknown type or role")
	}
	blocks, err := content[inputPart](r, it.Content)
	r.add(role, blocks...)
	if role != "assistant" {
		err = cmp.Or(err, r.checkAnswered())
	}
	return err
}

func encrypt(id string) string { return fmt.Sprintf("gAAAA%x", sha256.Sum256([]byte(id))) }

func (s *stream) response() {
	s.failure = object{"type": "error", "code": "server_is_overloaded", "message": "The server is busy."}
	s.send(object{"type": "response.created", "response": object{"status": "in_progress", "error": nil}})
	output := []object{}
	for i, b := range s.reply.Blocks {
		start, whole, deltaType := s.outputItem(b)
		s.send(object{"type": "response.output_item.added", "output_index": i, "item": start})
		if !s.words(b.Text+b.Input, func(w string) { s.send(object{"type": deltaType, "output_index": i, "delta": w}) }) {
			return
		}
		s.send(object{"type": "response.output_item.done", "output_index": i, "item": whole})
		output = append(output, whole)
	}
	if !s.obstruct() {
		return
	}
	if s.reply.Explanation != "" {
		s.send(object{"type": "response.refusal.delta", "output_index": len(output), "delta": s.reply.Explanation})
	}
	status, details := "completed", object(nil)
	if stop := s.reply.Stop; stop != "" && stop != "end_turn" && stop != "tool_use" {
		reason := cmp.Or(map[string]string{"max_tokens": "max_output_tokens", "refusal": "content_filter"}[stop], stop)
		status = "incomplete"
		details = object{"reason": reason}
	}
	s.send(object{"type": "response." + status, "response": object{
		"status": status, "incomplete_details": details, "error": nil, "output": output,
		"usage": object{"input_tokens": s.req.Tokens, "output_tokens": tokens(s.sent), "input_tokens_details": object{"cached_tokens": s.cached}},
	}})
}

// outputItem returns a block's item as it starts and as it ends.
func (s *stream) outputItem(b standin.Block) (start, whole object, deltaType string) {
	switch b.Type {
	case "text":
		message := func(content ...object) object {
			return object{"type": "message", "role": "assistant", "content": content}
		}
		return message(), message(object{"type": "output_text", "text": b.Text}), "response.output_text.delta"
	case "tool_use":
		id := s.callID(b)
		call := func(arguments string) object {
			return object{"type": "function_call", "call_id": id, "name": b.Name, "arguments": arguments}
		}
		return call(""), call(b.Input), "response.function_call_arguments.delta"
	}
	id := "rs_" + rand.Text()
	whole = object{"type": "reasoning", "id": id, "summary": []object{{"type": "summary_text", "text": b.Text}}}
	if s.req.reasons {
		whole["encrypted_content"] = encrypt(id)
	}
	// What an item starts with is documented to be incomplete.
	return object{"type": "reasoning", "id": id, "encrypted_content": "gAAAA"}, whole, "response.reasoning_summary_text.delta"
}
