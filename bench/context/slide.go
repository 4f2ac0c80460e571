package main

import (
	"context"
	"encoding/json"
	"net/http/httptest"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	adapter "github.com/wakeful/wakeful/model/anthropic"
)

// slideAbove is the share of the window, in percent, at which the harness would compact.
const slideAbove = 80

// A slider is the sliding-window baseline: an agent loop with no log, which keeps the first
// message and drops the oldest steps. It calls the same model adapter.
type slider struct {
	*result
	provider model.Provider
	request  model.Request
	downTo   int // percent of the window

	tokens int   // of the next request
	sizes  []int // in tokens, of each reply with the message that follows it
}

func runSlider(ctx context.Context, w workload, res *result, downTo int) error {
	replies := script{workload: w}
	service := standin.New(standin.Config{Key: modelKey, Window: res.window, Forget: true, Respond: func(*standin.Request) standin.Reply { return replies.next() }})
	listener := httptest.NewServer(service)
	defer listener.Close()

	s := &slider{result: res, downTo: downTo, provider: adapter.New(adapter.Config{APIKey: modelKey, BaseURL: listener.URL})}
	s.request = model.Request{Model: modelID, System: w.system()}
	for _, tool := range (hands{}).Tools() {
		s.request.Tools = append(s.request.Tools, tool.Tool)
	}
	s.add(model.User, model.TextBlock(w.step(0).message))
	for res.steps < w.steps {
		if err := s.ask(ctx, w.step(res.steps).output); err != nil {
			return err
		}
		res.steps++
		if !w.beginsTurn(res.steps) {
			continue
		}
		if err := s.ask(ctx, w.step(res.steps).message); err != nil {
			return err
		}
	}
	res.refused = len(service.Refusals())
	return nil
}

// ask gets a reply, and follows it with a text: its call's result, or the user's.
func (s *slider) ask(ctx context.Context, then string) error {
	s.slide()
	reply, err := s.provider.Generate(ctx, &s.request, func(model.Delta) {})
	if err != nil {
		return err
	}
	next := model.TextBlock(then)
	if call := reply.Content[len(reply.Content)-1]; call.Type == model.ToolUse {
		next = model.Block{Type: model.ToolResult, ToolUseID: call.ID, Content: []model.Block{next}}
	}
	s.add(model.Assistant, reply.Content...)
	s.add(model.User, next)

	u := reply.Usage
	size := int(u.Output) + len(then)/bytesPerToken
	s.tokens, s.sizes = int(u.Input+u.CacheRead+u.CacheWrite)+size, append(s.sizes, size)
	return s.count(u)
}

func (s *slider) add(role model.Role, blocks ...model.Block) {
	m := model.Message{Role: role}
	for _, block := range blocks {
		m.Content = append(m.Content, wire.JSON(block))
	}
	s.request.Messages = append(s.request.Messages, m)
}

// slide drops the oldest steps. It also drops all thinking, whose signatures cover the dropped steps.
func (s *slider) slide() {
	if s.tokens <= s.window*slideAbove/100 {
		return
	}
	s.slides++
	for i := range s.sizes {
		m := &s.request.Messages[1+2*i]
		m.Content = slices.DeleteFunc(m.Content, func(raw json.RawMessage) bool {
			if !isThinking(raw) {
				return false
			}
			freed := len(*wire.As[model.Block](raw).Thinking) / bytesPerToken
			s.sizes[i] -= freed
			s.tokens -= freed
			return true
		})
	}
	for len(s.sizes) > 1 && s.tokens > s.window*s.downTo/100 {
		s.tokens -= s.sizes[0]
		s.sizes = s.sizes[1:]
		s.request.Messages = slices.Delete(s.request.Messages, 1, 3)
	}
}

func isThinking(block json.RawMessage) bool {
	return model.BlockType(gjson.GetBytes(block, "type").Str) == model.Thinking
}
