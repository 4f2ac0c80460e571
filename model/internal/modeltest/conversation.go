package modeltest

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/model"
)

// Ask returns a first request, with the tool bash.
func Ask(id, text string) *model.Request {
	return &model.Request{
		Model:    id,
		System:   "Be <brief> & kind.",
		Tools:    []model.Tool{{Name: "bash", Description: "Runs a command.", InputSchema: json.RawMessage(`{"type":"object"}`)}},
		Messages: []model.Message{Message(model.User, model.TextBlock(text))},
	}
}

// Message encodes blocks, which must be valid.
func Message(role model.Role, blocks ...model.Block) model.Message {
	m := model.Message{Role: role}
	for _, b := range blocks {
		data, err := json.Marshal(b)
		if err != nil {
			panic(err)
		}
		m.Content = append(m.Content, data)
	}
	return m
}

// Result returns the result of a call.
func Result(callID string, content ...model.Block) model.Block {
	return model.Block{Type: model.ToolResult, ToolUseID: callID, Content: content}
}

// Generate gets a reply, and checks that its deltas add up to it.
func Generate(t *testing.T, p model.Provider, req *model.Request) *model.Reply {
	t.Helper()
	var deltas []model.Delta
	reply, err := p.Generate(t.Context(), req, func(d model.Delta) { deltas = append(deltas, d) })
	if err != nil {
		t.Fatal(err)
	}
	CheckDeltas(t, deltas, reply)
	return reply
}

// CheckDeltas checks what [model.Delta] promises.
func CheckDeltas(t *testing.T, deltas []model.Delta, reply *model.Reply) {
	t.Helper()
	texts := map[int][]string{}
	for _, d := range deltas {
		if b := reply.Content[d.Index]; d.Type != b.Type || d.Name != b.Name || (d.Text == "") != (texts[d.Index] == nil) {
			t.Fatalf("the delta %+v does not fit the block %+v", d, b)
		}
		texts[d.Index] = append(texts[d.Index], d.Text)
	}
	for i, b := range reply.Content {
		if texts[i] == nil || b.Type == model.Text && strings.Join(texts[i], "") != b.Text {
			t.Errorf("the deltas of block %d do not add up to it", i)
		}
	}
}

// Step gets a reply and adds it to req, with the result "ok" for each call.
func Step(t *testing.T, p model.Provider, req *model.Request) *model.Reply {
	t.Helper()
	reply := Generate(t, p, req)
	req.Messages = append(req.Messages, Message(model.Assistant, reply.Content...))
	var results []model.Block
	for _, b := range reply.Content {
		if b.Type == model.ToolUse {
			results = append(results, Result(b.ID, model.TextBlock("ok")))
		}
	}
	if len(results) > 0 {
		req.Messages = append(req.Messages, Message(model.User, results...))
	}
	return reply
}

// Outline joins a reply's blocks with spaces: text as it is, a call as its name and input, and
// any other as its type.
func Outline(reply *model.Reply) string {
	var words []string
	for _, b := range reply.Content {
		words = append(words, cmp.Or(b.Text, b.Name+string(b.Input), string(b.Type)))
	}
	return strings.Join(words, " ")
}

// WantError checks that err is of a kind and holds text.
func WantError(t *testing.T, err error, kind model.ErrorKind, text string) *model.Error {
	t.Helper()
	e, ok := errors.AsType[*model.Error](err)
	if !ok || e.Kind != kind || !strings.Contains(e.Message, text) {
		t.Fatalf("got %#v, want %s with %q", err, kind, text)
	}
	return e
}
