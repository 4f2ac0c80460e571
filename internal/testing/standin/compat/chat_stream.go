package compat

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

var finishReasons = map[string]string{"max_tokens": "length", "refusal": "content_filter", "end_turn": "stop", "tool_use": "tool_calls"}

func (s *stream) chat() {
	s.failure = object{"error": object{"message": "The server is busy.", "type": "server_error", "code": 503}}
	if s.service == Ollama { // it drops an error that comes after its first chunk
		s.failure = object{"choices": []object{{"delta": object{"content": ""}}}}
	}
	if s.service == Azure {
		s.send(object{"id": "", "object": "", "choices": []object{}, "prompt_filter_results": []object{{"prompt_index": 0}}})
	}
	s.chunk(object{"role": "assistant", "content": nil}, nil)
	finish, calls := "stop", 0
	for _, b := range s.reply.Blocks {
		var sent bool
		if b.Type == "tool_use" {
			sent = s.chatCall(b, calls)
			finish = "tool_calls"
			calls++
		} else {
			sent = s.chatText(b)
		}
		if !sent {
			return
		}
	}
	if s.obstruct() {
		s.chatEnd(cmp.Or(finishReasons[s.reply.Stop], s.reply.Stop, finish))
	}
}

func (s *stream) chunk(delta object, finish any) {
	s.send(object{"object": "chat.completion.chunk", "usage": nil, "choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}})
}

func (s *stream) chatText(b standin.Block) bool {
	field := "content"
	switch {
	case b.Type == "text":
	case s.service == Gemini:
		s.hidden += len(b.Text)
		return true
	case s.service == Ollama, s.service == VLLM, s.service == OpenRouter:
		field = "reasoning"
	default:
		field = "reasoning_content"
	}
	return s.words(b.Text, func(word string) { s.chunk(object{field: word}, nil) })
}

func (s *stream) chatCall(b standin.Block, index int) bool {
	id := s.callID(b)
	if s.service == VLLM {
		id = fmt.Sprintf("functions.%s:%d", b.Name, strings.Count(string(s.req.Body), `"tool_call_id":`)+index)
	}
	function := object{"name": b.Name, "arguments": ""}
	call := object{"index": index, "id": id, "type": "function", "function": function}
	delta := object{"tool_calls": []object{call}}
	if index == 0 && s.service == Gemini {
		call["extra_content"] = object{"google": object{"thought_signature": Signature(b.Name)}}
	}
	if index == 0 && s.service == OpenRouter {
		delta["reasoning_details"] = []object{{"type": "reasoning.encrypted", "format": "google-gemini-v1", "id": id, "data": Signature(b.Name)}}
	}
	if s.service == Gemini {
		delete(call, "index")
	}
	if s.service == Gemini || s.service == Ollama { // they send a call whole
		function["arguments"] = b.Input
		s.sent += len(b.Input)
		s.chunk(delta, nil)
		return true
	}
	s.chunk(delta, nil)
	return s.words(b.Input, func(word string) {
		s.chunk(object{"tool_calls": []object{{"index": index, "function": object{"arguments": word}}}}, nil)
	})
}

func (s *stream) chatEnd(finish string) {
	if s.reply.Explanation != "" {
		s.chunk(object{"refusal": s.reply.Explanation}, nil)
	}
	if s.service == Azure && finish == "content_filter" {
		// Its asynchronous filter may speak after the model has finished, and with no delta.
		s.chunk(object{}, "stop")
		results := object{"hate": object{"filtered": false}, s.reply.Category: object{"filtered": true}}
		s.send(object{"choices": []object{{"index": 0, "finish_reason": finish, "content_filter_results": results}}})
	} else {
		s.chunk(object{}, finish)
	}
	if s.req.usage {
		s.send(object{"choices": []object{}, "usage": object{
			"prompt_tokens": s.req.Tokens, "completion_tokens": tokens(s.sent), "total_tokens": s.req.Tokens + tokens(s.sent) + tokens(s.hidden),
			"prompt_tokens_details": object{"cached_tokens": s.cached},
		}})
	}
	fmt.Fprint(s.w, "data: [DONE]\n\n")
}
