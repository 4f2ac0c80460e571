package compat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/wakeful/wakeful/internal/testing/standin"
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
	Reasoning string            `json:"reasoning_content"`
	Thought   string            `json:"reasoning"`
	Details   []json.RawMessage `json:"reasoning_details"`
	CallID    string            `json:"tool_call_id"`
	Calls     []struct {
		ID, Type string
		Function struct{ Name, Arguments string }
		Extra    json.RawMessage `json:"extra_content"`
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
	r.limit = cmp.Or(body.NewLimit, body.Limit)
	r.raw = body.Messages
	r.usage = body.Options.Usage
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
		r.add("user", apart(blocks)...)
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

// apart splits a text that begins with one of the harness's notes into paragraphs.
// The adapter joins a message's texts, and a responder has to find the user's own.
func apart(blocks []standin.Block) []standin.Block {
	if len(blocks) > 1 || !strings.HasPrefix(blocks[0].Text, "[Wakeful: ") {
		return blocks
	}
	var paragraphs []standin.Block
	for text := range strings.SplitSeq(blocks[0].Text, "\n\n") {
		paragraphs = append(paragraphs, standin.Say(text))
	}
	return paragraphs
}
