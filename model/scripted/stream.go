package scripted

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/wakeful/wakeful/model"
)

const (
	bytesPerToken = 4
	// Text is streamed by the word, but in no more pieces than this, so that a
	// command's long output does not flood a client.
	maxDeltas = 500
)

// A replyStream is a reply that is being streamed.
type replyStream struct {
	reply   model.Reply
	onDelta func(model.Delta)
}

// streamReply turns steps into a reply.
func streamReply(ctx context.Context, req *model.Request, steps []step, onDelta func(model.Delta)) (*model.Reply, error) {
	if onDelta == nil {
		onDelta = func(model.Delta) {}
	}
	p := replyStream{model.Reply{Stop: model.EndTurn, Usage: model.Usage{Input: inputTokens(req)}}, onDelta}
	for _, s := range steps {
		if err := wait(ctx, s.wait); err != nil {
			return nil, err
		}
		if s.think != "" {
			p.add(ctx, model.Block{Type: model.Thinking, Thinking: &s.think, Signature: shellModel}, s.think)
		}
		if s.say != "" {
			p.add(ctx, model.TextBlock(s.say), s.say)
		}
		for _, c := range s.calls {
			block := model.Block{Type: model.ToolUse, ID: "toolu_" + rand.Text(), Name: c.tool, Input: slices.Clone(c.input)}
			p.add(ctx, block, string(c.input))
			p.reply.Stop = model.CallTools
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if s.fail == refusal {
			p.reply.Stop = model.Refused
			p.reply.Refusal.Explanation = "The script refuses here."
		} else if s.fail != "" {
			return nil, &model.Error{Kind: model.ErrorKind(s.fail), Message: "the script fails here on purpose: " + s.fail}
		}
	}
	says := slices.ContainsFunc(p.reply.Content, func(b model.Block) bool { return strings.TrimSpace(b.Text) != "" })
	if p.reply.Stop == model.EndTurn && !says { // a script's turn may end with a call
		p.reply.Stop = model.Silent
	}
	return &p.reply, nil
}

// add appends a block to the reply and streams its text.
func (p *replyStream) add(ctx context.Context, b model.Block, text string) {
	delta := model.Delta{Index: len(p.reply.Content), Type: b.Type, Name: b.Name}
	p.reply.Content = append(p.reply.Content, b)
	p.reply.Usage.Output += tokens(len(text))
	p.onDelta(delta)
	least := len(text) / maxDeltas
	for text != "" && ctx.Err() == nil {
		end := len(text)
		if least < end {
			if i := strings.IndexAny(text[least:], " \n"); i >= 0 {
				end = least + i + 1
			}
		}
		delta.Text = text[:end]
		text = text[end:]
		p.onDelta(delta)
	}
}

func inputTokens(req *model.Request) int64 {
	size := len(req.System)
	for _, t := range req.Tools {
		size += len(t.Name) + len(t.Description) + len(t.InputSchema)
	}
	for _, m := range req.Messages {
		for _, block := range m.Content {
			size += len(block)
		}
	}
	return tokens(size)
}

func tokens(size int) int64 { return int64(size/bytesPerToken) + 1 }

func wait(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
