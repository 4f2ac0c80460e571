package prompt

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// ReplyEvents turns the content of a model's reply into events that a [Builder]
// reads back as the same reply. Thinking goes into private data, and each run of
// text blocks becomes one message.
//
// Each event takes its id from previews, which is the field of that name in the
// request's outcome, so that clients can match it with the preview that they saw.
// The function toolUse makes the event of each call, usually with [CallEvent].
func ReplyEvents(content []model.Block, previews map[int]string, toolUse func(model.Block) session.Entry) []session.Entry {
	var entries []session.Entry
	for i := 0; i < len(content); i++ {
		first := i
		var e session.Entry
		switch block := content[i]; block.Type {
		case model.Thinking, model.RedactedThinking:
			e = session.NewEvent(session.AgentThinking, nil)
			e.Private = wire.JSON(block)
		case model.Text:
			for i+1 < len(content) && content[i+1].Type == model.Text {
				i++
			}
			e = messageEvent(content[first : i+1])
		case model.ToolUse:
			e = toolUse(block)
		}
		if e.Type != "" {
			e.ID = previews[first]
			entries = append(entries, e)
		}
	}
	return entries
}

// CallEvent returns the [session.AgentToolUse] event for a model's call, with a
// permission such as [session.Allow]. A call whose input is not a JSON object is
// logged with an empty input and [session.Deny], whatever the permission.
func CallEvent(call model.Block, permission string) session.Entry {
	use := session.ToolUse{Name: call.Name, Input: json.RawMessage("{}"), Permission: session.Deny}
	if input := bytes.TrimSpace(call.Input); !wire.TooDeep(input) && json.Valid(input) && input[0] == '{' {
		use.Input = wire.Clean(input)
		use.Permission = permission
	}
	return session.NewEvent(session.AgentToolUse, use).WithPrivate(Call{ID: call.ID})
}

// EndEvent returns the [session.RequestEnd] event that closes a request. It follows
// the reply's events. Pass the reply, or else the error that the request failed with.
func EndEvent(startID string, reply *model.Reply, err error) session.Entry {
	result := session.RequestResult{StartID: startID, IsError: reply == nil}
	var ending Ending
	if reply != nil {
		result.Usage = reply.Usage
		ending.Stop = reply.Stop
	} else if failure, ok := errors.AsType[*model.Error](err); ok {
		result.Usage = failure.Usage
		ending.Failure = failure.Kind
	}
	return session.NewEvent(session.RequestEnd, result).WithPrivate(ending)
}

// messageEvent joins a run of text blocks into one event. It returns the zero Entry
// if they are all blank.
func messageEvent(run []model.Block) session.Entry {
	if !slices.ContainsFunc(run, func(b model.Block) bool { return !Blank(b) }) {
		return session.Entry{}
	}
	var shown session.Message
	cited := false
	for _, block := range run {
		if block.Text != "" {
			shown.Content = append(shown.Content, model.TextBlock(block.Text))
		}
		cited = cited || block.Citations != nil
	}
	e := session.NewEvent(session.AgentMessage, shown)
	if cited {
		e.Private = wire.Clean(wire.JSON(session.Message{Content: run}))
	}
	return e
}
