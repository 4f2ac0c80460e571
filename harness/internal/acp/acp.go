// Package acp reads and writes version 1 of the Agent Client Protocol, as a client.
//
// It has no connection. A library's connection keeps its state in memory, and ours has to be
// a fold of the log. So [Parse] reduces each line from a program to the little that Wakeful
// uses, in a form that the log stores, and the other functions return lines to send.
package acp

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/media"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

// Limits on what is kept of a program's message, in bytes.
const (
	maxID     = 500
	maxTitle  = 10_000
	maxError  = 2000
	maxOutput = 100_000
	maxImages = 4 // in one call's output
)

// A Message is one from a program. One of its fields is set.
type Message struct {
	Response   *Response   `json:"response,omitempty"`
	Chunk      *Chunk      `json:"chunk,omitempty"`
	Call       *Call       `json:"call,omitempty"`
	Permission *Permission `json:"permission,omitempty"`

	// Unknown is the id of a request for something that Wakeful does not offer.
	Unknown json.RawMessage `json:"unknown,omitempty"`
}

// A Response answers one of Wakeful's requests, with the fields of whichever it was.
type Response struct {
	ID    int64  `json:"id"`
	Error string `json:"error,omitempty"`

	Version      int64        `json:"version,omitempty"`
	Capabilities Capabilities `json:"capabilities,omitzero"`
	SessionID    string       `json:"session_id,omitempty"`
	StopReason   string       `json:"stop_reason,omitempty"`
}

// Capabilities are what a program says that it can do.
type Capabilities struct {
	Load    bool `json:"load,omitempty"`
	Resume  bool `json:"resume,omitempty"`
	Images  bool `json:"images,omitempty"`
	HTTPMCP bool `json:"http_mcp,omitempty"`
}

// A Chunk is a piece of a message, or of a thought, whose text is not kept.
type Chunk struct {
	Text    string `json:"text,omitempty"`
	Thought bool   `json:"thought,omitempty"`
}

// A Permission asks whether a call may run. The options are empty if the program offers none for just this call.
type Permission struct {
	ID     json.RawMessage `json:"id"`
	Call   Call            `json:"call"`
	Allow  string          `json:"allow,omitempty"`
	Reject string          `json:"reject,omitempty"`
}

// Parse reads a line of a program's standard output. It returns false for one that Wakeful has no use for.
func Parse(line string) (_ Message, ok bool) {
	const envelopeDepth = 8
	if wire.Exceeds([]byte(line), wire.MaxDepth+envelopeDepth, len(line)) || !gjson.Valid(line) {
		return Message{}, false
	}
	message := gjson.ParseBytes(wire.Clean([]byte(line)))
	id := message.Get("id")
	isRequest := id.Type == gjson.Number || id.Type == gjson.String
	switch method := message.Get("method").Str; {
	case len(id.Raw) > maxID:
		return Message{}, false
	case method == "" && id.Type == gjson.Number:
		return Message{Response: parseResponse(message)}, true
	case method == "session/update":
		return parseUpdate(message.Get("params.update"))
	case method == "session/request_permission" && isRequest:
		return Message{Permission: parsePermission(id, message.Get("params"))}, true
	case method != "" && isRequest:
		return Message{Unknown: json.RawMessage(id.Raw)}, true
	}
	return Message{}, false
}

func parseResponse(message gjson.Result) *Response {
	result := message.Get("result")
	can := result.Get("agentCapabilities")
	response := &Response{
		ID:         message.Get("id").Int(),
		Version:    result.Get("protocolVersion").Int(),
		SessionID:  modeltext.Shorten(result.Get("sessionId").Str, maxID),
		StopReason: modeltext.Shorten(result.Get("stopReason").Str, maxID),
		Capabilities: Capabilities{
			Load:    can.Get("loadSession").Bool(),
			Resume:  can.Get("sessionCapabilities.resume").IsObject(),
			Images:  can.Get("promptCapabilities.image").Bool(),
			HTTPMCP: can.Get("mcpCapabilities.http").Bool(),
		},
	}
	if failure := message.Get("error"); failure.IsObject() {
		text := strings.TrimSpace(failure.Get("message").Str + " " + failure.Get("data").String())
		response.Error = modeltext.Shorten(cmp.Or(text, "an error with no message"), maxError)
	}
	return response
}

func parseUpdate(update gjson.Result) (_ Message, ok bool) {
	switch update.Get("sessionUpdate").Str {
	case "agent_message_chunk":
		text := update.Get("content.text").Str
		return Message{Chunk: &Chunk{Text: text}}, text != ""
	case "agent_thought_chunk":
		return Message{Chunk: &Chunk{Thought: true}}, true
	case "tool_call":
		call := parseCall(update)
		call.New = true
		return Message{Call: &call}, true
	case "tool_call_update":
		return Message{Call: new(parseCall(update))}, true
	}
	return Message{}, false
}

func parsePermission(id, params gjson.Result) *Permission {
	option := func(kind string) string {
		return modeltext.Shorten(params.Get(`options.#(kind=="`+kind+`").optionId`).Str, maxID)
	}
	call := parseCall(params.Get("toolCall"))
	call.Status = ""
	return &Permission{ID: json.RawMessage(id.Raw), Call: call, Allow: option("allow_once"), Reject: option("reject_once")}
}

func parseCall(update gjson.Result) Call {
	call := Call{
		ID:     modeltext.Shorten(update.Get("toolCallId").Str, maxID),
		Name:   modeltext.Shorten(update.Get("name").Str, maxID),
		Title:  modeltext.Shorten(update.Get("title").Str, maxTitle),
		Kind:   modeltext.Shorten(update.Get("kind").Str, maxID),
		Status: modeltext.Shorten(update.Get("status").Str, maxID),
	}
	if input := update.Get("rawInput"); input.IsObject() && len(input.Map()) > 0 && !wire.TooDeep([]byte(input.Raw)) {
		call.Input = json.RawMessage(input.Raw)
	}
	call.Printed = modeltext.Shorten(update.Get("_meta."+printedKey+".data").Str, maxOutput)
	content := update.Get("content").Array()
	for _, part := range content {
		if part.Get("type").Str == "diff" {
			call.Diffs = append(call.Diffs, Diff{Path: part.Get("path").Str, Old: part.Get("oldText").Str, New: part.Get("newText").Str})
		}
	}
	// A program may repeat all its output so far in each update of a running call.
	if call.Status != InProgress {
		call.Output = parseOutput(content, update.Get("rawOutput"))
	}
	return call
}

// parseOutput returns a call's text in one block, followed by its images.
func parseOutput(content []gjson.Result, raw gjson.Result) []model.Block {
	var texts []string
	var images []model.Block
	for _, part := range content {
		block := part.Get("content")
		source := model.Source{Type: "base64", MediaType: block.Get("mimeType").Str, Data: block.Get("data").Str}
		if text := cmp.Or(block.Get("text").Str, block.Get("resource.text").Str); text != "" {
			texts = append(texts, text)
		} else if len(images) < maxImages && source.Data != "" && media.CheckEncodedImage(source.MediaType, source.Data) == nil {
			images = append(images, model.Block{Type: model.Image, Source: &source})
		}
	}
	text := strings.Join(texts, "\n")
	if text == "" && len(images) == 0 {
		text = raw.String()
	}
	if text == "" {
		return images
	}
	return append([]model.Block{model.TextBlock(modeltext.Shorten(text, maxOutput))}, images...)
}
