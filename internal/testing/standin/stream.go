package standin

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/wakeful/wakeful/model"
)

const pingInterval = 5 * time.Millisecond

type object = map[string]any

// A stream sends one reply as server-sent events. Its methods that return a
// bool report whether to go on.
type stream struct {
	ctx   context.Context
	w     http.ResponseWriter
	req   *Request
	reply Reply
	usage model.Usage

	blocks, deltas int
	called         bool
	obstructed     bool // whether the reply's gate and fault have been applied
}

func (s *stream) sendContent() bool {
	s.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	s.send("message_start", object{"message": object{
		"id": "msg_" + rand.Text(), "type": "message", "role": "assistant", "model": s.req.Model,
		"content": []any{}, "stop_reason": nil, "stop_sequence": nil, "usage": s.usage,
	}})
	s.send("ping", object{})
	if s.reply.After == 0 && !s.obstruct() {
		return false
	}
	signer := s.req.signer
	for _, b := range s.reply.Blocks {
		if isThinking(b.Type) && !s.req.thinks {
			continue
		}
		if !s.sendBlock(b, &signer) {
			return false
		}
	}
	return s.obstruct()
}

func (s *stream) sendBlock(b Block, signer *signer) bool {
	s.usage.Output += int64(tokens(len(b.Text) + len(b.Input)))
	start := object{"type": b.Type}
	text, deltaType, field := b.Text, b.Type+"_delta", b.Type
	switch b.Type {
	case "text":
		start["text"] = ""
	case "thinking":
		start["thinking"] = ""
		start["signature"] = ""
		if !s.req.showsThinks {
			text = ""
		}
	case "redacted_thinking":
		start["data"] = signer.sign("")
		text = ""
	case "tool_use":
		start["id"] = cmp.Or(b.ID, "toolu_"+rand.Text())
		start["name"] = b.Name
		start["input"] = object{}
		text = b.Input
		deltaType = "input_json_delta"
		field = "partial_json"
		s.called = true
	}

	s.send("content_block_start", object{"index": s.blocks, "content_block": start})
	for word := range strings.SplitAfterSeq(text, " ") {
		if word == "" {
			continue
		}
		s.sendDelta(deltaType, field, word)
		s.deltas++
		if s.deltas == 1 {
			s.flush() // the first token is what benchmarks time
		}
		if s.deltas == s.reply.After && !s.obstruct() {
			return false
		}
	}
	if b.Type == "thinking" {
		s.sendDelta("signature_delta", "signature", signer.sign(text))
	}
	s.send("content_block_stop", object{"index": s.blocks})
	s.blocks++
	return s.ctx.Err() == nil
}

func (s *stream) sendEnd() {
	delta := object{"stop_reason": cmp.Or(s.reply.Stop, "end_turn"), "stop_sequence": nil, "stop_details": nil}
	if s.called && s.reply.Stop == "" {
		delta["stop_reason"] = "tool_use"
	}
	if s.reply.Stop == "refusal" {
		delta["stop_details"] = object{
			"type": "refusal", "category": orNull(s.reply.Category), "explanation": orNull(s.reply.Explanation),
		}
	}
	s.send("message_delta", object{"delta": delta, "usage": object{"output_tokens": s.usage.Output, "input_tokens": nil}})
	s.send("message_stop", object{})
}

// obstruct applies the reply's gate and fault, the first time that it is called.
func (s *stream) obstruct() bool {
	if s.obstructed || s.reply.Gate == nil && s.reply.Fault == 0 {
		return true
	}
	s.obstructed = true
	s.flush()
	if !s.awaitGate() {
		return false
	}
	switch s.reply.Fault {
	case ErrorEvent:
		s.send("error", (&Error{Status: StatusOverloaded}).body())
	case Cut:
		panic(http.ErrAbortHandler)
	case Hang:
		<-s.ctx.Done()
	case Pings:
		for s.ctx.Err() == nil {
			s.send("ping", object{})
			s.flush()
			time.Sleep(pingInterval)
		}
	}
	return s.reply.Fault == 0
}

func (s *stream) awaitGate() bool {
	if s.reply.Gate != nil {
		select {
		case <-s.reply.Gate:
		case <-s.ctx.Done():
		}
	}
	return s.ctx.Err() == nil
}

func (s *stream) sendDelta(deltaType, field, text string) {
	s.send("content_block_delta", object{"index": s.blocks, "delta": object{"type": deltaType, field: text}})
}

// send ignores failures to write, which also end the context.
func (s *stream) send(name string, event object) {
	event["type"] = name
	data, _ := json.Marshal(event)
	fmt.Fprintf(s.w, "event: %s\ndata: %s\n\n", name, data)
}

func (s *stream) flush() { _ = http.NewResponseController(s.w).Flush() }

func orNull(s string) any {
	if s == "" {
		return nil
	}
	return s
}
