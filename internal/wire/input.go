package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// SendEvents is the body that sends events to a session.
type SendEvents struct {
	Events []Input `json:"events" is:"required,min=1,max=1000"`
}

func (in *SendEvents) finish() error {
	for i, event := range in.Events {
		if event.Type == session.SystemMessage && !in.takesSystemAt(i) {
			return Invalid(fmt.Sprintf("events[%d]", i),
				"a system.message must be the last event, and come straight after a user.message or a tool's result")
		}
	}
	return nil
}

func (in *SendEvents) takesSystemAt(i int) bool {
	return i > 0 && i == len(in.Events)-1 &&
		slices.Contains([]string{session.UserMessage, session.UserCustomToolResult, session.UserToolResult}, in.Events[i-1].Type)
}

// An Input is an event that a client sends.
type Input struct {
	Type string `json:"type" is:"required,oneof=user.message|user.interrupt|user.tool_confirmation|user.custom_tool_result|user.tool_result|system.message|user.define_outcome"`

	Content []InputBlock `json:"content" is:"only=user.message|user.custom_tool_result|user.tool_result|system.message,max=1000"`

	ThreadID string `json:"session_thread_id" is:"only=user.interrupt,max=128"`

	ToolUseID   string `json:"tool_use_id" is:"only=user.tool_confirmation|user.tool_result,required,min=1,max=128"`
	Result      string `json:"result" is:"only=user.tool_confirmation,required,oneof=allow|deny"`
	DenyMessage string `json:"deny_message" is:"only=user.tool_confirmation,max=10000"`

	CustomToolUseID string `json:"custom_tool_use_id" is:"only=user.custom_tool_result,required,min=1,max=128"`
	IsError         bool   `json:"is_error" is:"only=user.custom_tool_result|user.tool_result"`

	Goal
}

func (in *Input) finish() error {
	switch {
	case in.Type == session.UserMessage:
		return checkMessage(in.Content)
	case in.Type == session.SystemMessage:
		return checkSystem(in.Content)
	case in.Result == session.Allow && in.DenyMessage != "":
		return Invalid("deny_message", `goes only with the result "deny"`)
	}
	return nil
}

// An InitialEvent is an event that a session starts with.
type InitialEvent struct {
	Type    string       `json:"type" is:"required,oneof=user.message|user.define_outcome"`
	Content []InputBlock `json:"content" is:"only=user.message,max=1000"`
	Goal
}

func (e *InitialEvent) input() Input { return Input{Type: e.Type, Content: e.Content, Goal: e.Goal} }

func (e *InitialEvent) finish() error { return new(e.input()).finish() }

func checkMessage(content []InputBlock) error {
	if len(content) == 0 {
		return Invalid("content", "is required, and must hold at least one block")
	}
	if i := slices.IndexFunc(content, func(b InputBlock) bool { return b.Type == model.SearchResult }); i >= 0 {
		return Invalid(fmt.Sprintf("content[%d].type", i), "a search_result belongs in a tool result, not in a message")
	}
	return nil
}

func checkSystem(content []InputBlock) error {
	if i := slices.IndexFunc(content, func(b InputBlock) bool { return b.Type != model.Text }); i >= 0 {
		return Invalid(fmt.Sprintf("content[%d].type", i), "a system.message holds only text")
	}
	return checkMessage(content)
}

// An InputBlock is a piece of content that a client sends.
type InputBlock struct {
	Type    model.BlockType `json:"type" is:"required,oneof=text|image|document|search_result"`
	Text    string          `json:"text" is:"only=text,required,min=1"`
	Source  InputSource     `json:"source" is:"only=image|document|search_result,required"`
	Title   string          `json:"title" is:"only=document|search_result,max=500"`
	Context string          `json:"context" is:"only=document"`
	Content []struct {
		Type string `json:"type" is:"required,oneof=text"`
		Text string `json:"text" is:"required,min=1"`
	} `json:"content" is:"only=search_result,required,min=1,max=1000"`
	Citations struct {
		Enabled bool `json:"enabled" is:"sent"`
	} `json:"citations" is:"only=search_result,sent"`

	// Package attachment sets these. No client can.
	Scaled []model.Block // what the model gets instead
	Link   *model.Source // where the content was fetched from, if it was
}

// An InputSource holds or names the content of an [InputBlock].
type InputSource struct {
	Type      string `json:"type" is:"required,oneof=base64|text|url|file"`
	MediaType string `json:"media_type" is:"only=base64|text,required,min=1"`
	Data      string `json:"data" is:"only=base64|text,required,min=1"`
	URL       string `json:"url,omitempty" is:"only=url,required,min=1,max=8192"`
	FileID    string `json:"file_id,omitempty" is:"only=file,required,min=1,max=128"`
}

// linkType marks the source of a search result, which is a bare URL.
const linkType = "text/uri-list"

func (*InputSource) longhand(url string) any {
	return InputSource{Type: "text", MediaType: linkType, Data: url}
}

func (b *InputBlock) finish() error {
	source := b.Source
	switch link := source.MediaType == linkType; {
	case b.Type == model.Text:
		return nil
	case b.Type == model.SearchResult && !link:
		return Invalid("source", "must be a string")
	case b.Type == model.SearchResult && b.Title == "":
		return Invalid("title", "is required")
	case b.Type == model.SearchResult:
		return nil
	case link:
		return Invalid("source", "must be an object")
	case source.Type == "text" && (b.Type != model.Document || source.MediaType != "text/plain"):
		return Invalid("source", "a source of type text must be a document's, with the media type text/plain")
	}
	return nil
}

// Blocks returns checked content as the log holds it.
func Blocks(in []InputBlock) []model.Block {
	out := make([]model.Block, len(in))
	for i, b := range in {
		out[i] = model.Block{Type: b.Type, Text: b.Text, Title: b.Title, Context: b.Context}
		switch b.Type {
		case model.Image, model.Document:
			out[i].Source = cmp.Or(b.Link, b.ModelSource())
		case model.SearchResult:
			out[i].Source = &model.Source{URL: b.Source.Data}
			out[i].Citations = JSON(b.Citations)
			for _, part := range b.Content {
				out[i].Content = append(out[i].Content, model.TextBlock(part.Text))
			}
		}
	}
	return out
}

// ModelSource returns the block's source as a model or the log has it.
func (b *InputBlock) ModelSource() *model.Source {
	s := b.Source
	return &model.Source{Type: s.Type, MediaType: s.MediaType, Data: s.Data, URL: s.URL, FileID: s.FileID}
}

// Scaled is the private data of an event with content that a model cannot take as
// it is: images that are too large, and whatever came by a URL or a file's id.
type Scaled struct {
	// Blocks holds what the model gets instead, by the block's place in the content.
	Blocks map[int][]model.Block `json:"scaled"`
}

// ScaledCopies returns the [Scaled] of prepared content, or nil if it needs none.
func ScaledCopies(in []InputBlock) json.RawMessage {
	copies := map[int][]model.Block{}
	for i, b := range in {
		if b.Scaled != nil {
			copies[i] = b.Scaled
		}
	}
	if len(copies) == 0 {
		return nil
	}
	return JSON(Scaled{copies})
}
